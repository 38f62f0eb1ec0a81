// The route by moments, with its spline tables on the device.
//
// The tables reach down to contact, but most of their coefficients lie where no atom goes. So only
// the intervals that atoms have reached take part in the products. A call that needs more reports
// it, and runs again.
#pragma once

#include "forces.cuh"
#include "product_launch.cuh"
#include "route.cuh"
#include "weights.cuh"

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
        stream_(device.stream()) {
    upload_knots();
    const auto constant = [&](int kind, int i) { return tables_.constants[4 * width_ * kind + i]; };
    if (tables_.has_constants)
      constants_.pack(kind_count_, 4 * width_, 4 * padded_width(tables_), constant, stream_);
    MomentRoute::shrink();
  }

  size_t bytes_per_row() const override { return moment_stride() * sizeof(Quad<real>); }

  void describe(const Chunk &chunk, const PartArrays<real> &arrays) const override {
    launch_by_rows(chunk, "keys and moments", 1, sum_moments<real>, arrays.keys,
                   rows(chunk, arrays), needed_.get());
    const Interleaved<real> constants = {constants_.get(), 0, 4 * padded_width(tables_)};
    multiply<real>(device_, chunk, "embedding",
                   Stored<real, Interleaved>{moments(arrays), kMomentScale},
                   weights_.forward.matrix, AddConstant<real>{constants, arrays.t});
  }

  void describe_back(const Chunk &chunk, const PartArrays<real> &arrays) const override {
    multiply<real>(device_, chunk, "embedding, back",
                   Stored<real, Interleaved>{arrays.by_t, kScale}, weights_.back.matrix,
                   AddConstant<real>{{}, moments(arrays)});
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
  int moment_stride() const { return kBlock * weights_.forward.matrix.room.x; }
  Interleaved<real> moments(const PartArrays<real> &arrays) const {
    return {reinterpret_cast<real *>(arrays.own), 4 * moment_stride(), 0};
  }
  MomentRows<real> rows(const Chunk &chunk, const PartArrays<real> &arrays) const {
    return {chunk.rows,
            tables_.part->cutoff,
            static_cast<real>(tables_.argument_shift),
            largest_inverse_r_,
            pairs_.get(),
            kind_count_,
            reinterpret_cast<Quad<real> *>(arrays.own),
            moment_stride(),
            moment_counts_.get(),
            arrays.kept};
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
    std::vector<int2> sizes;
    std::vector<int> moment_counts;
    for (int kind = 0; kind < kind_count_; kind++) {
      std::vector<Coefficient> &rows = coefficients[kind];
      for (int p = (kind + 1) * kind_count_ - 1; p >= kind * kind_count_; p--) {
        const dpf_pair_table &table = tables_.pairs[p];
        rows.push_back({table.empty_g, table.pivot, true});
        host_pairs_[p].first_moment = static_cast<int>(rows.size());
        for (int k = 0; k < host_pairs_[p].active + DPF_SPLINE_DEGREE; k++)
          rows.push_back({table.spline.coefficients + k * width_, table.pivot, false});
      }
      rows.resize(round_up(rows.size(), kBlock));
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
  std::vector<PairTable<real>> host_pairs_;
  Buffer<PairTable<real>> pairs_;
  Buffer<real> knots_;
  Buffer<int> needed_, moment_counts_;
  KindVectors<real> constants_;
  Weights<real> weights_;  // from moments to T
};

}  // namespace dpf
