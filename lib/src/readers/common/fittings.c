#include "readers/common/fittings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "model/net.h"

static dpf_activation silut(double threshold) {
  const double sigmoid = 1 / (1 + exp(-threshold));
  return (dpf_activation){DPF_SILUT, threshold, sigmoid + threshold * sigmoid * (1 - sigmoid),
                          threshold * sigmoid, 0};
}

static bool name_silut(const char *name, dpf_activation *activation) {
  const size_t length = strcspn(name, ":");
  if (!(length == strlen("silut") && strncasecmp(name, "silut", length) == 0) &&
      !(length == strlen("custom_silu") && strncasecmp(name, "custom_silu", length) == 0))
    return false;
  char *end = NULL;
  const double threshold = name[length] ? strtod(name + length + 1, &end) : 3;
  *activation = silut(threshold);
  return isfinite(threshold) && (!end || (end > name + length + 1 && *end == '\0'));
}

bool dpf_name_activation(dpf_reading *file, const char *name, dpf_activation *activation) {
  static const struct {
    const char *name;
    dpf_activation_kind kind;
  } known[] = {{"none", DPF_LINEAR},     {"linear", DPF_LINEAR}, {"tanh", DPF_TANH},
               {"relu", DPF_RELU},       {"relu6", DPF_RELU6},   {"softplus", DPF_SOFTPLUS},
               {"sigmoid", DPF_SIGMOID}, {"gelu", DPF_GELU},     {"gelu_tf", DPF_GELU},
               {"silu", DPF_SILU}};
  for (size_t k = 0; k < sizeof known / sizeof *known; k++)
    if (strcasecmp(name, known[k].name) == 0) {
      *activation = (dpf_activation){.kind = known[k].kind};
      return true;
    }
  return name_silut(name, activation) ||
         DPF_REFUSE(file, DPF_ERROR_UNSUPPORTED,
                    "the model uses the activation function '%.40s', which is not supported", name);
}

/* A new [new_rows][copies * columns] array, or NULL for NULL. Rows past the old ones are zero. */
static double *repeat_columns(dpf_reading *file, const double *old, size_t rows, size_t new_rows,
                              size_t columns, size_t copies) {
  double *fresh = old ? dpf_keep(file, new_rows * copies * columns, sizeof *fresh) : NULL;
  for (size_t run = 0; fresh && run < rows * copies; run++)
    memcpy(fresh + run * columns, old + run / copies * columns, columns * sizeof *old);
  return fresh;
}

static bool widen(dpf_reading *file, dpf_layer *layer, int inputs, int copies) {
  const int outputs = layer->outputs;
  layer->weights = repeat_columns(file, layer->weights, layer->inputs, inputs, outputs, copies);
  layer->bias = repeat_columns(file, layer->bias, 1, 1, outputs, copies);
  layer->idt = repeat_columns(file, layer->idt, 1, 1, outputs, copies);
  layer->inputs = inputs;
  layer->outputs *= copies;
  return file->status == DPF_OK;
}

bool dpf_undo_doubling(dpf_reading *file, dpf_net *net) {
  for (int l = 1; l < net->layer_count && !net->layers[0].residual; l++) {
    dpf_layer *layer = &net->layers[l];
    const int width = layer->outputs;
    if (!layer->residual || width != 2 * layer->inputs) continue;
    if (!widen(file, layer, width, 1)) return false;
    do {
      layer--;
      if (!widen(file, layer, layer->residual ? width : layer->inputs, 2)) return false;
    } while (layer->residual);
  }
  return true;
}

static bool drop_inputs(dpf_reading *file, dpf_layer *layer, const dpf_constant_inputs *constants,
                        int constant_count) {
  if (constant_count == 0) return true;
  const size_t outputs = layer->outputs;
  double *weights = dpf_keep(file, layer->inputs * outputs, sizeof *weights);
  if (!weights) return false;
  int kept = 0;
  for (int c = 0, from = 0; c <= constant_count; c++) {
    const int to = c < constant_count ? constants[c].first : layer->inputs;
    memcpy(weights + kept * outputs, layer->weights + from * outputs,
           (to - from) * outputs * sizeof *weights);
    kept += to - from;
    if (c < constant_count) from = to + constants[c].count;
  }
  layer->weights = weights;
  layer->inputs = kept;
  return true;
}

