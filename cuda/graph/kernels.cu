// Compiled once for each precision, as DPF_REAL.
#include <deque>

#include "gemm/weights.cuh"
#include "graph/attention.cuh"
#include "graph/by_row.cuh"
#include "graph/kernels.cuh"
#include "graph/linear.cuh"
#include "graph/message.cuh"
#include "graph/symmetrize.cuh"

namespace dpf::graph {
namespace {

using real = DPF_REAL;

int power_of_two_from(int least, int most) {
  int power = 1;
  while (power < least && power < most) power *= 2;
  return power;
}

// A message's kernels take a fixed number of input blocks, so its matrices are padded with zeros.
std::vector<int2> blocks_of_constants(const dpf_program &program) {
  std::vector<int2> blocks;
  for (int c = 0; c < program.constant_count; c++)
    blocks.push_back({divide_up(program.constants[c].rows, kBlock),
                      divide_up(program.constants[c].columns, kBlock)});
  for (int o = 0; o < program.storing.op_count; o++) {
    const dpf_op &op = program.storing.ops[o];
    if (op.kind != DPF_MESSAGE && op.kind != DPF_MESSAGE_BACKWARD) continue;
    blocks[op.constants[DPF_WEIGHTS]].x = blocks[op.constants[DPF_TRANSPOSED_WEIGHTS]].y =
        op.rows >= DPF_ANGLES ? Turn<real, true>::kInputBlocks : Turn<real, false>::kInputBlocks;
  }
  return blocks;
}

class KernelsInPrecision : public Kernels {
 public:
  KernelsInPrecision(const Device &device, const dpf_program &program)
      : multiprocessors_(device.properties.multiProcessorCount),
        most_shared_(device.properties.sharedMemPerBlockOptin),
        addresses_{nullptr} {
    const std::vector<int2> blocks = blocks_of_constants(program);
    for (int c = 1; c < program.constant_count; c++)
      addresses_.push_back(prepare(program.constants[c], blocks[c], device.stream()));
  }

  const void *const *constants() const override { return addresses_.data(); }

  void enqueue(const dpf_bound_op &op, const Capacities &capacities,
               cudaStream_t stream) const override {
    const Launch on = {op, capacities, static_cast<size_t>(std::max(capacities.rows[op.items], 1)),
                       stream};
    switch (op.op.kind) {
      case DPF_GEOMETRY:
        return launch(geometry<real, false>, divide_up(on.items, kRowThreads), kRowThreads, stream,
                      op);
      case DPF_GEOMETRY_BACKWARD:
        return launch(geometry<real, true>, divide_up(on.items, kRowThreads), kRowThreads, stream,
                      op);
      case DPF_LOOKUP:
        return by_rows(on, op.out[0].width, look_up<real>, look_up<real>);
      case DPF_DOT:
        return by_rows(on, op.in[DPF_X].width, dot<real, 4>, dot<real, 1>);
      case DPF_LAYER_NORM:
        return by_rows(on, op.in[DPF_X].width, layer_norm<real, 4, false>,
                       layer_norm<real, 1, false>);
      case DPF_LAYER_NORM_BACKWARD:
        return by_rows(on, op.in[DPF_X].width, layer_norm<real, 4, true>,
                       layer_norm<real, 1, true>);
      case DPF_PRODUCT:
        return enqueue_product(on);
      case DPF_LINEAR_LAYER:
        return enqueue_linear(on);
      case DPF_SYMMETRIZE:
      case DPF_SYMMETRIZE_BACKWARD:
        return enqueue_symmetrize(on);
      case DPF_MESSAGE:
      case DPF_MESSAGE_BACKWARD:
        return op.op.rows >= DPF_ANGLES ? enqueue_message<true>(on) : enqueue_message<false>(on);
      default:
        return op.in[DPF_X].width == 32 ? enqueue_attention<32, true>(on)
                                        : enqueue_attention<DPF_ATTENTION_MOST_WIDTH, false>(on);
    }
  }

 private:
  struct Launch {
    const dpf_bound_op &op;
    const Capacities &capacities;
    size_t items;
    cudaStream_t stream;
  };

  struct DeviceMatrix {
    PackedMatrix<real> packed;
    WeightBlocks blocks;
  };

  // A matrix's address is that of its WeightBlocks, on the host. A vector is padded to whole
  // blocks.
  const void *prepare(const dpf_constant &constant, int2 blocks, cudaStream_t stream) {
    const size_t count = static_cast<size_t>(constant.rows) * constant.columns;
    if (constant.form == DPF_TABLE) {
      tables_.emplace_back().upload(constant.values, count, stream);
      return tables_.back().get();
    }
    if (constant.form == DPF_VECTOR_OF_REALS) {
      std::vector<real> values(constant.values, constant.values + count);
      values.resize(round_up(count, kBlock));
      vectors_.emplace_back().upload(values, stream);
      return vectors_.back().get();
    }
    DeviceMatrix &fresh = matrices_.emplace_back();
    const auto entry = [&](int, int row, int column) {
      return row < constant.rows && column < constant.columns ? dpf_entry_of(&constant, row, column)
                                                              : 0;
    };
    fresh.packed.pack({blocks}, entry, stream);
    fresh.blocks = {fresh.packed.matrix.blocks, blocks.x, blocks.y, fresh.packed.matrix.unscale};
    return &fresh.blocks;
  }

