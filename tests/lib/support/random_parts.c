#include "support/random_parts.h"

enum { TYPE_VECTOR_SIZE = 3 };

double *random_values(size_t count, double low, double high) {
  double *values = zeros(count, sizeof *values);
  for (size_t v = 0; v < count; v++) values[v] = random_between(low, high);
  return values;
}

dpf_layer random_layer(int inputs, int outputs, double gain, dpf_activation_kind activation) {
  const double limit = gain * sqrt(3. / inputs), threshold = 0.7;
  const double sigmoid = 1 / (1 + exp(-threshold));
  dpf_layer layer = {.inputs = inputs, .outputs = outputs, .activation = {.kind = activation}};
  layer.weights = random_values((size_t)inputs * outputs, -limit, limit);
  layer.bias = random_values(outputs, -1, 1);
  if (activation == DPF_SILUT)
    layer.activation = (dpf_activation){
        activation, threshold, sigmoid * (1 + threshold * (1 - sigmoid)), threshold * sigmoid, 0};
  /* Some neurons lie about the upper kink. */
  for (int n = 0; activation == DPF_RELU6 && n < outputs; n += 5) layer.bias[n] += 5.5;
  return layer;
}

static dpf_net random_embedding_net(const part_recipe *recipe) {
  const int width = recipe->width, inputs = 1 + recipe->type_inputs * TYPE_VECTOR_SIZE;
  const int middle = width % 2 ? width : width / 2, first = middle % 2 ? 5 : middle / 2;
  const dpf_net net = {3, zeros(3, sizeof(dpf_layer))};
  net.layers[0] = random_layer(inputs, first, 0.7 * sqrt(inputs), recipe->activation);
  net.layers[1] = random_layer(first, middle, 0.7, recipe->activation);
  net.layers[2] = random_layer(middle, width, 0.7, recipe->activation);
  net.layers[1].residual = middle == first || middle == 2 * first;
  net.layers[2].residual = true;
  net.layers[2].idt = random_values(width, 0.5, 1.5);
  return net;
}

/* tanh(gain x + shift), with its first two derivatives. */
static void bend(double gain, double shift, double x, double derivatives[3]) {
  const double t = tanh(gain * x + shift);
  derivatives[0] = t;
  derivatives[1] = gain * (1 - t * t);
  derivatives[2] = -2 * gain * t * derivatives[1];
}

static void join_by_quintic(const double a[3], const double b[3], double h, double *terms) {
  const double value = (b[0] - a[0] - (a[1] + a[2] * h / 2) * h) / (h * h * h);
  const double slope = (b[1] - a[1] - a[2] * h) / (h * h), curvature = (b[2] - a[2]) / h;
  terms[0] = a[0];
  terms[1] = a[1];
  terms[2] = a[2] / 2;
  terms[3] = 10 * value - 4 * slope + curvature / 2;
  terms[4] = (-15 * value + 7 * slope - curvature) / h;
  terms[5] = (6 * value - 3 * slope + curvature / 2) / (h * h);
}

static dpf_stored_table random_table(const part_recipe *recipe) {
  /* The shorter the rows, the more their rounding shows in forces. */
  const int coarse_count = recipe->storage == AS_FLOAT32_TABLE ? 2048 : 32;
  const int low_count = recipe->form == DPF_TRIPLETS ? coarse_count : 0;
  dpf_stored_table table = {.width = recipe->width,
                            .low_count = low_count,
                            .fine_count = 4 * coarse_count,
                            .lower = -2,
                            .upper = 2,
                            .fine_step = 1. / coarse_count,
                            .coarse_step = 4. / coarse_count,
                            .float32 = recipe->storage == AS_FLOAT32_TABLE};
  table.row_count = low_count + table.fine_count + coarse_count;
  table.floor = table.lower - low_count * table.coarse_step;
  table.limit = table.upper + coarse_count * table.coarse_step;
  table.coefficients =
      zeros((size_t)table.row_count * table.width, sizeof(double[DPF_QUINTIC_TERMS]));
  for (int m = 0; m < table.width; m++) {
    double gain = random_between(-1.5, 1.5), shift = random_between(-1, 1);
    if (recipe->storage == AS_ROUGH_TABLE) {
      gain *= 14;
      shift = gain * (shift - 0.5);
    }
    double x = table.floor, start[3], end[3];
    for (int row = 0; row < table.row_count; row++) {
      const double step = x < table.lower || x >= table.upper ? table.coarse_step : table.fine_step;
      double *terms = table.coefficients + ((size_t)row * table.width + m) * DPF_QUINTIC_TERMS;
      bend(gain, shift, x, start);
      bend(gain, shift, x + step, end);
      for (int d = 0; table.float32 && d < 3; d++) {
        start[d] = (float)start[d];
        end[d] = (float)end[d];
      }
      join_by_quintic(start, end, step, terms);
      if (recipe->storage == AS_TABLE_WITH_JUMP && x >= 0.5) terms[0] += 0.1 * shift;
      for (int t = 0; table.float32 && t < DPF_QUINTIC_TERMS; t++) terms[t] = (float)terms[t];
      x += step;
    }
  }
  return table;
}

