// Launching an op's kernel. Each family of ops has a file that is compiled for both precisions.
#pragma once

#include "graph/kernels.cuh"
#include "graph/tiles.cuh"

namespace dpf::graph {

struct Launch {
  const dpf_bound_op &op;
  const Capacities &capacities;
  const cudaDeviceProp &card;
  cudaStream_t stream;
  unsigned *counter;  // on the device, and this op's alone; a kernel must leave it at 0

  size_t items() const { return std::max(capacities.rows[op.items], 1); }
  size_t multiprocessors() const { return card.multiProcessorCount; }
  int most_edges() const { return std::min(op.set.sel, capacities.center_edges); }

  // A matrix's address is that of its WeightBlocks, on the host.
  WeightBlocks matrix(int slot) const {
    return op.constants[slot] ? *static_cast<const WeightBlocks *>(op.constants[slot])
                              : WeightBlocks{};
  }

  template <typename Kernel, typename... Arguments>
  void run(Kernel kernel, dim3 blocks, dim3 threads, Arguments... arguments) const {
    launch(kernel, blocks, threads, stream, op, arguments...);
  }

  // A thread block for each center.
  template <typename Kernel>
  void run_by_centers(Kernel kernel, int threads, size_t shared_bytes) const {
    constexpr size_t kMostStaticBytes = 18 << 10;
    const size_t most_bytes = card.sharedMemPerBlockOptin - kMostStaticBytes;
    if (shared_bytes > most_bytes)
      fail(DPF_ERROR_UNSUPPORTED,
           "an atom's neighbors take %zu kB of shared memory in this model, which is more than the "
           "GPU has",
           shared_bytes >> 10);
    launch_with_shared(kernel, items(), threads, shared_bytes, most_bytes, stream, op);
  }
};

template <typename real>
void enqueue_linear(const Launch &on);
template <typename real>
void enqueue_message(const Launch &on);
template <typename real>
void enqueue_symmetrize(const Launch &on);
template <typename real>
void enqueue_attention(const Launch &on);
template <typename real>
void enqueue_bilinear(const Launch &on);
template <typename real>
void enqueue_function(const Launch &on);
template <typename real>
void enqueue_by_rows(const Launch &on);

// Programs in double have no such ops.
void enqueue_embedding(const Launch &on);
void enqueue_radial_sum(const Launch &on);
void enqueue_turned_scalars(const Launch &on);
void enqueue_grid_product(const Launch &on);
// Ops that need scratch never run side by side, since each adds to the gradient of the one before.
size_t convolution_scratch(const dpf_op &op, const cudaDeviceProp &card);
void enqueue_convolution(const Launch &on, float *scratch);

}  // namespace dpf::graph
