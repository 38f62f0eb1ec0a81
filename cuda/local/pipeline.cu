// The stages of a model, in order. Compiled once for each precision, with DPF_REAL as double or
// float.
#include <numeric>

#include "local/descriptor/dpa4c.cuh"
#include "local/descriptor/spline_moments.cuh"
#include "local/descriptor_gradient.cuh"
#include "local/fitting.cuh"
#include "local/net_on_chip.cuh"
#include "local/pipeline.cuh"
#include "local/short_range_arrays.cuh"
#include "local/streamed_net.cuh"
#include "local/tensor_layer.cuh"

namespace dpf {
namespace {

using real = DPF_REAL;
constexpr bool kMixed = sizeof(real) == sizeof(float);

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
  std::vector<PartArrays<real>> parts;
  Dpa4cArrays<real> dpa4c = {};
  TensorArrays<real> tensor = {};
  std::vector<Dense<real>> outputs, act_slopes;  // by hidden layer; each later holds a gradient
  Dense<real> grad_descriptor;                   // of one part at a time, or what StreamedNet keeps
  double *energies;                              // by row, for DPA4C or from layers on chip
  real *shares;                                  // by row: the nets' share of the energy
  float *squares;                                // these two as in CrowdingGauge; NULL in double
  dpf_crowding *crowdings;
};

struct OwnedTables : dpf_tables {
  OwnedTables(const dpf_model &model, const dpf_active_types &active_types) : dpf_tables{} {
    const dpf_precision precision = kMixed ? DPF_PRECISION_MIXED : DPF_PRECISION_DOUBLE;
    Failure failure;
    failure.status = dpf_tables_build(&model, &active_types, precision, this, &failure.error);
    if (failure.status == DPF_OK) return;
    dpf_tables_free(this);
    throw failure;
  }
  OwnedTables(const OwnedTables &) = delete;
  ~OwnedTables() { dpf_tables_free(this); }
};

struct Part {
  std::unique_ptr<EmbeddingMethod<real>> method;
  Buffer<int> sel;  // by active type
  int slot_count = 0;
};

class ModelPipeline : public Pipeline {
 public:
  ModelPipeline(const Device &device, const dpf_model &model, const dpf_active_types &active_types)
      : device_(device),
        model_(model),
        tables_(model, active_types),
        parts_(model.part_count),
        fitting_(model, active_types, tables_, device.stream()),
        short_range_(model, active_types, device.stream()) {
    if (model.dpa4c) dpa4c_ = make_dpa4c<real>(device, model, active_types, tables_);
    if (model.tensor.form)
      tensor_ = std::make_unique<TensorLayer<real>>(device, model, active_types);
    first_on_chip_ = find_first_on_chip();
    for (int p = 0; p < model.part_count; p++) {
      const bool by_moments = tables_.parts[p].method == DPF_SPLINE_MOMENTS;
      if (by_moments) parts_[p].method = std::make_unique<SplineMoments<real>>(device, tables_, p);
      else parts_[p].method = make_poly_method<real>(device, tables_, p);
      if (by_moments && !model.short_range.cubics) energy_part_ = p;
      std::vector<int> sel;
      for (int active_type = 0; active_type < active_types.active_count; active_type++)
        sel.push_back(model.parts[p].sel[active_types.model_type_of[active_type]]);
      parts_[p].sel.upload(sel, device.stream());
      parts_[p].slot_count =
          std::min(std::reduce(sel.begin(), sel.end()), model.parts[p].slot_count);
    }
  }

  // The weights' second copy is made only for a system that can use it.
  void expect(int tile_rows) override {
    if (!streamed_ && !tensor_ && !model_.short_range.cubics && tile_rows == kStreamedRows)
      streamed_ = make_streamed_net(device_, fitting_);
  }

  size_t workspace_bytes(int row_count) const override {
    Carver carver(nullptr, row_count);
    carve(carver, Chunk{});
    return carver.used();
  }

