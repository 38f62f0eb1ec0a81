// The stages of a model, in order. Compiled once for each precision, with DPF_REAL as double or
// float.
#include "descriptor_gradient.cuh"
#include "embedding.cuh"
#include "fitting.cuh"
#include "pipeline.cuh"
#include "product_launch.cuh"

namespace dpf {
namespace {

using real = DPF_REAL;

// See operands.cuh. Moments grow with `sel`; all else is of order 1 or less.
constexpr float kMomentScale = 4, kScale = 64;

// A chunk's arrays, laid out one after another.
class Carver {
 public:
  Carver(char *workspace, int row_count) : workspace_(workspace), row_count_(row_count) {}
  template <typename T>
  T *take(size_t per_row) {
    const size_t start = used_;
    used_ = round_up(start + per_row * row_count_ * sizeof(T), 256);
    return workspace_ ? reinterpret_cast<T *>(workspace_ + start) : nullptr;
  }
  Dense<real> dense(int width) { return {take<real>(width), width, 0}; }
  Interleaved<real> interleaved(int width) { return {take<real>(4 * width), 4 * width, 0}; }
  size_t used() const { return used_; }

 private:
  char *const workspace_;
  const int row_count_;
  size_t used_ = 0;
};

struct Arrays {
  dpf_key *spill;
  MomentRows<real> rows;
  Interleaved<real> moments, t, by_t;
  std::vector<Dense<real>> outputs, gains;  // by hidden layer; each later holds a gradient
  Dense<real> by_descriptor;
  size_t bytes;
};

class ModelPipeline : public Pipeline {
 public:
  ModelPipeline(const Device &device, const dpf_model &model, const dpf_kinds &kinds)
      : device_(device),
        model_(model),
        kind_count_(kinds.kind_count),
        embedding_(model, kinds, device.stream()),
        fitting_(model, kinds, device.stream()) {
    std::vector<int> sel;
    for (int kind = 0; kind < kind_count_; kind++) {
      sel.push_back(model.descriptor.sel[kinds.type_of_kind[kind]]);
      slot_count_ += sel.back();
    }
    sel_.upload(sel, device.stream());
  }

  size_t workspace_bytes(int row_count) const override {
    return carve(nullptr, nullptr, row_count).bytes;
  }

  void grow(const Report &report) override {
    if (report.longest_keys > spill_size_) spill_size_ = report.longest_keys * 9 / 8;
    embedding_.grow();
  }
  void shrink() override { embedding_.shrink(); }

  void enqueue(const Chunk &chunk) const override {
    const Arrays arrays = carve(chunk.workspace, chunk.rows, chunk.row_count);
    embed(chunk, arrays);
    fit(chunk, arrays);
    fit_back(chunk, arrays);
    embed_back(chunk, arrays);
  }

 private:
  Arrays carve(char *workspace, const Row *rows, int row_count) const {
    Carver carver(workspace, row_count);
    Arrays arrays;
    arrays.spill = carver.take<dpf_key>(size_t{2} * spill_size_);
    arrays.moments = carver.interleaved(embedding_.moment_stride());
    const int most_neighbors = std::min(slot_count_, std::max(kTileKeys, spill_size_));
    arrays.rows = {rows,
                   model_.descriptor.cutoff,
                   embedding_.pairs(),
                   kind_count_,
                   reinterpret_cast<Quad<real> *>(arrays.moments.data),
                   embedding_.moment_stride(),
                   embedding_.moment_counts(),
                   carver.take<Neighbor>(most_neighbors),
                   most_neighbors,
                   carver.take<int>(1)};
    arrays.t = carver.interleaved(embedding_.padded_width());
    arrays.by_t = carver.interleaved(embedding_.padded_width());
    for (const auto &layer : fitting_.layers) {
      arrays.outputs.push_back(carver.dense(layer.padded_width));
      arrays.gains.push_back(carver.dense(layer.padded_width));
    }
    arrays.by_descriptor = carver.dense(kBlock * fitting_.blocks.count());
    arrays.bytes = carver.used();
    return arrays;
  }

  template <typename Kernel, typename... Arguments>
  static void by_rows(const Chunk &chunk, const char *stage, Kernel kernel,
                      Arguments... arguments) {
    launch(kernel, chunk.row_count / kRowsPerBlock, kRowsPerBlock * kWarp, chunk.stream,
           arguments...);
    chunk.clock->mark(stage, chunk.stream);
  }

  template <typename Source, typename Sink>
  void multiply(const Chunk &chunk, const char *stage, const Source &source, const Matrix &matrix,
                const Sink &sink) const {
    ProductLaunch<real, Source, Sink>{device_, chunk, source, matrix, sink}.enqueue();
    chunk.clock->mark(stage, chunk.stream);
  }

