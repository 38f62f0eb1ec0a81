// The first layer's products. The descriptor and the gradient by it never leave the registers.
#pragma once

#include "local/streamed_net/products.cuh"
#include "local/streamed_net/tile_of_t.cuh"

namespace dpf::DPF_STREAMED {

// A lane's value i of a block is for m % 4 = i.
__device__ inline void add_descriptor_product(const Arguments &net, int tile,
                                              const StagedBlocks &staged, WeightStream &stream,
                                              int columns, Panel &panel) {
  const auto start_quad = [&](int quad, int slot) {
    if (quad < net.width_quads) staged.start_copy_of(quad, slot);
    end_copy_group();
  };
  __syncwarp();
  // A lane's columns of the axis. Double has no registers for them, but the inputs' slots are free.
  Fragment<real> held[kAxisQuads];
  for (int j = 0; !kMixed && j < kAxisQuads; j++) staged.start_copy_of(j, kPassingSlots + j);
  for (int quad = 0; quad < kPassingSlots - 1; quad++) start_quad(quad, quad);
  for (int e = 0; kMixed && e < 2 * kAxisQuads; e++)
    held[e / 2].row[e % 2] = scaled(net.t.quad(0, tile, e / 2, e % 2), kScale);
#pragma unroll 1
  for (int quad = 0, slot = 0, free_slot = kPassingSlots - 1; quad < net.width_quads; quad++) {
    staged.await<kPassingSlots - 2>();
    start_quad(quad + kPassingSlots - 1, free_slot);
#pragma unroll 1
    for (int first = 0; first < axis_quads_of(quad, net.axis_quads); first += kRowsInGroup) {
      Fragment<real> entries[kRowsInGroup];
      for_fragment([&](int h, int i) {
        const Quad<real> column = staged.column(slot, h, i);
        for (int j = 0; j < kRowsInGroup; j++)
          entries[j].row[h][i] = descriptor_entry(
              column,
              kMixed ? held[j].row[h] : staged.column(kPassingSlots + first, h, lane_index() % 4));
      });
      Left lefts[kRowsInGroup];
      for (int j = 0; j < kRowsInGroup; j++) lefts[j] = Mma<real>::left(entries[j]);
      add_group(lefts, stream, columns, panel.sums);
    }
    free_slot = slot;
    slot = slot + 1 == kPassingSlots ? 0 : slot + 1;
  }
  if (!kMixed) stream.release_last();
}

// Mixed leaves these sums in the tensor cores, having no registers for more. Their rounding shrinks
// a gradient by under 1e-6, which forces can bear, though energies could not.
template <typename Sums>
__device__ void multiply_inside(const Inputs &inputs, WeightStream &stream, Sums &sums) {
#pragma unroll 1
  for (int first = 0; first < inputs.count; first += kRowsInGroup) {
    Left lefts[kRowsInGroup];
    for (int r = 0; r < kRowsInGroup; r++) lefts[r] = inputs.get(first + r);
    add_inside(lefts, stream, first > 0, sums);
  }
}

// Applies the product rule to the gradient by the descriptor. A panel has two quads of m, as blocks
// [quad of a][quad of m]. Lane (g, t)'s value i is for m % 4 = i ^ t, so that the sums for its own
// column of T lie in the same place in each lane.
class GradientByT {
 public:
  __device__ GradientByT(const Arguments &net, int tile, const StagedBlocks &staged)
      : net_(net), tile_(tile), staged_(staged) {
    for (int h = 0; h < 2; h++)
      if (kMixed) load_axis(h);
      else park(h);
  }

  __device__ void add_panel(int first_quad, Panel &panel) {
#pragma unroll
    for (int h = 0; h < 2; h++) {
      if (!kMixed) load_axis(h), fetch_parked(h);
      for (int second = 0; second < 2; second++) add_row(first_quad, h, second, panel);
      if (!kMixed) park(h);
    }
  }

  // Adds the terms through the axis, and clears the padding from `first_unmade` on.
  __device__ void finish(int first_unmade) {
    for (int h = 0; !kMixed && h < 2; h++) fetch_parked(h);
    for (int j = 0; j < kAxisQuads; j++) {
      Fragment<real> sums = j < first_unmade ? net_.grad_t.load(0, tile_, j) : Fragment<real>{};
      for_fragment([&](int h, int c) {
        by_axis_[j].row[h][c] = fma(by_axis_[j].row[h][c], unscale(), sums.row[h][c]);
        measure(h, axis_[j].row[h][c] * by_axis_[j].row[h][c]);
      });
    }
    for (int j = 0; j < kAxisQuads; j++) net_.grad_t.store(tile_, j, by_axis_[j]);
    for (int quad = max(first_unmade, kAxisQuads); quad < net_.grad_t.row_stride / kBlock; quad++)
      net_.grad_t.store(tile_, quad, {});
  }

