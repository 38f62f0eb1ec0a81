// Compiled once for each precision, as DPF_REAL.
#include <deque>

#include "gemm/weights.cuh"
#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

using real = DPF_REAL;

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
        (op.rows >= DPF_ANGLES ? DPF_MESSAGE_MOST_ANGLE_INPUTS : DPF_MESSAGE_MOST_EDGE_INPUTS) /
        kBlock;
  }
  return blocks;
}

class KernelsInPrecision : public Kernels {
 public:
  KernelsInPrecision(const Device &device, const dpf_program &program)
      : card_(device.properties), addresses_{nullptr} {
    counters_.upload(
        std::vector<unsigned>(std::max(program.storing.op_count, program.recomputing.op_count)),
        device.stream());
    for (int o = 0; o < program.storing.op_count; o++)
      scratch_.reserve(convolution_scratch(program.storing.ops[o], card_));
    const std::vector<int2> blocks = blocks_of_constants(program);
    for (int c = 1; c < program.constant_count; c++)
      addresses_.push_back(prepare(program.constants[c], blocks[c], device.stream()));
  }

  const void *const *constants() const override { return addresses_.data(); }

  void enqueue(int index, const dpf_bound_op &op, const Capacities &capacities,
               cudaStream_t stream) const override {
    const Launch on = {op, capacities, card_, stream, counters_.get() + index};
    switch (op.op.kind) {
      case DPF_LINEAR_LAYER:
        return enqueue_linear<real>(on);
      case DPF_SYMMETRIZE:
      case DPF_SYMMETRIZE_BACKWARD:
        return enqueue_symmetrize<real>(on);
      case DPF_MESSAGE:
      case DPF_MESSAGE_BACKWARD:
        return enqueue_message<real>(on);
      case DPF_ATTENTION:
      case DPF_ATTENTION_BACKWARD:
        return enqueue_attention<real>(on);
      case DPF_EMBEDDING:
      case DPF_EMBEDDING_BACKWARD:
      case DPF_THREE_BODY:
      case DPF_THREE_BODY_BACKWARD:
        return enqueue_embedding(on);
      case DPF_BILINEAR:
        return op.constants[DPF_GRID_OF_X] ? enqueue_grid_product(on) : enqueue_bilinear<real>(on);
      case DPF_RADIAL_SUM:
      case DPF_RADIAL_SUM_BACKWARD:
        return enqueue_radial_sum(on);
      case DPF_CONVOLUTION:
      case DPF_CONVOLUTION_BACKWARD:
        return enqueue_convolution(on, scratch_.get());
      case DPF_TURNED_SCALARS:
      case DPF_TURNED_SCALARS_BACKWARD:
        return enqueue_turned_scalars(on);
      case DPF_FUNCTION:
      case DPF_FRAME:
      case DPF_FRAME_BACKWARD:
      case DPF_SOFTMAX:
      case DPF_SOFTMAX_BACKWARD:
        return enqueue_function<real>(on);
      default:
        return enqueue_by_rows<real>(on);
    }
  }

 private:
  struct DeviceMatrix {
    PackedMatrix<real> packed;
    WeightBlocks blocks;
  };

  // A vector is padded to whole blocks.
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

  const cudaDeviceProp &card_;
  Buffer<unsigned> counters_;
  Buffer<float> scratch_;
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