  void embed(const Chunk &chunk, const Arrays &arrays) const {
    const double rcut2 = model_.descriptor.cutoff.radius * model_.descriptor.cutoff.radius;
    const KeySource keys = {chunk.step,   chunk.sites, sel_.get(),
                            kind_count_,  rcut2,       DPF_KEY_STEPS / rcut2,
                            arrays.spill, spill_size_, model_.descriptor.overall_sel};
    by_rows(chunk, "keys and moments", sum_moments<real>, keys, arrays.rows,
            embedding_.intervals_needed());
    multiply(chunk, "embedding", Stored<real, Interleaved>{arrays.moments, kMomentScale},
             embedding_.weights.forward.matrix,
             AddConstant<real>{embedding_.constants(), arrays.t});
  }

  void fit(const Chunk &chunk, const Arrays &arrays) const {
    for (size_t l = 0; l < fitting_.layers.size(); l++) {
      const auto &layer = fitting_.layers[l];
      Activate<real> sink = {
          layer.bias.dense(),        layer.idt.dense(),
          layer.gain_factor.dense(), layer.residual ? arrays.outputs[l - 1] : Dense<real>{},
          arrays.outputs[l],         arrays.gains[l]};
      if (l > 0) {
        multiply(chunk, "hidden layers", Stored<real, Dense>{arrays.outputs[l - 1], kScale},
                 layer.weights.forward.matrix, sink);
        continue;
      }
      if (fitting_.parameter_weights.get()) {
        sink.bias = sink.gain;
        by_rows(chunk, "parameters", add_parameters<real>, chunk.rows,
                fitting_.parameter_weights.get(), chunk.fparam, model_.fparam_count, chunk.aparam,
                model_.aparam_count, sink.bias);
      }
      multiply(chunk, "first layer",
               Descriptor<real>{{arrays.t.data, arrays.t.row_stride, 0}, fitting_.blocks, kScale},
               layer.weights.forward.matrix, sink);
    }
  }

  void fit_back(const Chunk &chunk, const Arrays &arrays) const {
    Dense<real> by_output = fitting_.output_gradient.dense();
    for (size_t l = fitting_.layers.size() - 1; l > 0; l--) {
      const PassBack<real> sink = {
          fitting_.layers[l].residual ? by_output : Dense<real>{},
          fitting_.layers[l - 1].residual ? arrays.outputs[l - 1] : Dense<real>{},
          arrays.gains[l - 1]};
      multiply(chunk, "hidden layers, back", Stored<real, Dense>{arrays.gains[l], kScale},
               fitting_.layers[l].weights.back.matrix, sink);
      by_output = sink.out;
    }
    multiply(chunk, "first layer, back", Stored<real, Dense>{arrays.gains[0], kScale},
             fitting_.layers[0].weights.back.matrix, PassBack<real>{{}, arrays.by_descriptor, {}});
    by_rows(chunk, "descriptor, back", descriptor_gradient<real>, chunk.rows, arrays.t,
            fitting_.blocks, arrays.by_descriptor, arrays.by_t);
  }

  void embed_back(const Chunk &chunk, const Arrays &arrays) const {
    multiply(chunk, "embedding, back", Stored<real, Interleaved>{arrays.by_t, kScale},
             embedding_.weights.back.matrix, AddConstant<real>{{}, arrays.moments});
    const auto kernel = chunk.virial == Virial::kNone    ? add_forces<real, Virial::kNone>
                        : chunk.virial == Virial::kTotal ? add_forces<real, Virial::kTotal>
                                                         : add_forces<real, Virial::kPerAtom>;
    const OutputLayer<real> output = {arrays.outputs.back(), fitting_.output_weights.get(),
                                      fitting_.output_biases.get()};
    const int blocks = chunk.row_count / kRowsPerBlock;
    const int shares = std::clamp(4 * device_.properties.multiProcessorCount / blocks, 1, 4);
    launch(kernel, dim3(blocks, shares), kRowsPerBlock * kWarp, chunk.stream, chunk.step,
           chunk.sites, arrays.rows, output, chunk.sums);
    chunk.clock->mark("forces", chunk.stream);
  }

  const Device &device_;
  const dpf_model &model_;
  const int kind_count_;
  int slot_count_ = 0, spill_size_ = 0;
  Buffer<int> sel_;
  Embedding<real> embedding_;
  Fitting<real> fitting_;
};

}  // namespace

template <>
std::unique_ptr<Pipeline> make_pipeline<real>(const Device &device, const dpf_model &model,
                                              const dpf_kinds &kinds) {
  return std::make_unique<ModelPipeline>(device, model, kinds);
}

}  // namespace dpf
