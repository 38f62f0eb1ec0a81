// A warp takes its tile of rows from T through every layer, and back to the gradient by T.
#pragma once

#include "local/streamed_net/first_layer.cuh"

namespace dpf::DPF_STREAMED {

// Calls use(n, fetch(n)) for a panel's columns, with kBatch fetches under way at once.
template <int kBatch, typename Fetch, typename Use>
__device__ void for_columns(int columns, Fetch fetch, Use use) {
#pragma unroll
  for (int first = 0; first < kColumns; first += kBatch) {
    decltype(fetch(0)) fetched[kBatch];
#pragma unroll
    for (int n = 0; n < kBatch; n++) fetched[n] = fetch(min(first + n, columns - 1));
#pragma unroll
    for (int n = 0; n < kBatch; n++)
      if (first + n < columns) use(first + n, fetched[n]);
  }
}

class TileOfRows {
 public:
  __device__ TileOfRows(const Arguments &net, int active_type, uint4 *shared, WeightStream &stream)
      : net_(net),
        active_type_(active_type),
        tile_(blockIdx.x * kReaderWarps + warp_index()),
        stream_(stream),
        staged_(net.t, tile_, shared),
        inputs_(net, tile_, shared + kPassingSlots * kSlotVectors),
        vectors_(shared + warp_index() * kBlockVectors) {}

  __device__ void go_through() {
    double energies[2] = {};
#pragma unroll 1
    for (int l = 0; l < net_.layer_count; l++)
      for_panels(l, [&](int first, int columns) { apply_layer(l, first, columns, energies); });
    for (int h = 0; h < 2; h++) {
      const double energy = quad_sum(energies[h]) + net_.output_biases[active_type_];
      if (lane_index() % 4 == 0) net_.energies[kBlock * tile_ + 8 * h + lane_index() / 4] = energy;
    }
#pragma unroll 1
    for (int l = net_.layer_count - 1; l > 0; l--)
      for_panels(l - 1, [&](int first, int columns) { pass_back(l, first, columns); });
    find_grad_t(net_, tile_, staged_, inputs_, stream_, squares_);
  }

 private:
  template <typename Body>
  __device__ void for_panels(int l, Body body) {
    const int blocks = net_.layers[l].blocks;
#pragma unroll 1
    for (int first = 0; first < blocks; first += kColumns) body(first, blocks - first);
    inputs_.turn(blocks);
  }
  __device__ LaneBlocks kept(int which) const { return kept_by(net_, tile_, which); }

  // Between the first layer's products, the passing slots hold a panel of each of a layer's
  // vectors. A block in the slots has room for two of them.
  __device__ real *vector(int which) const {
    return reinterpret_cast<real *>(vectors_ + which / 2 * kSlotVectors) +
           which % 2 * kColumns * kBlock;
  }
  __device__ double *output_weights() const {
    return reinterpret_cast<double *>(vector(kMixed ? 4 : 3));
  }
  __device__ void start_vectors(const Arguments::Layer &layer, int first, int columns) const {
    const auto start = [&](auto *to, const auto *from) {
      constexpr int kInPiece = sizeof(uint4) / sizeof *to;
      from += (active_type_ * layer.blocks + first) * kBlock;
      for (int i = kInPiece * lane_index(); i < kColumns * kBlock; i += kInPiece * kWarp)
        if (i < columns * kBlock)
          start_copy<false>(__cvta_generic_to_shared(to + i),
                            reinterpret_cast<const uint4 *>(from + i));
    };
    __syncwarp();
    start(vector(0), layer.bias);
    start(vector(1), layer.idt);
    start(vector(2), layer.act_slope_factor);
    if (&layer == &net_.layers[net_.layer_count - 1]) start(output_weights(), net_.output_weights);
    end_copy_group();
  }