static void add_embeddings(const part_recipe *recipe, int type_count, dpf_descriptor *part) {
  const bool has_one = recipe->type_inputs > 0 || recipe->gated || part->shares_slots;
  part->embedding_count = has_one ? 1 : type_count * type_count;
  part->embeddings = zeros(part->embedding_count, sizeof *part->embeddings);
  for (int e = 0; e < part->embedding_count; e++)
    if (recipe->storage == AS_NET) part->embeddings[e].net = random_embedding_net(recipe);
    else part->embeddings[e].table = random_table(recipe);
  if (recipe->type_inputs > 0) {
    part->type_vector_size = TYPE_VECTOR_SIZE;
    part->type_vectors = random_values((size_t)(type_count + 1) * TYPE_VECTOR_SIZE, -0.5, 0.5);
  }
  if (recipe->gated)
    part->gates = random_values((size_t)type_count * (type_count + 1) * part->width, -1, 1);
}

static dpf_type_pair random_pair(const part_recipe *recipe, int center, int type, int embedding) {
  dpf_type_pair pair = {.embedding = embedding};
  for (int c = 0; c < 4; c++) {
    const bool centered = recipe->zero_avg || (c > 0 && recipe->form == DPF_TRIPLETS);
    pair.avg[c] = centered ? 0 : c == 0 ? random_between(0.04, 0.08) : random_between(-1e-3, 1e-3);
    pair.std[c] = random_between(0.1, 0.14) * (recipe->form == DPF_TRIPLETS ? 2 : 1);
    pair.fixed[c] = random_between(-0.5, 0.5);
  }
  if (center + type == 1) pair.exclusion = recipe->exclusion;
  if (recipe->lacks_an_embedding && center == 1 && type == 0) pair.embedding = DPF_NO_EMBEDDING;
  return pair;
}

static void add_pairs(const part_recipe *recipe, int type_count, dpf_descriptor *part) {
  dpf_type_pair *pair = part->pairs = zeros((size_t)type_count * (type_count + 1), sizeof *pair);
  for (int center = 0; center < type_count; center++)
    for (int type = 0; type <= type_count; type++, pair++) {
      *pair =
          random_pair(recipe, center, type, (center * type_count + type) % part->embedding_count);
      if (type < type_count) continue;
      pair->exclusion = DPF_SEEN;
      if (recipe->empty_slots_add_nothing) pair->embedding = DPF_NO_EMBEDDING;
    }
}

static dpf_attention random_attention(dpf_attention attention, int width) {
  attention.layers = zeros(attention.layer_count, sizeof *attention.layers);
  /* Unit vectors are short, so they need larger factors to matter. */
  const double gain = attention.normalise ? sqrt(attention.hidden) : 1;
  for (int l = 0; l < attention.layer_count; l++) {
    dpf_attention_layer *layer = &attention.layers[l];
    layer->project = random_layer(width, 3 * attention.hidden, 1, DPF_LINEAR);
    layer->output = random_layer(attention.hidden, width, gain, DPF_LINEAR);
    layer->norm_scale = random_values(width, 0.5, 1.5);
    layer->norm_shift = random_values(width, -0.5, 0.5);
  }
  attention.scale = attention.normalise ? 2 : 1 / sqrt(attention.hidden);
  attention.variance_floor = 1e-5;
  if (attention.length_floor == 0) attention.length_floor = 1e-12;
  return attention;
}

dpf_descriptor random_part(const part_recipe *recipe, int type_count, int neighbors) {
  const char *const kinds[] = {"angular", "radial", "triplets"};
  const double start = 1.25;
  dpf_descriptor part = {.kind = kinds[recipe->form],
                         .form = recipe->form,
                         .cutoff = {recipe->rcut, start, recipe->rcut - start, recipe->protection},
                         .sel = zeros(type_count, sizeof(int)),
                         .overall_sel = recipe->overall_sel,
                         .shares_slots = recipe->shared_slots > 0,
                         .divisor = neighbors + 10,
                         .width = recipe->width,
                         .axis = recipe->axis,
                         .smoothing = {recipe->smoothing, start}};
  if (part.shares_slots) part.overall_sel = part.slot_count = recipe->shared_slots;
  for (int type = 0; type < type_count; type++) {
    part.sel[type] = part.shares_slots ? part.slot_count : recipe->sel + type;
    if (!part.shares_slots) part.slot_count += part.sel[type];
  }
  add_embeddings(recipe, type_count, &part);
  add_pairs(recipe, type_count, &part);
  if (recipe->attention.layer_count > 0)
    part.attention = random_attention(recipe->attention, part.width);
  return part;
}

/* Each pair's energy is a screened repulsion that fades out at the table's end. */
void fill_short_range(dpf_short_range *table, int type_count) {
  const size_t pairs = (size_t)type_count * type_count;
  table->row_count = 90;
  table->start = 0.25;
  table->step = 0.025;
  table->softness = 0.15;
  table->sw_rmin = 1;
  table->sw_rmax = 1.7;
  table->biases = random_values(type_count, -1, 1);
  table->ignored = zeros(pairs, sizeof(bool));
  table->ignored[pairs - 1] = true;
  double *cubic = table->cubics = zeros(pairs * table->row_count, sizeof(double[4]));
  for (size_t pair = 0; pair < pairs; pair++) {
    const double height = random_between(3, 6);
    for (int row = 0; row < table->row_count; row++, cubic += 4) {
      double value[2], slope[2];
      for (int side = 0; side < 2; side++) {
        const double rest = 1 - (double)(row + side) / table->row_count;
        value[side] = height * pow(rest, 4);
        slope[side] = -4 * height * pow(rest, 3) / table->row_count;
      }
      cubic[0] = 2 * (value[0] - value[1]) + slope[0] + slope[1];
      cubic[1] = 3 * (value[1] - value[0]) - 2 * slope[0] - slope[1];
      cubic[2] = slope[0];
      cubic[3] = value[0];
    }
  }
}
