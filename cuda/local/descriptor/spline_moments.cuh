// The route by moments, with its spline tables on the device.
//
// The tables reach down to contact, but most of their coefficients lie where no atom goes. So only
// the intervals that atoms have reached take part in the products. A call that needs more reports
// it, and runs again.
#pragma once

#include "gemm/gemm_launch.cuh"
#include "gemm/weights.cuh"
#include "local/descriptor/embedding_method.cuh"
#include "local/descriptor/forces.cuh"
#include "local/descriptor/slope_correction_arrays.cuh"

namespace dpf {

template <typename real>
class MomentRoute : public Route<real> {
 public:
  MomentRoute(const Device &device, const dpf_tables &tables, int part)
      : device_(device),
        tables_(tables.parts[part]),
        largest_inverse_r_(static_cast<real>(tables.largest_inverse_r)),
        kind_count_(tables.kind_count),
        width_(tables_.width),
        stream_(device.stream()),
        ripples_(tables_, kind_count_ * kind_count_, stream_) {
    upload_knots();
    if (tables_.has_constants) pack_constants(tables_, kind_count_, constants_, stream_);
    MomentRoute::shrink();
  }

  // All rows' masks come first, then their moments, then their ripples' slopes.
  size_t bytes_per_row(int most_kept) const override {
    return sizeof(Quad<unsigned>) + moment_stride() * sizeof(Quad<real>) +
           (tables_.has_ripples ? most_kept * sizeof(real) : 0);
  }

  void describe(const Chunk &chunk, const PartArrays<real> &arrays) const override {
    const MomentRows<real> own = rows(chunk, arrays);
    launch_by_rows(chunk, "keys and moments", 1, sum_moments<real>, arrays.keys, own,
                   needed_.get());
    const Interleaved<real> constants = {constants_.get(), 0, 4 * padded_width(tables_)};
    with_occupancy(Stored<real, Interleaved>{moments(own), kMomentScale}, own, [&](auto source) {
      multiply<real>(device_, chunk, "embedding", source, weights_.forward.matrix,
                     AddConstant<real>{constants, arrays.t});
    });
  }

  void describe_back(const Chunk &chunk, const PartArrays<real> &arrays) const override {
    const MomentRows<real> own = rows(chunk, arrays);
    with_occupancy(AddConstant<real>{{}, moments(own)}, own, [&](auto sink) {
      multiply<real>(device_, chunk, "embedding, back",
                     Stored<real, Interleaved>{arrays.by_t, kScale}, weights_.back.matrix, sink);
    });
    if constexpr (sizeof(real) == sizeof(float)) {
      if (!tables_.has_ripples) return;
      launch_by_rows(chunk, "ripples", 1, find_ripple_slopes<real>, chunk.sites, own,
                     ripples_.on_device, arrays.by_t);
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
  static void with_occupancy(const Operand &operand, const MomentRows<real> &rows, Use use) {
    if (rows.occupancy.masks) use(Sparse<Operand>{operand, rows.occupancy});
    else use(operand);
  }
  int moment_stride() const { return kBlock * weights_.forward.matrix.room.x; }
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
            kind_count_,
            moments,
            moment_stride(),
            moment_counts_.get(),
            {moment_stride() * sizeof(Quad<real>) >= kLeastSparseBytes ? masks : nullptr, shift_},
            arrays.kept,
            tables_.has_ripples ? slopes : nullptr};
  }

  void upload_knots() {
    std::vector<real> knots;
    std::vector<size_t> starts;
    for (int p = 0; p < kind_count_ * kind_count_; p++) {
      const dpf_spline &spline = tables_.pairs[p].spline;
      starts.push_back(knots.size());
      knots.insert(knots.end(), spline.knots,
                   spline.knots + spline.interval_count + 2 * DPF_SPLINE_DEGREE + 1);
    }
    knots_.upload(knots, stream_);
    for (int p = 0; p < kind_count_ * kind_count_; p++) {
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
    std::vector<std::vector<Coefficient>> coefficients(kind_count_);  // [kind][moment]
    shift_ = 0;
    for (int kind = 0; kind < kind_count_; kind++) {
      std::vector<Coefficient> &rows = coefficients[kind];
      for (int p = (kind + 1) * kind_count_ - 1; p >= kind * kind_count_; p--) {
        const dpf_pair_table &table = tables_.pairs[p];
        rows.push_back({table.empty_g, table.pivot, true});
        host_pairs_[p].first_moment = static_cast<int>(rows.size());
        for (int k = 0; k < host_pairs_[p].active + DPF_SPLINE_DEGREE; k++)
          rows.push_back({table.spline.coefficients + k * width_, table.pivot, false});
      }
      while (rows.size() > size_t{Occupancy::kBits} * kBlock << shift_) shift_++;
    }
    std::vector<int2> sizes;
    std::vector<int> moment_counts;
    for (std::vector<Coefficient> &rows : coefficients) {
      rows.resize(round_up(rows.size(), kBlock << shift_));
      moment_counts.push_back(static_cast<int>(rows.size()));
      sizes.push_back({moment_counts.back() / kBlock, padded_width(tables_) / kBlock});
    }
    const auto coefficient = [&](int kind, int input, int output, bool back) -> double {
      const auto [values, pivot, of_empty_slots] = coefficients[kind][interleaved_column(input)];
      const int m = interleaved_column(output);
      if (!pivot || m >= width_) return 0;
      return !back ? values[m] : of_empty_slots ? pivot[m] : values[m] - pivot[m];
    };
    weights_.pack(sizes, coefficient, stream_);
    pairs_.upload(host_pairs_, stream_);
    moment_counts_.upload(moment_counts, stream_);
  }

  const Device &device_;
  const dpf_part_tables &tables_;
  const real largest_inverse_r_;
  const int kind_count_, width_;
  const cudaStream_t stream_;
  const RippleArrays ripples_;
  std::vector<PairTable<real>> host_pairs_;
  Buffer<PairTable<real>> pairs_;
  Buffer<real> knots_;
  Buffer<int> needed_, moment_counts_;
  int shift_ = 0;  // as in Occupancy
  KindVectors<real> constants_;
  Weights<real> weights_;  // from moments to T
};

}  // namespace dpf
