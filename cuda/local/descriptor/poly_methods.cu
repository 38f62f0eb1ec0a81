// DPF_PER_NEIGHBOR and DPF_PER_TRIPLET, with their piecewise polynomials on the device. Compiled
// once for each precision.
#include "local/descriptor/attention_backward.cuh"
#include "local/descriptor/attention_weights.cuh"
#include "local/descriptor/embedding_method.cuh"
#include "local/descriptor/per_triplet.cuh"

namespace dpf {
namespace {

using real = DPF_REAL;

class PolyMethod : public EmbeddingMethod<real> {
 public:
  PolyMethod(const Device &device, const dpf_tables &all, int index)
      : part_(*all.parts[index].part) {
    const dpf_part_tables &tables = all.parts[index];
    const bool by_triplets = tables.method == DPF_PER_TRIPLET;
    const int active_count = all.active_count;
    pack_constants(tables, active_count, constants_, device.stream());
    term_count_ = needs_all_terms() ? DPF_POLY_TERMS : PolyTables<real>::kLeastTerms;
    const std::vector<int> first_pieces = upload_polys(tables, by_triplets, device.stream());
    upload_pairs(tables, active_count * active_count, first_pieces, device.stream());
    const bool by_angle = part_.attention.layer_count > 0 && part_.attention.by_angle;
    tables_ = {part_.cutoff,
               part_.smoothing,
               all.largest_inverse_r,
               by_angle ? part_.attention.length_floor : 0,
               by_triplets ? 0 : static_cast<real>(1 / part_.divisor),
               by_triplets,
               active_count,
               pairs_.get(),
               constants_.get(),
               pieces_.get(),
               terms_.get(),
               divide_up(tables.width - by_triplets, kBlock),
               term_count_};
  }

  // The slots' counts come first.
  size_t bytes_per_row(int) const override { return kCountBytes + row_size() * sizeof(real); }
  void grow(const Report &report) override {
    const int wanted = std::min(report.most_slots, part_.slot_count);
    capacity_ = std::max(capacity_, round_up(wanted, kBlock));
  }
  void shrink() override { capacity_ = kBlock; }

  void descriptor_forward(const Chunk &chunk, const PartArrays<real> &arrays) const override {
    launch_by_rows(chunk, "keys and slots", 1, place_slots<real>, arrays.keys, tables_, arrays.kept,
                   rows(chunk, arrays), arrays.t);
    sum(chunk, rows(chunk, arrays), arrays.t);
  }

  void descriptor_backward(const Chunk &chunk, const PartArrays<real> &arrays) const override {
    sum_backward(chunk, rows(chunk, arrays), arrays.grad_t);
  }

  void add_forces(const Chunk &chunk, const PartArrays<real> &arrays,
                  const OutputLayer<real> &) const override {
    launch_by_rows(chunk, "forces", 1, add_slot_forces<real>, chunk.step, chunk.sites, tables_,
                   arrays.kept, rows(chunk, arrays), chunk.sums);
  }

 protected:
  virtual size_t row_size() const = 0;
  virtual void sum(const Chunk &chunk, const SlotRows<real> &rows,
                   const Interleaved<real> &t) const = 0;
  virtual void sum_backward(const Chunk &chunk, const SlotRows<real> &rows,
                            const Interleaved<real> &grad_t) const = 0;

  const dpf_descriptor &part_;
  PolyTables<real> tables_;
  int capacity_ = kBlock;

 private:
  static constexpr size_t kCountBytes = 16;  // keeps what follows on whole lines of the cache

  SlotRows<real> rows(const Chunk &chunk, const PartArrays<real> &arrays) const {
    return {chunk.rows, reinterpret_cast<int *>(arrays.own),
            reinterpret_cast<real *>(arrays.own + kCountBytes * chunk.row_count), row_size(),
            capacity_};
  }

  // A stored table's piecewise polynomials are quintics, but for rounding that only double would
  // notice.
  bool needs_all_terms() const {
    const auto is_net = [](const dpf_embedding &embedding) {
      return embedding.net.layer_count > 0 && !embedding.table.coefficients;
    };
    return sizeof(real) == sizeof(double) ||
           std::any_of(part_.embeddings, part_.embeddings + part_.embedding_count, is_net);
  }