  void grow(const Report &report) override {
    if (report.longest_keys > spill_size_) spill_size_ = report.longest_keys * 9 / 8;
    for (Part &part : parts_) part.method->grow(report);
  }
  void shrink() override {
    for (Part &part : parts_) part.method->shrink();
  }

  void condition(const double *charge_spin) override {
    if (dpa4c_) dpa4c_->condition(charge_spin);
  }

  void enqueue(const Chunk &all) const override {
    Carver carver(all.workspace, all.row_count);
    const Arrays arrays = carve(carver, all);
    if (dpa4c_) return enqueue_dpa4c(all, arrays);
    const Chunk chunk = tensor_ ? tensor_->select(all, arrays.tensor) : all;
    for (int p = 0; p < model_.part_count; p++)
      parts_[p].method->descriptor_forward(chunk, arrays.parts[p]);
    if (is_streamed(chunk)) enqueue_streamed_net(chunk, arrays);
    else fit(chunk, arrays);
    if (tensor_) tensor_->forward(chunk, arrays.tensor, arrays.parts, arrays.outputs.back());
    if (tensor_ && !chunk.tensor_weights) return;
    Chunk first = chunk;
    first.sums.dry_run = chunk.sums.marks != nullptr;
    add_energies(first, arrays);
    if (!is_streamed(chunk)) {
      fit_backward(chunk, arrays);
      for (int p = 0; p < model_.part_count; p++) find_grad_t(chunk, arrays, p);
    }
    if (tensor_) tensor_->add_to_grad_t(chunk, arrays.tensor, arrays.parts);
    for (int p = 0; p < model_.part_count; p++)
      parts_[p].method->descriptor_backward(chunk, arrays.parts[p]);
    add_forces(first, arrays);
    if (!first.sums.dry_run) return;
    add_energies(chunk, arrays);
    add_forces(chunk, arrays);
  }

 private:
  void enqueue_dpa4c(Chunk chunk, const Arrays &arrays) const {
    dpa4c_->descriptor_forward(chunk, arrays.dpa4c);
    fit(chunk, arrays);
    if (!has_layers_on_chip(chunk))
      launch_by_rows(chunk, "energies", 1, store_energies<real>, chunk.rows,
                     output_layer(chunk, arrays), arrays.energies);
    fit_backward(chunk, arrays);
    if (first_on_chip_ > 0)
      multiply<real>(device_, chunk, "first layer, back",
                     Stored<real, Dense>{arrays.act_slopes[0], kScale},
                     fitting_.layers[0].weights.backward.matrix,
                     PassBackward<real>{{}, arrays.dpa4c.entries, {}});
    dpa4c_->descriptor_backward(chunk, arrays.dpa4c);
    chunk.sums.crowdings = arrays.crowdings;
    for (const bool dry_run : {true, false}) {
      chunk.sums.dry_run = dry_run;
      if (!dry_run || chunk.sums.marks) dpa4c_->add_forces(chunk, arrays.dpa4c);
    }
  }

  void enqueue_layers_on_chip(const Chunk &chunk, const Arrays &arrays) const {
    const int first = first_on_chip_;
    NetOnChip<real> net = {fitting_.layers[first].activation.kind,
                           layer_count() - first,
                           {},
                           fitting_.output_weights.get(),
                           fitting_.output_biases.get(),
                           fitting_.output_gradient.dense(),
                           first ? arrays.outputs[first - 1] : arrays.dpa4c.entries,
                           first ? arrays.act_slopes[first - 1] : arrays.dpa4c.entries,
                           arrays.energies};
    for (int l = first; l < layer_count(); l++) {
      const auto &layer = fitting_.layers[l];
      net.layers[l - first] = {layer.weights.forward.matrix,
                               layer.weights.backward.matrix,
                               layer.bias.dense(),
                               layer.idt.dense(),
                               layer.act_slope_factor.dense(),
                               arrays.act_slopes[l].data,
                               layer.residual};
    }
    enqueue_net_on_chip(device_, chunk, net);
  }