  float grad_log_t2[2] = {};  // as in CrowdingGauge

 private:
  struct Rows {
    Quad<real> quads[2];
  };

  __device__ real unscale() const { return kMixed ? net_.layers[0].unscale : 1; }
  __device__ void load_axis(int h) {
    for (int j = 0; j < kAxisQuads; j++) axis_[j].row[h] = net_.t.quad(0, tile_, j, h);
  }
  // Double needs its registers for the products, and keeps a row's state in memory meanwhile.
  __device__ void park(int h) const {
    for (int j = 0; j < kAxisQuads; j += 2)
      kept_by(net_, tile_, kGradOutputs)
          .store(j + h, Rows{{by_axis_[j].row[h], by_axis_[j + 1].row[h]}});
  }
  __device__ void fetch_parked(int h) {
    for (int j = 0; j < kAxisQuads; j += 2) {
      const Rows rows = kept_by(net_, tile_, kGradOutputs).get<Rows>(j + h);
      for (int i = 0; i < 2; i++) by_axis_[j + i].row[h] = rows.quads[i];
    }
  }
  __device__ void measure(int h, float term) { grad_log_t2[h] += term * term; }

  __device__ void add_row(int first_quad, int h, int second, Panel &panel) {
    Quad<real> sum = {}, own;
#pragma unroll
    for (int i = 3; i >= 0; i--) {
      own = staged_.column(second, h, i ^ lane_index() % 4);
      Quad<real> part = i == 0 ? sum : Quad<real>{};
      for (int j = 0; j < kAxisQuads; j++) {
        const real by_entry = panel.at(2 * j + second, h, i);
        const Quad<real> &axis = axis_[j].row[h];
        for (int c = 0; c < 4; c++) {
          part[c] = j == 0 && i > 0 ? by_entry * axis[c] : fma(by_entry, axis[c], part[c]);
          by_axis_[j].row[h][c] += by_entry * own[c];
        }
      }
      for (int c = 0; c < 4; c++) {
        if (i > 0) part[c] = __shfl_xor_sync(kAllLanes, part[c], i);
        sum[c] = i == 0 || i == 3 ? part[c] : sum[c] + part[c];
      }
    }
    for (int c = 0; c < 4; c++) {
      sum[c] *= unscale();
      measure(h, first_quad < kAxisQuads ? 0 : own[c] * sum[c]);
    }
    net_.grad_t.quad(0, tile_, first_quad + second, h) = sum;
  }

  const Arguments &net_;
  const int tile_;
  const StagedBlocks &staged_;
  Fragment<real> axis_[kAxisQuads] = {}, by_axis_[kAxisQuads] = {};
};

// `inputs` is the gradient by the first layer's sums. `squares` has the lane's share of their
// squares, for each of its rows.
__device__ inline void find_grad_t(const Arguments &net, int tile, const StagedBlocks &staged,
                                   const Inputs &inputs, WeightStream &stream,
                                   const float (&squares)[2]) {
  GradientByT gradient(net, tile, staged);
  int first = 0;
#pragma unroll 1
  for (; first < net.width_quads; first += 2) {
    __syncwarp();
    for (int i = 0; i < 2; i++) staged.start_copy_of(first + i, i);
    end_copy_group();
    Panel panel;
    if constexpr (kMixed) {
      multiply_inside(inputs, stream, panel.sums);
    } else {
      panel.clear();
      add_product(inputs, stream, 2 * axis_quads_of(first + 1, net.axis_quads), panel);
    }
    staged.await<0>();
    gradient.add_panel(first, panel);
  }
  gradient.finish(first);
  for (int h = 0; kMixed && h < 2; h++) {
    const int row = kBlock * tile + 8 * h + lane_index() / 4;
    const bool wanted = net.rows[row].atom >= 0;
    const float neighbor_count = wanted ? net.gauge.neighbor_counts[row] : 0;
    net.gauge.store<4>(row, wanted, {squares[h], neighbor_count, 0}, gradient.grad_log_t2[h]);
  }
}

}  // namespace dpf::DPF_STREAMED