  // Returns each piecewise polynomial's first piece. Piece 0 is all zeros, for slots past the last.
  std::vector<int> upload_polys(const dpf_part_tables &tables, int skipped, cudaStream_t stream) {
    const size_t width = round_up(tables.width - skipped, kBlock);
    std::vector<int> first_pieces;
    std::vector<dpf_poly_piece> pieces(1);
    std::vector<real> terms(term_count_ * width);
    for (const dpf_piecewise_poly *poly = tables.polys; poly < tables.polys + tables.poly_count;
         poly++) {
      first_pieces.push_back(static_cast<int>(pieces.size()));
      pieces.insert(pieces.end(), poly->pieces, poly->pieces + poly->piece_count);
      for (size_t row = 0; row < size_t{DPF_POLY_TERMS} * poly->piece_count; row++) {
        if (static_cast<int>(row % DPF_POLY_TERMS) >= term_count_) continue;
        const double *values = poly->terms + row * tables.width;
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
      const bool has_poly = pair.seen || tables.method == DPF_PER_TRIPLET;
      pairs.push_back({pair.normaliser,
                       {pair.empty_row[0], pair.empty_row[1], pair.empty_row[2], pair.empty_row[3]},
                       vectors,
                       vectors + width,
                       vectors + 2 * width,
                       has_poly ? first_pieces[pair.poly] : 0,
                       has_poly ? tables.polys[pair.poly].piece_count : 1,
                       pair.slots,
                       pair.seen});
    }
    pairs_.upload(pairs, stream);
  }

  int term_count_;
  VectorsByType<real> constants_, vectors_;
  Buffer<SlotPair<real>> pairs_;
  Buffer<dpf_poly_piece> pieces_;
  Buffer<real> terms_;
};

class PerTriplet : public PolyMethod {
 public:
  using PolyMethod::PolyMethod;

 private:
  size_t row_size() const override {
    return round_up(size_t{kFieldCount} * capacity_ + size_t{1} * capacity_ * (capacity_ + 1) / 2,
                    kWarp);
  }
  void sum(const Chunk &chunk, const SlotRows<real> &rows,
           const Interleaved<real> &t) const override {
    launch_by_rows(chunk, "sum of slots", tables_.blocks, sum_triplets<real>, tables_, rows, t);
  }
  void sum_backward(const Chunk &chunk, const SlotRows<real> &rows,
                    const Interleaved<real> &grad_t) const override {
    launch_by_rows(chunk, "sum of slots, back", 1, triplets_backward<real>, tables_, rows, grad_t);
  }
};

class PerNeighbor : public PolyMethod {
 public:
  PerNeighbor(const Device &device, const dpf_tables &all, int index)
      : PolyMethod(device, all, index),
        layer_count_(part_.attention.layer_count),
        blocks_(divide_up(part_.width + 1, kBlock)),
        multiprocessors_(device.properties.multiProcessorCount),
        most_shared_bytes_(device.properties.sharedMemPerBlockOptin),
        weights_(layer_count_) {
    const auto entry = [&](int vector, int m) -> double {
      const int stage = vector / 2;
      const bool is_shift = vector % 2;
      if (m == part_.width) return is_shift && stage < layer_count_;
      if (stage == 0) return !is_shift;
      const dpf_attention_layer &layer = part_.attention.layers[stage - 1];
      return (is_shift ? layer.norm_shift : layer.norm_scale)[m];
    };
    norms_.pack(2 * (layer_count_ + 1), part_.width + 1, kBlock * blocks_, entry, device.stream());
    for (int l = 0; l < layer_count_; l++) {
      layers_.push_back(weights_[l].pack(part_.attention.layers[l], part_.attention.normalise,
                                         blocks_, device.stream()));
      layers_[l].before = norm(l);
      layers_[l].after = norm(l + 1);
    }
  }

 private:
  Norm<real> norm(int stage) const {
    const real *scale = norms_.get() + 2 * stage * kBlock * blocks_;
    return {stage, scale, scale + kBlock * blocks_};
  }
  StageLayout layout() const { return {capacity_, layer_count_, part_.width, blocks_}; }
  bool fits_on_chip(int tiles) const {
    return layout().size_on_chip(tiles) * sizeof(real) <= most_shared_bytes_;
  }
  size_t row_size() const override {
    return round_up(
        layer_count_ == 0
            ? size_t{kFieldCount} * capacity_
            : layout().buffer(fits_on_chip(capacity_ / kBlock) ? 0 : StageLayout::kBuffers),
        kWarp);
  }

