#include "support/random_program.h"

enum { FITTING_WIDTH = 24, FPARAM_COUNT = 2, APARAM_COUNT = 3 };
#define SPACING 2.2 /* A */

static void fill_from(int seed, double *values, int count, double size) {
  uint64_t state = (uint64_t)seed * 0x9E3779B97F4A7C15u + 1;
  for (int i = 0; i < count; i++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    values[i] = size * ((double)(state >> 11) / (double)(UINT64_C(1) << 52) - 1);
  }
}

static double *numbers(int seed, int count, double size) {
  double *values = zeros(count, sizeof *values);
  fill_from(seed, values, count, size);
  return values;
}

const double *some_numbers(dpf_builder *b, int seed, int count, double size) {
  double *values = dpf_take(b, count, sizeof *values);
  fill_from(seed + 100 * b->layer, values, count, size);
  return values;
}

static const double *some_weights(dpf_builder *b, int seed, dpf_array x, int outputs) {
  const int inputs = dpf_width_of(b, x);
  return some_numbers(b, seed, inputs * outputs, 1.5 / sqrt(inputs + 1));
}

/* SiLUT turns where the tests' values are. */
static dpf_activation activation_of(dpf_activation_kind kind) {
  const double sigmoid = 1 / (1 + exp(-1.0));
  return (dpf_activation){kind, 1, sigmoid * (2 - sigmoid), sigmoid, 0};
}

dpf_array some_layer(dpf_builder *b, int seed, dpf_array x, int outputs, dpf_activation_kind kind) {
  return dpf_linear(b, (dpf_linear_terms){.x = x,
                                          .weights = some_weights(b, seed, x, outputs),
                                          .outputs = outputs,
                                          .bias = some_numbers(b, seed + 1, outputs, 0.5),
                                          .activation = activation_of(kind)});
}

dpf_array some_type_vectors(dpf_builder *b, int seed, int rows, int width) {
  const int keys = rows < DPF_EDGES ? PROGRAM_TYPES : PROGRAM_TYPES * PROGRAM_TYPES;
  return dpf_lookup(b, rows, DPF_BY_ACTIVE_TYPE, width, some_numbers(b, seed, keys * width, 1));
}

dpf_array switched_sum(dpf_builder *b, dpf_array x, const dpf_geometry_arrays *geometry) {
  return dpf_product(b, (dpf_product_terms){.rows = dpf_shape_of(b, x).rows,
                                            .x = dpf_as_is(x),
                                            .weight = geometry->of[DPF_SWITCH],
                                            .scale = dpf_filled(b, dpf_width_of(b, x), 0.25),
                                            .sum_by = DPF_TO_CENTER});
}

static dpf_message_half some_half(dpf_builder *b, int seed, const dpf_message_terms *terms,
                                  int outputs, double size) {
  return (dpf_message_half){outputs,
                            some_weights(b, seed, terms->x, outputs),
                            some_weights(b, seed + 1, terms->near, outputs),
                            some_weights(b, seed + 2, terms->far, outputs),
                            some_weights(b, seed + 3, terms->center, outputs),
                            some_numbers(b, seed + 4, outputs, 0.5),
                            some_numbers(b, seed + 5, outputs, size)};
}

static dpf_messages some_messages(dpf_builder *b, int seed, dpf_message_terms terms, bool updates,
                                  int summed) {
  const int width = dpf_width_of(b, terms.x);
  terms.activation = activation_of(DPF_SILUT);
  if (updates) terms.update = some_half(b, seed, &terms, width, 0.5);
  if (updates) terms.shift = some_numbers(b, seed + 6, width, 0.1);
  terms.sum = some_half(b, seed + 7, &terms, summed, 0.3);
  return dpf_pass_messages(b, &terms);
}

dpf_array rounds_of_messages(dpf_builder *b, const void *recipe) {
  const program_recipe *sizes = recipe;
  const int near_edges = DPF_EDGES + 1;
  const dpf_geometry_arrays all = dpf_geometry(b, 0), near = dpf_geometry(b, 1);
  const dpf_array u = near.of[DPF_DIRECTION], v = near.of[DPF_SWITCH];
  const dpf_array cosines = dpf_pair_dots(b, u);
  const dpf_array angle_weights = dpf_pair_dots(b, v);
  dpf_array n = some_type_vectors(b, 1, DPF_OWNED, sizes->width);
  dpf_array e = some_layer(b, 2, all.of[DPF_ENV_RADIAL], sizes->edge_width, DPF_SILU);
  dpf_array a = some_layer(b, 4, cosines, sizes->angle_width, DPF_LINEAR);
  while (b->layer++ < sizes->layers) {
    const bool updates = b->layer < sizes->layers;
    const dpf_array near_e =
        dpf_product(b, (dpf_product_terms){.rows = near_edges, .x = {e, DPF_TO_WIDEST}});
    const dpf_messages of_angles = some_messages(
        b, 10,
        (dpf_message_terms){
            .x = a, .near = near_e, .far = near_e, .center = n, .weight = angle_weights},
        updates, sizes->edge_width);
    const dpf_messages of_edges =
        some_messages(b, 30,
                      (dpf_message_terms){.x = e,
                                          .near = n,
                                          .far = dpf_exchange_features(b, n),
                                          .weight = all.of[DPF_SWITCH],
                                          .residual = n},
                      updates, sizes->width);
    n = of_edges.sum;
    if (!updates) break;
    a = of_angles.updated;
    e = dpf_product(b, (dpf_product_terms){.rows = near_edges,
                                           .x = dpf_as_is(of_angles.sum),
                                           .sum_by = DPF_TO_WIDEST,
                                           .residual = of_edges.updated});
  }
  return n;
}