  bool is_streamed(const Chunk &chunk) const {
    return streamed_ && !chunk.sums.fparam_gradients && chunk.tile_rows == kStreamedRows &&
           has_many_rows(device_, chunk);
  }

  void enqueue_streamed_net(const Chunk &chunk, const Arrays &arrays) const {
    const PartArrays<real> &part = arrays.parts[0];
    streamed_->enqueue(chunk, {part.t, part.grad_t, first_bias(chunk, arrays), arrays.energies,
                               gauge(arrays, 0), arrays.grad_descriptor.data});
  }

  int layer_count() const { return static_cast<int>(fitting_.layers.size()); }
  // With few rows, later layers are faster one by one, since each then spreads over the card.
  int first_on_chip(const Chunk &chunk) const {
    return first_on_chip_ == 0 || has_many_rows(device_, chunk) ? first_on_chip_ : layer_count();
  }
  bool has_layers_on_chip(const Chunk &chunk) const { return first_on_chip(chunk) < layer_count(); }

  int find_first_on_chip() const {
    const dpf_net &net = model_.fittings[0];
    if (dpa4c_ && !fitting_.parameter_weights.get() &&
        suits_net_on_chip<real>(device_, net, 0, model_.dpa4c_entry_count))
      return 0;
    return !tensor_ && suits_net_on_chip<real>(device_, net, 1, net.layers[0].outputs)
               ? 1
               : layer_count();
  }

  OutputLayer<real> output_layer(const Chunk &chunk, const Arrays &arrays) const {
    if (tensor_) return tensor_->output_layer(arrays.tensor);
    if (has_layers_on_chip(chunk) || is_streamed(chunk))
      return {{}, nullptr, nullptr, arrays.energies};
    return {arrays.outputs.back(), fitting_.output_weights.get(), fitting_.output_biases.get()};
  }

  void add_energies(const Chunk &chunk, const Arrays &arrays) const {
    if (energy_part_ >= 0) return;
    launch_by_rows(chunk, "energies", 1, switch_energies<real>, chunk.step, chunk.sites, chunk.rows,
                   arrays.parts[model_.short_range.part].kept, short_range_.on_device,
                   output_layer(chunk, arrays), arrays.shares, chunk.sums);
  }

  void add_forces(Chunk chunk, const Arrays &arrays) const {
    chunk.sums.crowdings = arrays.crowdings;
    for (int p = 0; p < model_.part_count; p++)
      parts_[p].method->add_forces(
          chunk, arrays.parts[p],
          p == energy_part_ ? output_layer(chunk, arrays) : OutputLayer<real>{});
  }