  static WeightBlocks matrix_of(const dpf_bound_op &op, int slot) {
    return op.constants[slot] ? *static_cast<const WeightBlocks *>(op.constants[slot])
                              : WeightBlocks{};
  }

  template <typename Kernel>
  static void by_rows(const Launch &on, int width, Kernel in_fours, Kernel in_ones) {
    const int lanes = power_of_two_from(divide_up(width, 4), 8);
    launch(width % 4 ? in_ones : in_fours, divide_up(on.items * lanes, kRowThreads), kRowThreads,
           on.stream, on.op, lanes);
  }

  // Several lanes share a sum where its rows are narrow, or there are few sums.
  void enqueue_product(const Launch &on) const {
    const int width = on.op.out[0].width;
    const size_t pieces = on.items * (width % 4 ? width : width / 4);
    const bool sums = on.op.op.map != DPF_SAME_ROW && on.op.op.map != DPF_TO_WIDEST;
    const int lanes = !sums                                           ? 1
                      : width < 16 || pieces < 512 * multiprocessors_ ? 8
                      : width < 128                                   ? 2
                                                                      : 1;
    launch(width % 4 ? product<real, 1> : product<real, 4>, divide_up(pieces * lanes, kRowThreads),
           kRowThreads, on.stream, on.op, lanes);
  }

  void enqueue_linear(const Launch &on) const {
    const int width = std::max(on.op.out[0].width, on.op.out[1].width);
    const auto jobs = [&](int side) {
      return divide_up(on.items, side * kBlock) * divide_up(width, side * kBlock);
    };
    const bool splits = jobs(1) < 16 * multiprocessors_;
    launch(splits ? linear_layer<real, 1, true> : linear_layer<real, 2, false>,
           splits ? jobs(1) : divide_up(jobs(2), kLinearWarps), kLinearWarps * kWarp, on.stream,
           on.op, matrix_of(on.op, DPF_WEIGHTS), Silu<real>(on.op.op.activation), width);
  }

  template <typename Kernel, typename... Arguments>
  void by_centers(const Launch &on, Kernel kernel, int threads, size_t shared_bytes,
                  Arguments... arguments) const {
    constexpr size_t kMostStaticBytes = 18 << 10;
    if (shared_bytes > most_shared_ - kMostStaticBytes)
      fail(DPF_ERROR_UNSUPPORTED,
           "an atom's neighbors take %zu kB of shared memory in this model, which is more than the "
           "GPU has",
           shared_bytes >> 10);
    launch_with_shared(kernel, on.items, threads, shared_bytes, most_shared_ - kMostStaticBytes,
                       on.stream, on.op, arguments...);
  }

  void enqueue_symmetrize(const Launch &on) const {
    const bool in_fours = on.op.in[DPF_X].width % 4 == 0 && on.op.in[DPF_Y].width % 4 == 0;
    const auto forward = in_fours ? symmetrize<real, 4> : symmetrize<real, 1>;
    const auto backward = in_fours ? symmetrize_backward<real, 4> : symmetrize_backward<real, 1>;
    by_centers(on, on.op.op.kind == DPF_SYMMETRIZE ? forward : backward, kSymmetrizeThreads,
               on.op.in[DPF_SAVED].width * sizeof(real));
  }

  // With many centers, few warps for each wait least for each other.
  template <bool kOnAngles>
  void enqueue_message(const Launch &on) const {
    const WeightBlocks matrix = matrix_of(on.op, DPF_WEIGHTS);
    const Silu<real> silu(on.op.op.activation);
    const size_t warp_bytes = matrix.outputs * kWarp * sizeof(Piece<real, 4>);
    int warps = on.items < 4 * multiprocessors_    ? kMostMessageWarps
                : on.items < 16 * multiprocessors_ ? 4
                                                   : 2;
    while (warps * warp_bytes > most_shared_ / 2) warps /= 2;
    if (on.op.op.kind == DPF_MESSAGE)
      return by_centers(on, pass_messages<real, kOnAngles>, warps * kWarp, warps * warp_bytes,
                        matrix, silu);
    by_centers(on, pass_messages_backward<real, kOnAngles>, warps * kWarp, warps * warp_bytes,
               matrix, matrix_of(on.op, DPF_TRANSPOSED_WEIGHTS), silu);
  }

  template <int kWidth, bool kExact>
  void enqueue_attention(const Launch &on) const {
    const bool forward = on.op.op.kind == DPF_ATTENTION;
    const size_t records = forward ? 0 : on.op.in[DPF_Y].width / on.op.in[DPF_X].width;
    const size_t edge_bytes = sizeof(EdgeFactors<real>) + records * sizeof(QueryRecord<real>);
    by_centers(on,
               forward ? self_attention<real, kWidth, kExact>
                       : self_attention_backward<real, kWidth, kExact>,
               kAttentionThreads, std::min(on.op.set.sel, on.capacities.center_edges) * edge_bytes);
  }

  const size_t multiprocessors_, most_shared_;
  std::deque<DeviceMatrix> matrices_;
  std::deque<Buffer<real>> vectors_;
  std::deque<Buffer<double>> tables_;
  std::vector<const void *> addresses_;
};

}  // namespace

template <>
std::unique_ptr<Kernels> make_kernels<real>(const Device &device, const dpf_program &program) {
  return std::make_unique<KernelsInPrecision>(device, program);
}

}  // namespace dpf::graph
