// A model's spline tables on the device.
//
// The tables reach down to contact, but most of their coefficients lie where no atom goes. So only
// the intervals that atoms have reached take part in the products. A call that needs more reports
// it, and runs again.
#pragma once

#include "weights.cuh"

namespace dpf {

template <typename real>
class Embedding {
 public:
  Embedding(const dpf_model &model, const dpf_kinds &kinds, cudaStream_t stream)
      : kind_count_(kinds.kind_count), width_(model.descriptor.width), stream_(stream) {
    const dpf_precision precision =
        sizeof(real) == sizeof(float) ? DPF_PRECISION_MIXED : DPF_PRECISION_DOUBLE;
    Failure failure;
    failure.status = dpf_tables_build(&model, &kinds, precision, &tables_, &failure.error);
    if (failure.status != DPF_OK) throw failure;
    upload_knots(model, kinds);
    const auto constant = [&](int kind, int i) { return tables_.constants[4 * width_ * kind + i]; };
    if (kind_count_ < model.type_count)
      constants_.pack(kind_count_, 4 * width_, 4 * padded_width(), constant, stream);
    shrink();
  }

  void shrink() {
    for (PairTable<real> &pair : host_pairs_) pair.active = 1;
    needed_.upload(std::vector<int>(host_pairs_.size()), stream_);
    pack();
  }

  void grow() {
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

  int padded_width() const { return round_up(width_, kBlock); }
  int moment_stride() const { return kBlock * weights.forward.matrix.room.x; }
  const PairTable<real> *pairs() const { return pairs_.get(); }
  const int *moment_counts() const { return moment_counts_.get(); }
  int *intervals_needed() const { return needed_.get(); }
  Interleaved<real> constants() const { return {constants_.get(), 0, 4 * padded_width()}; }

  Weights<real> weights;  // from moments to T

 private:
  void upload_knots(const dpf_model &model, const dpf_kinds &kinds) {
    std::vector<real> knots;
    std::vector<size_t> starts;
    for (int p = 0; p < kind_count_ * kind_count_; p++) {
      const dpf_spline &spline = tables_.splines[p];
      starts.push_back(knots.size());
      knots.insert(knots.end(), spline.knots,
                   spline.knots + spline.interval_count + 2 * DPF_SPLINE_DEGREE + 1);
    }
    knots_.upload(knots, stream_);
    for (int p = 0; p < kind_count_ * kind_count_; p++) {
      const dpf_type_pair &stats =
          model.descriptor.pairs[kinds.type_of_kind[p / kind_count_] * model.type_count +
                                 kinds.type_of_kind[p % kind_count_]];
      PairTable<real> pair = {};
      for (int c = 0; c < 4; c++) {
        pair.avg[c] = static_cast<real>(stats.avg[c]);
        pair.inverse_std[c] = static_cast<real>(1 / stats.std[c]);
      }
      pair.knots = knots_.get() + starts[p];
      pair.interval_count = tables_.splines[p].interval_count;
      pair.largest_s = static_cast<real>(tables_.largest_s);
      host_pairs_.push_back(pair);
    }
  }

  void pack() {
    struct Coefficient {
      const double *values, *pivot;  // a pivot's own row has no values, and padding has neither
    };
    std::vector<std::vector<Coefficient>> coefficients(kind_count_);  // [kind][moment]
    std::vector<int2> sizes;
    std::vector<int> moment_counts;
    for (int kind = 0; kind < kind_count_; kind++) {
      std::vector<Coefficient> &rows = coefficients[kind];
      for (int p = (kind + 1) * kind_count_ - 1; p >= kind * kind_count_; p--) {
        const double *pivot = tables_.pivots + p * width_;
        rows.push_back({nullptr, pivot});
        host_pairs_[p].first_moment = static_cast<int>(rows.size());
        for (int k = 0; k < host_pairs_[p].active + DPF_SPLINE_DEGREE; k++)
          rows.push_back({tables_.splines[p].coefficients + k * width_, pivot});
      }
      rows.resize(round_up(rows.size(), kBlock));
      moment_counts.push_back(static_cast<int>(rows.size()));
      sizes.push_back({moment_counts.back() / kBlock, padded_width() / kBlock});
    }
    const auto coefficient = [&](int kind, int input, int output, bool back) -> double {
      const auto [values, pivot] = coefficients[kind][interleaved_column(input)];
      const int m = interleaved_column(output);
      if (!pivot || m >= width_) return 0;
      return !back ? (values ? values[m] : 0) : values ? values[m] - pivot[m] : pivot[m];
    };
    weights.pack(sizes, coefficient, stream_);
    pairs_.upload(host_pairs_, stream_);
    moment_counts_.upload(moment_counts, stream_);
  }

  struct OwnedTables : dpf_tables {
    OwnedTables() : dpf_tables{} {}
    OwnedTables(const OwnedTables &) = delete;
    ~OwnedTables() { dpf_tables_free(this); }
  } tables_;
  const int kind_count_, width_;
  const cudaStream_t stream_;
  std::vector<PairTable<real>> host_pairs_;
  Buffer<PairTable<real>> pairs_;
  Buffer<real> knots_;
  Buffer<int> needed_, moment_counts_;
  KindVectors<real> constants_;
};

}  // namespace dpf
