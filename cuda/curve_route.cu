// The routes by slots and by triplets, with their curves on the device. Compiled once for each
// precision.
#include "attention.cuh"
#include "route.cuh"
#include "triplets.cuh"
#include "weights.cuh"

namespace dpf {
namespace {

using real = DPF_REAL;

class CurveRoute : public Route<real> {
 public:
  CurveRoute(const Device &device, const dpf_tables &all, int index)
      : part_(*all.parts[index].part) {
    const dpf_part_tables &tables = all.parts[index];
    const bool by_triplets = tables.route == DPF_BY_TRIPLETS;
    const int kind_count = all.kind_count;
    const auto constant = [&](int kind, int i) {
      return tables.constants[4 * tables.width * kind + i];
    };
    constants_.pack(kind_count, 4 * tables.width, 4 * padded_width(tables), constant,
                    device.stream());
    const std::vector<int> first_pieces = upload_curves(tables, by_triplets, device.stream());
    upload_pairs(tables, kind_count * kind_count, first_pieces, device.stream());
    const bool by_angle = part_.attention.layer_count > 0 && part_.attention.by_angle;
    tables_ = {part_.cutoff,
               part_.smoothing,
               all.largest_inverse_r,
               by_angle ? part_.attention.length_floor : 0,
               by_triplets ? 0 : static_cast<real>(1 / part_.divisor),
               by_triplets,
               kind_count,
               pairs_.get(),
               constants_.get(),
               pieces_.get(),
               terms_.get(),
               divide_up(tables.width - by_triplets, kBlock)};
  }

  // The slots' counts come first.
  size_t bytes_per_row() const override { return kCountBytes + row_size() * sizeof(real); }
  void grow(const Report &report) override {
    const int wanted = std::min(report.most_slots + report.most_slots / 16, part_.slot_count);
    room_ = std::max(room_, round_up(wanted, kBlock));
  }
  void shrink() override { room_ = kBlock; }

  void describe(const Chunk &chunk, const PartArrays<real> &arrays) const override {
    launch_by_rows(chunk, "keys and slots", 1, place_slots<real>, arrays.keys, tables_, arrays.kept,
                   rows(chunk, arrays), arrays.t);
    sum(chunk, rows(chunk, arrays), arrays.t);
  }

  void add_forces(const Chunk &chunk, const PartArrays<real> &arrays,
                  const OutputLayer<real> &) const override {
    sum_back(chunk, rows(chunk, arrays), arrays.by_t);
    launch_by_rows(chunk, "slots' forces", 1, add_slot_forces<real>, chunk.step, chunk.sites,
                   tables_, arrays.kept, rows(chunk, arrays), chunk.sums);
  }

 protected:
  virtual size_t row_size() const = 0;
  virtual void sum(const Chunk &chunk, const SlotRows<real> &rows,
                   const Interleaved<real> &t) const = 0;
  virtual void sum_back(const Chunk &chunk, const SlotRows<real> &rows,
                        const Interleaved<real> &by_t) const = 0;

  const dpf_descriptor &part_;
  CurveTables<real> tables_;
  int room_ = kBlock;

 private:
  static constexpr size_t kCountBytes = 16;  // keeps what follows on whole lines of the cache

  SlotRows<real> rows(const Chunk &chunk, const PartArrays<real> &arrays) const {
    return {chunk.rows, reinterpret_cast<int *>(arrays.own),
            reinterpret_cast<real *>(arrays.own + kCountBytes * chunk.row_count), row_size(),
            room_};
  }

  // Returns each curve's first piece. Piece 0 is all zeros, for slots past the last.
  std::vector<int> upload_curves(const dpf_part_tables &tables, int skipped, cudaStream_t stream) {
    const size_t width = round_up(tables.width - skipped, kBlock);
    std::vector<int> first_pieces;
    std::vector<dpf_curve_piece> pieces(1);
    std::vector<real> terms(DPF_CURVE_TERMS * width);
    for (const dpf_curve *curve = tables.curves; curve < tables.curves + tables.curve_count;
         curve++) {
      first_pieces.push_back(static_cast<int>(pieces.size()));
      pieces.insert(pieces.end(), curve->pieces, curve->pieces + curve->piece_count);
      for (size_t row = 0; row < size_t{DPF_CURVE_TERMS} * curve->piece_count; row++) {
        const double *values = curve->terms + row * tables.width;
        terms.insert(terms.end(), values + skipped, values + tables.width);
        terms.resize(round_up(terms.size(), width));
      }
    }
    pieces_.upload(pieces, stream);
    terms_.upload(terms, stream);
    return first_pieces;
  }