  Arrays carve(Carver &carver, const Chunk &chunk) const {
    Arrays arrays;
    dpf_key *spill = carver.take<dpf_key>(size_t{2} * spill_size_);
    int most_blocks = 0;
    for (int p = 0; p < model_.part_count; p++) {
      const dpf_descriptor &part = model_.parts[p];
      const double rcut2 = part.cutoff.radius * part.cutoff.radius;
      const int most_kept = std::min(parts_[p].slot_count, std::max(kTileKeys, spill_size_));
      const int width = padded_width(tables_.parts[p]);
      arrays.parts.push_back({{chunk.step, chunk.sites, parts_[p].sel.get(), tables_.active_count,
                               rcut2, DPF_KEY_STEPS / rcut2, spill, spill_size_, part.overall_sel,
                               part.shares_slots, chunk.sums.marks},
                              {carver.take<Neighbor>(most_kept), most_kept, carver.take<int>(1)},
                              carver.interleaved(width),
                              carver.interleaved(width),
                              carver.take<char>(parts_[p].method->bytes_per_row(most_kept))});
      most_blocks = std::max(most_blocks, fitting_.inlets[p].blocks.count());
    }
    for (int l = 0; l < layer_count(); l++) {
      const int width = fitting_.layers[l].padded_width;
      arrays.outputs.push_back(carver.dense(first_on_chip_ > 0 ? width : 0));
      arrays.act_slopes.push_back(
          carver.dense(first_on_chip_ > 0 || l < layer_count() - 1 ? width : 0));
    }
    arrays.energies = carver.take<double>(1);
    arrays.grad_descriptor =
        carver.dense(std::max(kBlock * most_blocks, streamed_ ? streamed_->kept_per_row() : 0));
    arrays.shares = energy_part_ < 0 && !dpa4c_ ? carver.take<real>(1) : nullptr;
    arrays.squares =
        kMixed && !dpa4c_ ? carver.take<float>(fitting_.layers[0].padded_width / 4) : nullptr;
    arrays.crowdings = kMixed ? carver.take<dpf_crowding>(1) : nullptr;
    if (tensor_)
      arrays.tensor = {carver.take<Row>(1), carver.dense(tensor_->padded_width),
                       carver.dense(kBlock), carver.take<double>(3 * tensor_->rows),
                       carver.take<double>(3 * tensor_->rows)};
    if (!dpa4c_) return arrays;
    const int most_kept = round_up(std::max(kTileKeys, spill_size_), 4);
    arrays.dpa4c = {spill,
                    spill_size_,
                    carver.take<int>(most_kept),
                    most_kept,
                    carver.take<int>(1),
                    carver.dense(round_up(model_.dpa4c_entry_count, kBlock)),
                    carver.take<real>(dpa4c_->variable_count()),
                    arrays.energies,
                    arrays.crowdings};
    return arrays;
  }

  Dense<real> first_bias(const Chunk &chunk, const Arrays &arrays) const {
    if (!fitting_.parameter_weights.get()) return fitting_.layers[0].bias.dense();
    launch_by_rows(chunk, "parameters", 1, add_parameters<real>, chunk.rows,
                   fitting_.parameter_weights.get(), chunk.fparam, model_.fparam_count,
                   chunk.aparam, model_.aparam_count, arrays.act_slopes[0]);
    return arrays.act_slopes[0];
  }

  // Each part but the last leaves its sums as the next one's bias.
  void apply_first_layer(const Chunk &chunk, const Arrays &arrays, Activate<real> sink) const {
    const bool is_tanh = sink.is_tanh;
    for (int p = 0; p < model_.part_count; p++) {
      const Interleaved<real> &t = arrays.parts[p].t;
      const auto &inlet = fitting_.inlets[p];
      sink.is_tanh = is_tanh && p == model_.part_count - 1;
      multiply<real>(device_, chunk, "first layer",
                     Descriptor<real>{{t.data, t.row_stride, 0}, inlet.blocks, kScale},
                     inlet.weights.forward.matrix, sink);
      sink.bias = sink.act_slope;
    }
  }

  void fit(const Chunk &chunk, const Arrays &arrays) const {
    for (int l = 0; l < first_on_chip(chunk); l++) {
      const auto &layer = fitting_.layers[l];
      Activate<real> sink = {l == 0 ? first_bias(chunk, arrays) : layer.bias.dense(),
                             layer.idt.dense(),
                             layer.act_slope_factor.dense(),
                             layer.residual ? arrays.outputs[l - 1] : Dense<real>{},
                             arrays.outputs[l],
                             arrays.act_slopes[l],
                             layer.activation.kind == DPF_TANH,
                             l == 0 ? arrays.squares : nullptr};
      const char *stage = l == 0 ? "first layer" : "hidden layers";
      const Dense<real> &inputs = l == 0 ? arrays.dpa4c.entries : arrays.outputs[l - 1];
      const Matrix &weights = layer.weights.forward.matrix;
      if (l == 0 && !dpa4c_) apply_first_layer(chunk, arrays, sink);
      else
        multiply<real>(device_, chunk, stage, Stored<real, Dense>{inputs, kScale}, weights, sink);
      if (sink.is_tanh) continue;
      const dim3 blocks(chunk.row_count / kBlock,
                        divide_up(layer.padded_width / kBlock, kRowsPerBlock));
      launch(activate<real>, blocks, kRowsPerBlock * kWarp, chunk.stream, chunk.rows,
             layer.activation, sink);
      chunk.clock->mark("activations", chunk.stream);
    }
    if (has_layers_on_chip(chunk)) enqueue_layers_on_chip(chunk, arrays);
  }