static dpf_array entries_of(dpf_builder *b, const void *recipe) {
  dpf_array entries = ((const program_recipe *)recipe)->forward(b, recipe);
  return some_layer(b, 90, entries, FITTING_WIDTH, DPF_LINEAR);
}

static void add_fittings(dpf_model *model) {
  const int inputs = FITTING_WIDTH + model->fparam_count + model->aparam_count;
  const int width = FITTING_WIDTH;
  const dpf_layer shared[] = {
      {inputs, width, numbers(1, inputs * width, 0.3), NULL, NULL, activation_of(DPF_TANH), false},
      {width, width, numbers(2, width * width, 0.3), numbers(3, width, 0.3), numbers(4, width, 0.5),
       activation_of(DPF_GELU), true},
      {width, 1, NULL, NULL, NULL, activation_of(DPF_LINEAR), false}};
  model->fittings = zeros(PROGRAM_TYPES, sizeof *model->fittings);
  for (int t = 0; t < PROGRAM_TYPES; t++) {
    dpf_layer *layers = copy_of(shared, COUNT_OF(shared), sizeof *shared);
    layers[0].bias = numbers(10 + t, width, 0.3);
    layers[2].weights = numbers(20 + t, width, 0.5);
    layers[2].bias = numbers(30 + t, 1, 100);
    model->fittings[t] = (dpf_net){COUNT_OF(shared), layers};
  }
}

static dpf_edge_set edge_set(int index, int sel) {
  static const double radii[] = {4.5, 3.4, 2.6};
  const double radius = radii[index], start = index == 1 ? 0.85 * radius : 0.5 * radius;
  dpf_edge_set set = {.kind = "edges",
                      .cutoff = {radius, start, radius - start, index == 2 ? 0.1 : 0},
                      .exp_switch = index == 1,
                      .sel = sel ? sel : 200,
                      .sel_by_type = zeros(PROGRAM_TYPES, sizeof(int)),
                      .avg = index == 1 ? NULL : numbers(40 + index, 4 * PROGRAM_TYPES, 0.02),
                      .std = numbers(50 + index, 4 * PROGRAM_TYPES, 0.05)};
  for (int i = 0; i < 4 * PROGRAM_TYPES; i++) set.std[i] += 0.2;
  for (int t = 0; t < PROGRAM_TYPES; t++) set.sel_by_type[t] = set.sel;
  return set;
}

dpf_model *program_model(program_recipe recipe) {
  dpf_message_passing *descriptor = zeros(1, sizeof *descriptor);
  *descriptor = (dpf_message_passing){.kind = "test program",
                                      .edge_set_count = DPF_MAX_EDGE_SETS,
                                      .takes_charge_spin = recipe.takes_parameters,
                                      .forward = entries_of,
                                      .weights = copy_of(&recipe, 1, sizeof recipe)};
  for (int s = 0; s < DPF_MAX_EDGE_SETS; s++) descriptor->edge_sets[s] = edge_set(s, recipe.sel[s]);
  if (recipe.excludes) {
    descriptor->excluded = zeros((size_t)PROGRAM_TYPES * PROGRAM_TYPES, sizeof(bool));
    descriptor->excluded[1] = descriptor->excluded[PROGRAM_TYPES] = true;
  }
  dpf_model *model = zeros(1, sizeof *model);
  *model = (dpf_model){.name = text("a test program"),
                       .type_count = PROGRAM_TYPES,
                       .message_passing = descriptor,
                       .fparam_count = recipe.takes_parameters ? FPARAM_COUNT : 0,
                       .aparam_count = recipe.takes_parameters ? APARAM_COUNT : 0};
  add_fittings(model);
  dpf_model_complete(model);
  return model;
}

sample program_atoms(const dpf_model *model) {
  const program_recipe *recipe = model->message_passing->weights;
  const int side = recipe->atoms_per_side ? recipe->atoms_per_side : 3;
  sample cell = new_sample(side * side * side);
  for (int c = 0; c < 3; c++) cell.cell[c][c] = side * SPACING;
  for (int i = 0; i < cell.count; i++) {
    const int place[] = {i % side, i / side % side, i / side / side};
    for (int c = 0; c < 3; c++) cell.x[i][c] = (place[c] + random_between(0.3, 0.7)) * SPACING;
    cell.types[i] = i < PROGRAM_TYPES ? i : (int)random_between(0, PROGRAM_TYPES);
  }
  cell.fparam = numbers(60, FPARAM_COUNT, 1);
  cell.aparam = numbers(61, cell.count * APARAM_COUNT, 1);
  cell.aparam_count = APARAM_COUNT;
  return with_ghosts(&cell, reach_of(model));
}

dpf_frame program_frame(const sample *atoms) {
  static const double charge_spin[] = {-2, 3};
  dpf_frame frame = frame_of(atoms, NULL);
  frame.charge_spin = charge_spin;
  return frame;
}

outcome program_outcome(dpf_engine *engine, const sample *atoms) {
  const dpf_frame frame = program_frame(atoms);
  return evaluate_model(engine, 0, &frame);
}

dpf_engine *recomputing_engine(const dpf_model *model) {
  dpf_engine_options options = tested_options();
  options.storing_limit = 1;
  return engine_with(&model, 1, options);
}
