// DPF_SPLINE_MOMENTS, with its spline tables on the device.
//
// The tables reach down to contact, but most of their coefficients lie where no atom goes. So only
// the intervals that atoms have reached take part in the GEMMs. A call that needs more reports
// it, and runs again.
#pragma once

#include "gemm/gemm_launch.cuh"
#include "gemm/weights.cuh"
#include "local/descriptor/embedding_method.cuh"
#include "local/descriptor/forces.cuh"
#include "local/descriptor/slope_correction_arrays.cuh"

namespace dpf {

template <typename real>
class SplineMoments : public EmbeddingMethod<real> {
 public:
  SplineMoments(const Device &device, const dpf_tables &tables, int part)
      : device_(device),
        tables_(tables.parts[part]),
        largest_inverse_r_(static_cast<real>(tables.largest_inverse_r)),
        active_count_(tables.active_count),
        width_(tables_.width),
        stream_(device.stream()),
        corrections_(tables_, active_count_ * active_count_, stream_) {
    upload_knots();
    if (tables_.has_constants) pack_constants(tables_, active_count_, constants_, stream_);
    SplineMoments::shrink();
  }

  // All rows' masks come first, then their moments, then their slope corrections.
  size_t bytes_per_row(int most_kept) const override {
    return sizeof(Quad<unsigned>) + moment_stride() * sizeof(Quad<real>) +
           (tables_.corrects_slopes ? most_kept * sizeof(real) : 0);
  }

  void descriptor_forward(const Chunk &chunk, const PartArrays<real> &arrays) const override {
    const MomentRows<real> own = rows(chunk, arrays);
    const bool few = has_few_rows(device_, chunk);
    launch(few ? sum_moments<real, kRowsPerBlock> : sum_moments<real, 1>,
           chunk.row_count / (few ? 1 : kRowsPerBlock), kRowsPerBlock * kWarp, chunk.stream,
           arrays.keys, own, needed_.get());
    chunk.clock->mark("keys and moments", chunk.stream);
    const Interleaved<real> constants = {constants_.get(), 0, 4 * padded_width(tables_)};
    with_block_masks(Stored<real, Interleaved>{moments(own), kMomentScale}, own, [&](auto source) {
      multiply<real>(device_, chunk, "embedding", source, weights_.forward.matrix,
                     AddConstant<real>{constants, arrays.t});
    });
  }

  void descriptor_backward(const Chunk &chunk, const PartArrays<real> &arrays) const override {
    const MomentRows<real> own = rows(chunk, arrays);
    with_block_masks(AddConstant<real>{{}, moments(own)}, own, [&](auto sink) {
      multiply<real>(device_, chunk, "embedding, back",
                     Stored<real, Interleaved>{arrays.grad_t, kScale}, weights_.backward.matrix,
                     sink);
    });
    if constexpr (sizeof(real) == sizeof(float)) {
      if (!tables_.corrects_slopes) return;
      launch_by_rows(chunk, "slope corrections", 1, find_slope_corrections<real>, chunk.sites, own,
                     corrections_.on_device, arrays.grad_t);
    }
  }

  void add_forces(const Chunk &chunk, const PartArrays<real> &arrays,
                  const OutputLayer<real> &output) const override {
    const auto kernel = chunk.virial == Virial::kNone    ? dpf::add_forces<real, Virial::kNone>
                        : chunk.virial == Virial::kTotal ? dpf::add_forces<real, Virial::kTotal>
                                                         : dpf::add_forces<real, Virial::kPerAtom>;
    const int blocks = chunk.row_count / kRowsPerBlock;
    const int shares = std::clamp(4 * device_.properties.multiProcessorCount / blocks, 1, 4);
    launch_by_rows(chunk, "forces", shares, kernel, chunk.step, chunk.sites, rows(chunk, arrays),
                   output, chunk.sums);
  }

  void shrink() override {
    for (PairTable<real> &pair : host_pairs_) pair.active = 1;
    needed_.upload(std::vector<int>(host_pairs_.size()), stream_);
    pack();
  }

  void grow(const Report &) override {
    std::vector<int> needed(host_pairs_.size());
    check(cudaMemcpy(needed.data(), needed_.get(), needed.size() * sizeof(int), cudaMemcpyDefault),
          "reading what the tables need");
    bool grown = false;
    for (size_t p = 0; p < needed.size(); p++) {
      PairTable<real> &pair = host_pairs_[p];
      if (needed[p] <= pair.active) continue;
      // Growing costs as much as some steps, so leave room for closer approaches.
      pair.active = std::min(needed[p] + needed[p] / 14 + 4, pair.interval_count);
      grown = true;
    }
    if (grown) pack();
  }

 private:
  // In shorter rows, skipping blocks costs more than it saves.
  static constexpr size_t kLeastSparseBytes = 8192;