  void fit_backward(const Chunk &chunk, const Arrays &arrays) const {
    Dense<real> grad_output = tensor_ ? arrays.outputs.back() : fitting_.output_gradient.dense();
    if (tensor_) tensor_->backward(chunk, arrays.tensor, grad_output, arrays.act_slopes.back());
    for (int l = first_on_chip(chunk) - 1; l > 0; l--) {
      const PassBackward<real> sink = {
          fitting_.layers[l].residual ? grad_output : Dense<real>{},
          fitting_.layers[l - 1].residual ? arrays.outputs[l - 1] : Dense<real>{},
          arrays.act_slopes[l - 1]};
      multiply<real>(device_, chunk, "hidden layers, back",
                     Stored<real, Dense>{arrays.act_slopes[l], kScale},
                     fitting_.layers[l].weights.backward.matrix, sink);
      grad_output = sink.out;
    }
    if (model_.fparam_count && chunk.sums.fparam_gradients)
      launch_by_rows(chunk, "parameters", 1, find_fparam_gradients<real>, chunk.step, chunk.rows,
                     fitting_.parameter_weights.get(), model_.fparam_count + model_.aparam_count,
                     arrays.act_slopes[0], arrays.shares, chunk.sums);
  }

  CrowdingGauge gauge(const Arrays &arrays, int part) const {
    return {arrays.squares,
            fitting_.layers[0].padded_width / 4,
            1.0f / model_.fittings[0].layers[0].outputs,
            arrays.parts[part].kept.counts,
            arrays.crowdings,
            part == 0};
  }

  void find_grad_t(const Chunk &chunk, const Arrays &arrays, int part) const {
    const auto &inlet = fitting_.inlets[part];
    const Dense<real> grad_entries = {arrays.grad_descriptor.data, kBlock * inlet.blocks.count(),
                                      0};
    multiply<real>(device_, chunk, "first layer, back",
                   Stored<real, Dense>{arrays.act_slopes[0], kScale}, inlet.weights.backward.matrix,
                   PassBackward<real>{{}, grad_entries, {}});
    launch_by_rows(
        chunk, "descriptor, back", 1,
        has_few_rows(device_, chunk) ? descriptor_gradient<real, 8> : descriptor_gradient<real, 2>,
        chunk.rows, arrays.parts[part].t, inlet.blocks, grad_entries, arrays.shares,
        arrays.parts[part].grad_t, gauge(arrays, part));
  }

  const Device &device_;
  const dpf_model &model_;
  const OwnedTables tables_;
  std::vector<Part> parts_;
  std::unique_ptr<Dpa4c<real>> dpa4c_;  // in place of any parts
  std::unique_ptr<TensorLayer<real>> tensor_;
  const Fitting<real> fitting_;
  std::unique_ptr<StreamedNet<real>> streamed_;
  const ShortRangeArrays short_range_;
  int energy_part_ = -1;  // whose kernel for forces adds the energy too, if any
  int spill_size_ = 0;
  int first_on_chip_;  // layers from this one on are one kernel: 0, 1, or past the last
};

}  // namespace

template <>
std::unique_ptr<Pipeline> make_pipeline<real>(const Device &device, const dpf_model &model,
                                              const dpf_active_types &active_types) {
  return std::make_unique<ModelPipeline>(device, model, active_types);
}

}  // namespace dpf
