// One part of the descriptor on the device: the kernels from candidates to T, and from the gradient
// by T to forces. There is a class for each dpf_embedding_method.
#pragma once

#include "frame/sorted_keys.cuh"
#include "frame/tally.cuh"
#include "gemm/weights.cuh"
#include "runtime/chunk.cuh"
#include "tables/tables.h"

namespace dpf {

template <typename real>
struct PartArrays {
  KeySource keys;
  NeighborRows kept;
  Interleaved<real> t, grad_t;
  char *own;  // for the method, as much as it asks
};

template <typename real>
class EmbeddingMethod {
 public:
  virtual ~EmbeddingMethod() = default;
  virtual size_t bytes_per_row(int most_kept) const = 0;
  virtual void descriptor_forward(const Chunk &chunk, const PartArrays<real> &arrays) const = 0;
  virtual void descriptor_backward(const Chunk &chunk, const PartArrays<real> &arrays) const = 0;
  // This changes no array of the chunk. Only SplineMoments can add the energy too, and does
  // so if `output` is present.
  virtual void add_forces(const Chunk &chunk, const PartArrays<real> &arrays,
                          const OutputLayer<real> &output) const = 0;
  // As in Pipeline.
  virtual void grow(const Report &report) = 0;
  virtual void shrink() = 0;
};

// The tables must outlive the method. This is for DPF_PER_NEIGHBOR and DPF_PER_TRIPLET.
template <typename real>
std::unique_ptr<EmbeddingMethod<real>> make_poly_method(const Device &device,
                                                        const dpf_tables &tables, int part);

inline int padded_width(const dpf_part_tables &tables) { return round_up(tables.width, kBlock); }

template <typename real>
void pack_constants(const dpf_part_tables &tables, int active_count, VectorsByType<real> &out,
                    cudaStream_t stream) {
  const auto constant = [&](int active_type, int i) {
    return tables.constants[4 * tables.width * active_type + i];
  };
  out.pack(active_count, 4 * tables.width, 4 * padded_width(tables), constant, stream);
}

// Gives each row a warp, or `shares` of them.
template <typename Kernel, typename... Arguments>
void launch_by_rows(const Chunk &chunk, const char *stage, int shares, Kernel kernel,
                    Arguments... arguments) {
  launch(kernel, dim3(chunk.row_count / kRowsPerBlock, shares), kRowsPerBlock * kWarp, chunk.stream,
         arguments...);
  chunk.clock->mark(stage, chunk.stream);
}

}  // namespace dpf
