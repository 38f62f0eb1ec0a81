// Lays the weights out in the order of their use, and launches the kernel. Compiled once for each
// precision.
#include "local/streamed_net.cuh"

#include "local/streamed_net/layout.cuh"
#if DPF_WARPGROUPS
#include "local/streamed_net/layers.cuh"
#endif

namespace dpf {
namespace {

using namespace DPF_STREAMED;
static_assert(kStreamedRows == kReaderWarps * kBlock);

__global__ void __launch_bounds__(kStreamThreads, 1)
    streamed_net([[maybe_unused]] const __grid_constant__ Arguments net) {
  await_earlier_kernels();
#if DPF_WARPGROUPS
  extern __shared__ __align__(128) uint4 slots_and_ring[];
  __shared__ StreamBarriers barriers;
  const int active_type = net.rows[blockIdx.x * kStreamedRows].active_type;
  if (active_type < 0) return;
  WeightStream stream(barriers, slots_and_ring + ring_start(net.widest), net.stage_count);
  if (stream.is_reader()) {
    stream.take_registers();
    TileOfRows(net, active_type, slots_and_ring, stream).go_through();
  } else {
    stream.copy(net.weights + size_t{1} * active_type * net.length * kStageVectors, net.length);
  }
#endif
}

// A row of the stream: where it starts among a layer's inputs and outputs, in blocks. For the first
// layer, the inputs are quads of m.
struct StreamRow {
  int layer;
  bool backward;
  int input, output, axis_quad;
};

class Net : public StreamedNet<real> {
 public:
  Net(const Device &device, const Fitting<real> &fitting, int widest, int stage_count)
      : fitting_(fitting), most_bytes_(ring_bytes(device)) {
    net_.width_quads = fitting.inlets[0].blocks.width_quads;
    net_.axis_quads = fitting.inlets[0].blocks.axis_quads;
    net_.layer_count = static_cast<int>(fitting.layers.size());
    net_.widest = widest;
    net_.output_weights = fitting.output_weights.get();
    net_.output_biases = fitting.output_biases.get();
    for (int l = 0; l < net_.layer_count; l++) {
      const auto &layer = fitting.layers[l];
      net_.layers[l] = {layer.padded_width / kBlock,
                        layer.residual,
                        unscale(l) / kScale,
                        layer.bias.get(),
                        layer.idt.get(),
                        layer.act_slope_factor.get()};
    }
    const std::vector<StreamRow> rows = list_rows();
    weights_.pack(
        std::vector<int2>(fitting.active_count(), {static_cast<int>(rows.size()), kColumns}),
        [&](int active_type, int x, int y) {
          const StreamRow &row = rows[x / kBlock];
          return weight(active_type, row, x % kBlock, y) / unscale(row.layer);
        },
        device.stream());
    for (int l = 0; l < net_.layer_count; l++) net_.layers[l].unscale *= weights_.matrix.unscale;
    net_.weights = weights_.matrix.blocks;
    net_.length = static_cast<int>(rows.size()) / kRowsInStage;
    net_.stage_count = stage_count;
  }

  static size_t ring_bytes(const Device &device) {
    return device.properties.sharedMemPerBlockOptin - round_up(sizeof(StreamBarriers), 1024);
  }

  int kept_per_row() const override {
    return (kFirstSlopes + net_.layer_count - 1) * net_.widest * kBlock;
  }

  void enqueue(const Chunk &chunk, const Arrays &arrays) const override {
    Arguments net = net_;
    net.rows = chunk.rows;
    net.t = {arrays.t.data, arrays.t.row_stride, 0};
    net.grad_t = {arrays.grad_t.data, arrays.grad_t.row_stride, 0};
    if (arrays.first_bias.row_stride) net.first_bias = arrays.first_bias;
    net.energies = arrays.energies;
    net.gauge = arrays.gauge;
    net.kept = reinterpret_cast<uint4 *>(arrays.kept);
    launch_with_shared(streamed_net, chunk.row_count / kStreamedRows, kStreamThreads,
                       (ring_start(net.widest) + net.stage_count * kStageVectors) * sizeof(uint4),
                       most_bytes_, chunk.stream, net);
    chunk.clock->mark("fitting net", chunk.stream);
  }

 private:
  // Each layer keeps the scale that it has elsewhere.
  float unscale(int l) const {
    return (l == 0 ? fitting_.inlets[0].weights : fitting_.layers[l].weights)
        .forward.matrix.unscale;
  }
  int padded_rows(int l) const { return round_up(net_.layers[l].blocks, kRowsInGroup); }

  std::vector<StreamRow> list_rows() const {
    std::vector<StreamRow> rows;
    for (int first = 0; first < net_.layers[0].blocks; first += kColumns)
      for (int quad = 0; quad < net_.width_quads; quad++)
        for (int j = 0; j < axis_quads_of(quad, net_.axis_quads); j++)
          rows.push_back({0, false, quad, first, j});
    for (int l = 1; l < net_.layer_count; l++)
      for (int first = 0; first < net_.layers[l].blocks; first += kColumns)
        for (int r = 0; r < padded_rows(l - 1); r++) rows.push_back({l, false, r, first, 0});
    for (int l = net_.layer_count - 1; l >= 0; l--) {
      const int inputs = l ? net_.layers[l - 1].blocks : net_.width_quads;
      for (int first = 0; first < inputs; first += l ? kColumns : 2)
        for (int r = 0; r < padded_rows(l); r++) rows.push_back({l, true, first, r, 0});
    }
    return rows;
  }

  // At x and y within the row.
  double weight(int active_type, const StreamRow &row, int x, int y) const {
    const int input = row.backward ? y : x, output = kBlock * row.output + (row.backward ? x : y);
    if (row.layer > 0)
      return fitting_.weight(active_type, row.layer, kBlock * row.input + input, output);
    const int block = input / kBlock, t = input / 4 % 4, i = input % 4;
    const int m = 4 * (row.input + block % 2) + (row.backward ? i ^ t : i);
    return fitting_.inlet_weight(active_type, 0, m, 4 * (row.axis_quad + block / 2) + t, output);
  }

  const Fitting<real> &fitting_;
  const size_t most_bytes_;
  PackedMatrix<real, std::conditional_t<kMixed, WarpgroupMma, Mma<double>>> weights_;
  Arguments net_ = {};
};

}  // namespace

template <>
std::unique_ptr<StreamedNet<real>> make_streamed_net<real>(const Device &device,
                                                           const Fitting<real> &fitting) {
  if (!device.has_warpgroups || fitting.inlets.size() != 1 ||
      fitting.inlets[0].blocks.axis_quads > kAxisQuads || fitting.layers.size() > kMostLayers)
    return nullptr;
  int widest = kAxisQuads;
  for (const auto &layer : fitting.layers) {
    if (layer.activation.kind != DPF_TANH) return nullptr;
    widest = std::max(widest, layer.padded_width / kBlock);
  }
  constexpr int kLeastStages = 4;
  const int room = static_cast<int>(Net::ring_bytes(device) / sizeof(uint4)) - ring_start(widest);
  const int stage_count = std::min(room / kStageVectors, StreamBarriers::kMostStages);
  if (stage_count < kLeastStages) return nullptr;
  return std::make_unique<Net>(device, fitting, widest, stage_count);
}

}  // namespace dpf