  template <typename Operand, typename Use>
  static void with_block_masks(const Operand &operand, const MomentRows<real> &rows, Use use) {
    if (rows.block_masks.masks) use(Sparse<Operand>{operand, rows.block_masks});
    else use(operand);
  }
  int moment_stride() const { return kBlock * weights_.forward.matrix.capacity.x; }
  static Interleaved<real> moments(const MomentRows<real> &rows) {
    return {reinterpret_cast<real *>(rows.moments), 4 * rows.moment_stride, 0};
  }
  MomentRows<real> rows(const Chunk &chunk, const PartArrays<real> &arrays) const {
    auto *masks = reinterpret_cast<Quad<unsigned> *>(arrays.own);
    auto *moments = reinterpret_cast<Quad<real> *>(masks + chunk.row_count);
    auto *slopes =
        reinterpret_cast<real *>(moments + size_t{1} * chunk.row_count * moment_stride());
    return {chunk.rows,
            tables_.part->cutoff,
            static_cast<real>(tables_.argument_shift),
            largest_inverse_r_,
            pairs_.get(),
            active_count_,
            moments,
            moment_stride(),
            moment_counts_.get(),
            {moment_stride() * sizeof(Quad<real>) >= kLeastSparseBytes ? masks : nullptr, shift_},
            arrays.kept,
            tables_.corrects_slopes ? slopes : nullptr};
  }

  void upload_knots() {
    std::vector<real> knots;
    std::vector<size_t> starts;
    for (int p = 0; p < active_count_ * active_count_; p++) {
      const dpf_spline &spline = tables_.pairs[p].spline;
      starts.push_back(knots.size());
      knots.insert(knots.end(), spline.knots,
                   spline.knots + spline.interval_count + 2 * DPF_SPLINE_DEGREE + 1);
    }
    knots_.upload(knots, stream_);
    for (int p = 0; p < active_count_ * active_count_; p++) {
      const dpf_pair_table &table = tables_.pairs[p];
      PairTable<real> pair = {};
      for (int c = 0; c < 4; c++) {
        pair.scale[c] = static_cast<real>(table.normaliser.scale[c]);
        pair.offset[c] = static_cast<real>(table.normaliser.offset[c]);
        pair.empty_row[c] = static_cast<real>(table.empty_row[c]);
      }
      pair.knots = knots_.get() + starts[p];
      pair.interval_count = table.spline.interval_count;
      pair.slots = table.slots;
      host_pairs_.push_back(pair);
    }
  }

  void pack() {
    struct Coefficient {
      const double *values, *pivot;  // padding has neither
      bool of_empty_slots;
    };
    std::vector<std::vector<Coefficient>> coefficients(active_count_);  // [active type][moment]
    shift_ = 0;
    for (int active_type = 0; active_type < active_count_; active_type++) {
      std::vector<Coefficient> &rows = coefficients[active_type];
      for (int p = (active_type + 1) * active_count_ - 1; p >= active_type * active_count_; p--) {
        const dpf_pair_table &table = tables_.pairs[p];
        rows.push_back({table.empty_g, table.pivot, true});
        host_pairs_[p].first_moment = static_cast<int>(rows.size());
        for (int k = 0; k < host_pairs_[p].active + DPF_SPLINE_DEGREE; k++)
          rows.push_back({table.spline.coefficients + k * width_, table.pivot, false});
      }
      while (rows.size() > size_t{BlockMasks::kBits} * kBlock << shift_) shift_++;
    }
    std::vector<int2> sizes;
    std::vector<int> moment_counts;
    for (std::vector<Coefficient> &rows : coefficients) {
      rows.resize(round_up(rows.size(), kBlock << shift_));
      moment_counts.push_back(static_cast<int>(rows.size()));
      sizes.push_back({moment_counts.back() / kBlock, padded_width(tables_) / kBlock});
    }
    const auto coefficient = [&](int active_type, int input, int output, bool backward) -> double {
      const auto [values, pivot, of_empty_slots] =
          coefficients[active_type][interleaved_column(input)];
      const int m = interleaved_column(output);
      if (!pivot || m >= width_) return 0;
      return !backward ? values[m] : of_empty_slots ? pivot[m] : values[m] - pivot[m];
    };
    weights_.pack(sizes, coefficient, stream_);
    pairs_.upload(host_pairs_, stream_);
    moment_counts_.upload(moment_counts, stream_);
  }

  const Device &device_;
  const dpf_part_tables &tables_;
  const real largest_inverse_r_;
  const int active_count_, width_;
  const cudaStream_t stream_;
  const CorrectionArrays corrections_;
  std::vector<PairTable<real>> host_pairs_;
  Buffer<PairTable<real>> pairs_;
  Buffer<real> knots_;
  Buffer<int> needed_, moment_counts_;
  int shift_ = 0;  // as in BlockMasks
  VectorsByType<real> constants_;
  Weights<real> weights_;  // from moments to T
};

}  // namespace dpf