  // The last layer leaves the gradient by its sums as the next inputs.
  __device__ void apply_layer(int l, int first, int columns, double (&energies)[2]) {
    const Arguments::Layer &layer = net_.layers[l];
    const real unscale = kMixed ? layer.unscale : 1;
    const bool has_own_bias = l > 0 || !net_.first_bias.data;
    Panel panel;
    panel.clear();
    if (l == 0) add_descriptor_product(net_, tile_, staged_, stream_, columns, panel);
    start_vectors(layer, first, columns);
    if (l > 0) add_product(inputs_, stream_, columns, panel);
    staged_.await<0>();

    const auto fetch = [&](int n) { return layer.residual ? inputs_.get(first + n) : Left{}; };
    for_columns<kMixed ? 1 : 2>(columns, fetch, [&](int n, const Left &residual) {
      const int block = first + n;
      const Quad<real> idt = quad_of(vector(1), n), factor = quad_of(vector(2), n);
      Fragment<real> bias = {{quad_of(vector(0), n), quad_of(vector(0), n)}};
      if (!has_own_bias) bias = net_.first_bias.load(0, tile_, block);
      Fragment<real> outputs = Mma<real>::values_of(residual, kScale), slopes;
      for_fragment([&](int h, int i) {
        const real sum = fma(panel.at(n, h, i), unscale, bias.row[h][i]);
        if (kMixed && l == 0) squares_[h] += sum * sum;
        outputs.row[h][i] = fma(tanh_with_slope(sum, slopes.row[h][i]), idt[i], outputs.row[h][i]);
        slopes.row[h][i] *= factor[i];
      });
      if (l < net_.layer_count - 1) {
        kept(kFirstSlopes + l).store(block, slopes);
      } else {
        const Quad<double> weights = quad_of(output_weights(), n);
        for_fragment([&](int h, int i) { energies[h] += outputs.row[h][i] * weights[i]; });
        outputs = slopes;
        Fragment<real> gradient;
        for_fragment([&](int h, int i) { gradient.row[h][i] = static_cast<real>(weights[i]); });
        if (layer.residual) kept(kGradOutputs).store(block, gradient);
      }
      inputs_.put_next(block, outputs, columns <= kColumns);
    });
  }

  // From the gradients of layer l to those of the one before it.
  __device__ void pass_back(int l, int first, int columns) {
    const Arguments::Layer &layer = net_.layers[l];
    const real unscale = kMixed ? layer.unscale : 1;
    Panel panel;
    panel.clear();
    kept(kFirstSlopes + l - 1).prefetch(first, min(columns, kColumns));
    if (layer.residual) kept(kGradOutputs).prefetch(first, min(columns, kColumns));
    add_product(inputs_, stream_, columns, panel);

    struct Fetched {
      Fragment<real> slopes, gradient;
    };
    const auto fetch = [&](int n) {
      return Fetched{kept(kFirstSlopes + l - 1).get(first + n),
                     layer.residual ? kept(kGradOutputs).get(first + n) : Fragment<real>{}};
    };
    for_columns<kMixed ? 4 : 2>(columns, fetch, [&](int n, Fetched fetched) {
      auto &[slopes, gradient] = fetched;
      for (int e = 0; e < 8; e++) {
        const int h = e / 4, i = e % 4;
        gradient.row[h][i] = fma(panel.at(n, h, i), unscale, gradient.row[h][i]);
        slopes.row[h][i] *= gradient.row[h][i];
      }
      if (net_.layers[l - 1].residual) kept(kGradOutputs).store(first + n, gradient);
      inputs_.put_next(first + n, slopes, columns <= kColumns);
    });
  }

  const Arguments &net_;
  const int active_type_, tile_;
  WeightStream &stream_;
  const StagedBlocks staged_;
  Inputs inputs_;
  uint4 *const vectors_;   // the warp's part of the first passing slot
  float squares_[2] = {};  // of the first layer's sums
};

}  // namespace dpf::DPF_STREAMED