  void upload_pairs(const dpf_part_tables &tables, int count, const std::vector<int> &first_pieces,
                    cudaStream_t stream) {
    const int width = padded_width(tables);
    const auto entry = [&](int vector, int m) {
      const dpf_pair_table &pair = tables.pairs[vector / 3];
      return (vector % 3 == 0 ? pair.gate : vector % 3 == 1 ? pair.empty_g : pair.masked_g)[m];
    };
    vectors_.pack(3 * count, tables.width, width, entry, stream);
    std::vector<SlotPair<real>> pairs;
    for (int p = 0; p < count; p++) {
      const dpf_pair_table &pair = tables.pairs[p];
      const real *vectors = vectors_.get() + 3 * p * width;
      const bool has_curve = pair.seen || tables.route == DPF_BY_TRIPLETS;
      pairs.push_back({pair.normaliser,
                       {pair.empty_row[0], pair.empty_row[1], pair.empty_row[2], pair.empty_row[3]},
                       vectors,
                       vectors + width,
                       vectors + 2 * width,
                       has_curve ? first_pieces[pair.curve] : 0,
                       has_curve ? tables.curves[pair.curve].piece_count : 1,
                       pair.slots,
                       pair.seen});
    }
    pairs_.upload(pairs, stream);
  }

  KindVectors<real> constants_, vectors_;
  Buffer<SlotPair<real>> pairs_;
  Buffer<dpf_curve_piece> pieces_;
  Buffer<real> terms_;
};

class TripletRoute : public CurveRoute {
 public:
  using CurveRoute::CurveRoute;

 private:
  size_t row_size() const override {
    return round_up(size_t{kFieldCount} * room_ + size_t{1} * room_ * (room_ + 1) / 2, kWarp);
  }
  void sum(const Chunk &chunk, const SlotRows<real> &rows,
           const Interleaved<real> &t) const override {
    launch_by_rows(chunk, "triplets", tables_.blocks, sum_triplets<real>, tables_, rows, t);
  }
  void sum_back(const Chunk &chunk, const SlotRows<real> &rows,
                const Interleaved<real> &by_t) const override {
    launch_by_rows(chunk, "triplets, back", 1, triplets_back<real>, tables_, rows, by_t);
  }
};

// One attention layer's weights. Each role's columns are padded to whole blocks.
struct AttentionWeights {
  void pack(const dpf_attention_layer &layer, cudaStream_t stream) {
    const int width = layer.project.inputs, hidden = layer.output.inputs;
    const int padded = round_up(width, kBlock), role_size = round_up(hidden, kBlock);
    const auto by_role = [&](const double *row, int n) {
      return n % role_size < hidden ? row[n / role_size * hidden + n % role_size] : 0;
    };
    project.pack(
        {{padded / kBlock, 3 * role_size / kBlock}},
        [&](int, int m, int n, bool) {
          return m < width ? by_role(layer.project.weights + m * 3 * hidden, n) : 0;
        },
        stream);
    output.pack(
        {{role_size / kBlock, padded / kBlock}},
        [&](int, int n, int m, bool) {
          return n < hidden && m < width ? layer.output.weights[n * width + m] : 0;
        },
        stream);
    project_bias.pack(
        1, 3 * role_size, 3 * role_size, [&](int, int n) { return by_role(layer.project.bias, n); },
        stream);
    output_bias.pack(
        1, width, padded, [&](int, int m) { return layer.output.bias[m]; }, stream);
  }