  template <typename Kernel>
  void by_centers(const Chunk &chunk, const char *stage, Kernel on_chip, Kernel anywhere,
                  const SlotRows<real> &rows, const AttentionLayer<real> &layer) const {
    const StageLayout stages = layout();
    const int most_tiles = capacity_ / kBlock;
    const size_t size =
        std::min(stages.size_on_chip(most_tiles), most_shared_bytes_ / sizeof(real));
    int tiles_on_chip = most_tiles;
    while (!fits_on_chip(tiles_on_chip)) tiles_on_chip--;
    const dpf_attention &attention = part_.attention;
    const AttentionOptions<real> options = {attention.normalise,
                                            attention.by_angle,
                                            attention.skip_self,
                                            attention.softmax_slots,
                                            static_cast<real>(attention.scale),
                                            static_cast<real>(attention.length_floor),
                                            static_cast<real>(attention.variance_floor),
                                            static_cast<int>(size),
                                            tiles_on_chip,
                                            multiprocessors_};
    const int warps = std::min(2 * std::max(blocks_, most_tiles), kMostAttentionWarps<real>);
    for (const Kernel kernel : {on_chip, anywhere}) {
      if (tiles_on_chip == (kernel == on_chip ? 0 : most_tiles)) continue;
      launch_with_shared(kernel, chunk.row_count, warps * kWarp, size * sizeof(real),
                         most_shared_bytes_, chunk.stream, rows, stages, options, layer);
    }
    chunk.clock->mark(stage, chunk.stream);
  }

  template <typename Kernel, typename... Arguments>
  void by_tiles(const Chunk &chunk, const char *stage, Kernel kernel,
                Arguments... arguments) const {
    launch(kernel, dim3(divide_up(capacity_ / kBlock, kTileWarps), chunk.row_count),
           kTileWarps * kWarp, chunk.stream, arguments...);
    chunk.clock->mark(stage, chunk.stream);
  }

  void sum(const Chunk &chunk, const SlotRows<real> &rows,
           const Interleaved<real> &t) const override {
    if (layer_count_ > 0) {
      by_tiles(chunk, "embedding", store_features<real>, tables_, rows, layout());
      for (int l = 0; l < layer_count_; l++)
        by_centers(chunk, "attention", attend<real, true>, attend<real, false>, rows, layers_[l]);
    }
    launch_by_rows(chunk, "sum of slots", tables_.blocks,
                   layer_count_ > 0 ? sum_features<real, true> : sum_features<real, false>, tables_,
                   rows, layout(), norm(layer_count_), t);
  }

  void sum_backward(const Chunk &chunk, const SlotRows<real> &rows,
                    const Interleaved<real> &grad_t) const override {
    by_tiles(
        chunk, "sum of slots, back",
        layer_count_ > 0 ? sum_features_backward<real, true> : sum_features_backward<real, false>,
        tables_, rows, layout(), norm(layer_count_), grad_t);
    if (layer_count_ == 0) return;
    for (int l = layer_count_ - 1; l >= 0; l--)
      by_centers(chunk, "attention, back", attend_backward<real, true>,
                 attend_backward<real, false>, rows, layers_[l]);
    by_tiles(chunk, "embedding, back", store_features_backward<real>, tables_, rows, layout());
  }

  const int layer_count_, blocks_, multiprocessors_;
  const size_t most_shared_bytes_;
  std::vector<AttentionWeights<real>> weights_;
  std::vector<AttentionLayer<real>> layers_;
  VectorsByType<real> norms_;  // [stage][scale or shift]
};

}  // namespace

template <>
std::unique_ptr<EmbeddingMethod<real>> make_poly_method<real>(const Device &device,
                                                              const dpf_tables &tables, int part) {
  if (tables.parts[part].method == DPF_PER_TRIPLET)
    return std::make_unique<PerTriplet>(device, tables, part);
  return std::make_unique<PerNeighbor>(device, tables, part);
}

}  // namespace dpf