static void add_constants(const dpf_layer *whole, const dpf_constant_inputs *constants, int type,
                          double *bias) {
  for (int i = 0; i < constants->count; i++) {
    const double *row = whole->weights + (size_t)(constants->first + i) * whole->outputs;
    const double value = constants->values[type * constants->stride + i];
    for (int n = 0; n < whole->outputs; n++) bias[n] += value * row[n];
  }
}

static bool own_bias(dpf_reading *file, dpf_layer *layer) {
  layer->bias = repeat_columns(file, layer->bias, 1, 1, layer->outputs, 1);
  return layer->bias != NULL;
}

bool dpf_make_fittings(dpf_reading *file, const dpf_net *nets, int net_count,
                       const dpf_constant_inputs *constants, int constant_count, dpf_model *model) {
  dpf_net *fittings = dpf_keep(file, model->type_count, sizeof *fittings);
  if (!fittings) return false;
  dpf_layer first = {0};
  for (int t = 0; t < model->type_count; t++) {
    const dpf_net *given = &nets[t % net_count];
    if (t < net_count) {
      first = given->layers[0];
      if (!drop_inputs(file, &first, constants, constant_count)) return false;
    }
    dpf_layer *layers = dpf_keep(file, given->layer_count, sizeof *layers);
    if (!layers) return false;
    fittings[t] = (dpf_net){given->layer_count, layers};
    memcpy(layers, given->layers, given->layer_count * sizeof *layers);
    layers[0] = first;
    if (!own_bias(file, layers) || !own_bias(file, dpf_last_layer(&fittings[t]))) return false;
    for (int c = 0; c < constant_count; c++)
      add_constants(given->layers, &constants[c], t, layers->bias);
  }
  model->fittings = fittings;
  return true;
}

void dpf_add_energy(dpf_net *net, double energy) { dpf_last_layer(net)->bias[0] += energy; }

bool dpf_subtract_energy_of(dpf_reading *file, dpf_net *net, const double *inputs) {
  double *scratch = dpf_allocate(file, dpf_net_scratch_size(net), sizeof *scratch);
  if (!scratch) return false;
  dpf_add_energy(net, -*dpf_net_forward(net, inputs, scratch));
  free(scratch);
  return true;
}

bool dpf_scale_outputs(dpf_reading *file, dpf_net *net, double factor) {
  if (factor == 1) return true;
  dpf_layer *last = dpf_last_layer(net);
  last->weights = repeat_columns(file, last->weights, last->inputs, last->inputs, last->outputs, 1);
  if (!last->weights) return false;
  for (size_t i = 0; i < (size_t)last->inputs * last->outputs; i++) last->weights[i] *= factor;
  for (int n = 0; n < last->outputs; n++) last->bias[n] *= factor;
  return true;
}

static void add_transpose(double *matrix, int side) {
  for (int m = 0; m < side; m++)
    for (int n = 0; n <= m; n++)
      matrix[m * side + n] = matrix[n * side + m] = matrix[m * side + n] + matrix[n * side + m];
}

bool dpf_add_transpose(dpf_reading *file, dpf_net *net) {
  const dpf_layer *last = dpf_last_layer(net);
  const int side = (int)lround(sqrt(last->outputs));
  if (side * side != last->outputs)
    return DPF_CORRUPT(file, "a fitting net has the wrong number of outputs");
  for (size_t i = 0; i < (size_t)last->inputs; i++)
    add_transpose(last->weights + i * last->outputs, side);
  add_transpose(last->bias, side);
  return true;
}

bool dpf_begin_tensor(dpf_reading *file, dpf_tensor_form form, dpf_model *model) {
  const size_t types = model->type_count;
  model->tensor =
      (dpf_tensor_fitting){form, dpf_keep(file, types, sizeof(bool)),
                           dpf_keep(file, types * dpf_tensor_size(form), sizeof(double))};
  return model->tensor.selected && model->tensor.shifts;
}

void dpf_shift_diagonal(dpf_model *model, int type, double shift) {
  for (int c = 0; c < 3; c++) model->tensor.shifts[DPF_MOST_TENSOR_SIZE * type + 4 * c] += shift;
}

bool dpf_silence(dpf_reading *file, dpf_net *net) {
  dpf_layer *last = dpf_last_layer(net);
  memset(last->bias, 0, last->outputs * sizeof *last->bias);
  last->weights = dpf_keep(file, (size_t)last->inputs * last->outputs, sizeof *last->weights);
  return last->weights != NULL;
}