  Weights<real> project, output;
  KindVectors<real> project_bias, output_bias;
};

class SlotRoute : public CurveRoute {
 public:
  SlotRoute(const Device &device, const dpf_tables &all, int index)
      : CurveRoute(device, all, index), weights_(part_.attention.layer_count) {
    const dpf_attention &attention = part_.attention;
    const auto entry = [&](int vector, int m) {
      if (vector < 2) return vector == 0 ? 1.0 : 0.0;
      const dpf_attention_layer &layer = attention.layers[vector / 2 - 1];
      return (vector % 2 ? layer.norm_shift : layer.norm_scale)[m];
    };
    norms_.pack(2 * (attention.layer_count + 1), part_.width, kBlock * tables_.blocks, entry,
                device.stream());
    for (int l = 0; l < attention.layer_count; l++) {
      AttentionWeights &weights = weights_[l];
      weights.pack(attention.layers[l], device.stream());
      layers_.push_back(
          {l, attention.normalise, attention.by_angle, attention.skip_self, attention.softmax_slots,
           static_cast<real>(attention.scale), static_cast<real>(attention.length_floor),
           static_cast<real>(attention.variance_floor), weights.project.forward.matrix,
           weights.project.back.matrix, weights.output.forward.matrix, weights.output.back.matrix,
           weights.project_bias.get(), weights.output_bias.get(), norm(l), norm(l + 1)});
    }
  }

 private:
  Norm<real> norm(int stage) const {
    const real *scale = norms_.get() + 2 * stage * kBlock * tables_.blocks;
    return {stage, scale, scale + kBlock * tables_.blocks};
  }
  StageLayout layout() const {
    return {room_, part_.attention.layer_count, part_.width, tables_.blocks,
            divide_up(part_.attention.hidden, kBlock)};
  }
  size_t row_size() const override {
    return round_up(layers_.empty() ? size_t{kFieldCount} * room_ : layout().size(), kWarp);
  }

  template <typename Kernel, typename... Arguments>
  void by_tiles(const Chunk &chunk, const char *stage, Kernel kernel,
                Arguments... arguments) const {
    launch(kernel, dim3(divide_up(room_ / kBlock, kTileWarps), chunk.row_count), kTileWarps * kWarp,
           chunk.stream, arguments...);
    chunk.clock->mark(stage, chunk.stream);
  }

  void sum(const Chunk &chunk, const SlotRows<real> &rows,
           const Interleaved<real> &t) const override {
    if (!layers_.empty())
      by_tiles(chunk, "features", store_features<real>, tables_, rows, layout());
    for (const AttentionLayer<real> &layer : layers_) {
      by_tiles(chunk, "projections", project<real>, rows, layout(), layer);
      by_tiles(chunk, "attention", attend<real>, rows, layout(), layer);
    }
    launch_by_rows(chunk, "sum of slots", tables_.blocks,
                   layers_.empty() ? sum_features<real, false> : sum_features<real, true>, tables_,
                   rows, layout(), norm(part_.attention.layer_count), t);
  }

  void sum_back(const Chunk &chunk, const SlotRows<real> &rows,
                const Interleaved<real> &by_t) const override {
    by_tiles(chunk, "sum of slots, back",
             layers_.empty() ? sum_features_back<real, false> : sum_features_back<real, true>,
             tables_, rows, layout(), norm(part_.attention.layer_count), by_t);
    for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
      by_tiles(chunk, "attention, back", attend_back<real>, rows, layout(), *layer);
      by_tiles(chunk, "projections, back", project_back<real>, rows, layout(), *layer);
    }
    if (!layers_.empty())
      by_tiles(chunk, "features, back", store_features_back<real>, tables_, rows, layout());
  }

  std::vector<AttentionWeights> weights_;
  std::vector<AttentionLayer<real>> layers_;
  KindVectors<real> norms_;  // [stage][scale or shift]
};

}  // namespace

template <>
std::unique_ptr<Route<real>> make_curve_route<real>(const Device &device, const dpf_tables &tables,
                                                    int part) {
  if (tables.parts[part].route == DPF_BY_TRIPLETS)
    return std::make_unique<TripletRoute>(device, tables, part);
  return std::make_unique<SlotRoute>(device, tables, part);
}

}  // namespace dpf
