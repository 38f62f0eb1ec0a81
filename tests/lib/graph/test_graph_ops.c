/* Each op in a small program of its own: its way back against finite differences of the reference's
 * energy, and the tested back end against the reference. */
#include "../../shortening.h"
#include "graph/harmonics.h"
#include "graph/models/dpa2.h"
#include "support/random_program.h"

static const program_recipe *sizes_in(const void *recipe) { return recipe; }

/* Edge rows that depend on direction and distance. */
static dpf_array some_edges(dpf_builder *b, const dpf_geometry_arrays *geometry, int width) {
  return some_layer(b, 1, geometry->of[DPF_ENV_MAT], width, DPF_TANH);
}

static dpf_array some_sources(dpf_builder *b, const dpf_geometry_arrays *geometry, int width) {
  return dpf_exchange_features(b, switched_sum(b, some_edges(b, geometry, width), geometry));
}

static dpf_array geometry(dpf_builder *b, const void *recipe) {
  const int width = sizes_in(recipe)->width;
  dpf_array sum = 0;
  for (int set = 0; set < DPF_MAX_EDGE_SETS; set++) {
    const dpf_geometry_arrays edges = dpf_geometry(b, set);
    for (int o = 0; o < DPF_GEOMETRY_OUTPUTS; o++)
      sum = dpf_product(
          b, (dpf_product_terms){.rows = DPF_EDGES + set,
                                 .x = dpf_as_is(some_layer(b, 2 * o, edges.of[o], width, DPF_TANH)),
                                 .weight = edges.of[DPF_SWITCH],
                                 .scale = dpf_filled(b, width, 0.05),
                                 .sum_by = DPF_TO_CENTER,
                                 .residual = sum});
  }
  return sum;
}

static dpf_array lookups(dpf_builder *b, const void *recipe) {
  const int width = sizes_in(recipe)->width, angles = DPF_ANGLES + 2;
  const dpf_geometry_arrays edges = dpf_geometry(b, 2);
  const dpf_array charge = dpf_lookup(b, dpf_source_rows(b), DPF_BY_CHARGE, width,
                                      some_numbers(b, 3, DPF_CHARGE_COUNT * width, 1));
  const dpf_array spin =
      dpf_lookup(b, DPF_OWNED, DPF_BY_SPIN, width, some_numbers(b, 4, DPF_SPIN_COUNT * width, 1));
  const dpf_array by_edge = dpf_product(
      b, (dpf_product_terms){.rows = angles,
                             .x = dpf_as_is(some_type_vectors(b, 5, angles, width)),
                             .y = {some_edges(b, &edges, width), DPF_TO_SECOND},
                             .sum_by = DPF_TO_FIRST,
                             .residual = some_type_vectors(b, 6, DPF_EDGES + 2, width)});
  const dpf_array mixed =
      dpf_linear(b, (dpf_linear_terms){.x = by_edge,
                                       .weights = some_numbers(b, 7, width * width, 0.3),
                                       .outputs = width,
                                       .near = {spin, DPF_TO_CENTER},
                                       .far = {charge, DPF_TO_SOURCE}});
  return switched_sum(b, mixed, &edges);
}

static dpf_array linear_layers(dpf_builder *b, const void *recipe) {
  const int width = sizes_in(recipe)->width;
  const dpf_geometry_arrays edges = dpf_geometry(b, 0);
  const dpf_array nodes = switched_sum(b, some_edges(b, &edges, width), &edges);
  dpf_array x = some_layer(b, 3, edges.of[DPF_ENV_RADIAL], width, DPF_SOFTPLUS);
  const dpf_activation_kind kinds[] = {DPF_LINEAR, DPF_SIGMOID, DPF_GELU, DPF_SILU};
  for (int k = 0; k < COUNT_OF(kinds); k++)
    x = dpf_linear(
        b, (dpf_linear_terms){.x = x,
                              .weights = some_numbers(b, 5 + k, width * width, 1 / sqrt(width)),
                              .outputs = width,
                              .near = {nodes, DPF_TO_CENTER},
                              .far = {dpf_exchange_features(b, nodes), DPF_TO_SOURCE},
                              .activation.kind = kinds[k],
                              .scale = some_numbers(b, 10 + k, width, 0.5),
                              .shift = some_numbers(b, 15 + k, width, 0.5),
                              .residual = k % 2 ? x : 0});
  const dpf_layer doubling = {
      .inputs = width,
      .outputs = 2 * width,
      .weights = (double *)some_numbers(b, 20, 2 * width * width, 1 / sqrt(width)),
      .activation.kind = DPF_TANH,
      .residual = true};
  const dpf_array sum =
      switched_sum(b, dpf_net_layer(b, x, &doubling, dpf_as_is(0), dpf_as_is(0)), &edges);
  return dpf_linear(b,
                    (dpf_linear_terms){
                        .near = dpf_as_is(sum), .outputs = 2 * width, .activation.kind = DPF_TANH});
}

static dpf_array products_and_dots(dpf_builder *b, const void *recipe) {
  const int width = sizes_in(recipe)->width, rows = DPF_EDGES + 1, angles = DPF_ANGLES + 1;
  const dpf_geometry_arrays all = dpf_geometry(b, 0), near = dpf_geometry(b, 1);
  const dpf_array own = some_edges(b, &near, width);
  const dpf_array dots = dpf_pair_dots(b, own);
  const dpf_array spread =
      dpf_product(b, (dpf_product_terms){.rows = angles,
                                         .weight = dots,
                                         .scale = some_numbers(b, 3, width, 0.1 / width),
                                         .width = width,
                                         .sum_by = DPF_TO_SECOND});
  const dpf_array mixed =
      dpf_product(b, (dpf_product_terms){.rows = rows,
                                         .x = {some_edges(b, &all, width), DPF_TO_WIDEST},
                                         .y = {some_sources(b, &all, width), DPF_TO_SOURCE},
                                         .residual = spread});
  return switched_sum(b, mixed, &near);
}

static dpf_array symmetrizing(dpf_builder *b, const void *recipe) {
  const int width = sizes_in(recipe)->width;
  const dpf_geometry_arrays edges = dpf_geometry(b, 0);
  const dpf_array own = some_edges(b, &edges, width + 4);
  const dpf_array both =
      dpf_symmetrize(b, edges.of[DPF_SWITCHED_VECTOR], own, some_sources(b, &edges, width), 3, 0.2);
  const dpf_array with_radial = dpf_symmetrize(b, edges.of[DPF_ENV_MAT], own, 0, 6, 0.05);
  return dpf_product(b,
                     (dpf_product_terms){.rows = DPF_OWNED,
                                         .x = dpf_as_is(some_layer(b, 3, both, 8, DPF_TANH)),
                                         .residual = some_layer(b, 5, with_radial, 8, DPF_TANH)});
}

static dpf_array attention(dpf_builder *b, const void *recipe) {
  const int width = sizes_in(recipe)->width;
  const dpf_geometry_arrays edges = dpf_geometry(b, sizes_in(recipe)->edge_width);
  dpf_array x = some_edges(b, &edges, width);
  for (int gated = 0; gated < 2; gated++) {
    const dpf_array queries = some_layer(b, 3, x, (3 + gated) * width, DPF_LINEAR);
    const dpf_array heads =
        dpf_self_attention(b, x, queries, edges.of[DPF_ENV_VECTOR], edges.of[DPF_SWITCH], gated);
    x = dpf_product(b, (dpf_product_terms){.rows = dpf_shape_of(b, x).rows,
                                           .x = dpf_as_is(some_layer(b, 5, heads, width, DPF_TANH)),
                                           .scale = dpf_filled(b, width, 0.2),
                                           .residual = x});
  }
  return switched_sum(b, x, &edges);
}

static dpf_array layer_norm(dpf_builder *b, const void *recipe) {
  const int width = sizes_in(recipe)->width;
  const dpf_geometry_arrays edges = dpf_geometry(b, 0);
  const dpf_array x = some_edges(b, &edges, width);
  dpf_norm_terms norm = {
      width, NULL, 1e-5, some_numbers(b, 3, width, 0.5), some_numbers(b, 4, width, 1), x};
  const dpf_array whole = dpf_layer_norm(b, x, norm);
  double *weights = dpf_filled(b, width, 1.0 / width);
  norm.centered = width / 2;
  norm.weights = weights;
  for (int c = norm.centered; c < width; c++) weights[c] *= 1 + c % 3;
  return switched_sum(b, dpf_layer_norm(b, whole, norm), &edges);
}

/* Each form, with gathered factors, sums, and a layer on each block. */
static dpf_array bilinear_forms(dpf_builder *b, const void *recipe) {
  enum { BLOCKS = 3 };
  const int channels = sizes_in(recipe)->width, width = BLOCKS * channels;
  const dpf_geometry_arrays edges = dpf_geometry(b, 0);
  const dpf_array own = some_edges(b, &edges, width), nodes = switched_sum(b, own, &edges);
  dpf_bilinear_terms product = {DPF_CONTRACTING,
                                {nodes, DPF_TO_CENTER},
                                {dpf_exchange_features(b, nodes), DPF_TO_SOURCE},
                                channels,
                                .outputs = BLOCKS};
  const double *factors = some_numbers(b, 3, 5, 1 / sqrt(channels));
  for (int t = 0; t < 5; t++)
    dpf_add_term(b, &product.terms, (dpf_term){t % 2 * 2, t % BLOCKS, t / 2, factors[t]});
  product.y = dpf_as_is(some_layer(b, 4, dpf_bilinear(b, product), BLOCKS, DPF_TANH));
  product.form = DPF_SCALING;
  product.residual = own;
  product.y = dpf_as_is(dpf_linear(
      b, (dpf_linear_terms){.x = dpf_bilinear(b, product),
                            .weights = some_numbers(b, 6, channels * channels, 1 / sqrt(channels)),
                            .outputs = channels,
                            .pieces = BLOCKS,
                            .activation.kind = DPF_TANH}));
  product.form = DPF_BY_CHANNEL;
  product.x = dpf_as_is(own);
  product.residual = 0;
  product.sums_by_center = true;
  const dpf_array sum = some_layer(b, 7, dpf_bilinear(b, product), width, DPF_TANH);
  return dpf_place(b, dpf_slice(b, sum, channels, 1, 2), channels, 0, BLOCKS, nodes);
}

static dpf_array functions(dpf_builder *b, const void *recipe) {
  static const double parameters[] = {2.4, 1.3, 0.2};
  const dpf_function_terms kinds[] = {{.kind = DPF_EXP},
                                      {DPF_INVERSE, .factor = 0.3},
                                      {DPF_INVERSE_ROOT, .factor = 0.3},
                                      {DPF_ENVELOPE, 5, .factor = 4},
                                      {.kind = DPF_SCREENED_COULOMB},
                                      {DPF_BESSEL, 3, 0, parameters},
                                      {DPF_GAUSSIAN, 3, -0.7, parameters},
                                      {DPF_CLAMP, 1, 3.5, parameters},
                                      {DPF_LOG_SWITCH, 1, 3.5, parameters + 2}};
  const dpf_geometry_arrays edges = dpf_geometry(b, 0);
  dpf_array sum = 0;
  for (int k = 0; k < COUNT_OF(kinds); k++) {
    const dpf_array y = dpf_apply(b, edges.of[DPF_DISTANCE], kinds[k]);
    const dpf_array layer = some_layer(b, 2 * k, y, sizes_in(recipe)->width, DPF_TANH);
    sum = dpf_product(b, (dpf_product_terms){DPF_EDGES, dpf_as_is(layer), .residual = sum});
  }
  return switched_sum(b, sum, &edges);
}

static dpf_array softmax(dpf_builder *b, const void *recipe) {
  const int width = sizes_in(recipe)->width;
  const dpf_geometry_arrays edges = dpf_geometry(b, 0);
  const dpf_array shares = dpf_softmax(
      b, some_layer(b, 3, edges.of[DPF_ENV_MAT], width, DPF_LINEAR),
      some_layer(b, 5, edges.of[DPF_DISTANCE], width, DPF_SIGMOID), dpf_filled(b, width, 0.7));
  return switched_sum(b, some_layer(b, 7, shares, 8, DPF_TANH), &edges);
}

/* A center's features in its edges' frames, squared so that the frames' turn drops out. */
static dpf_array wigner_rows(dpf_builder *b, const void *recipe) {
  const int lmax = sizes_in(recipe)->width, count = dpf_coefficient_count(lmax);
  const dpf_geometry_arrays edges = dpf_geometry(b, 0);
  dpf_bilinear_terms turned = {
      .x = {switched_sum(b, some_edges(b, &edges, count), &edges), DPF_TO_CENTER},
      .y = dpf_as_is(dpf_wigner_rows(b, edges.of[DPF_DIRECTION], lmax)),
      .channels = 1,
      .outputs = DPF_WIGNER_ROWS};
  for (int n = 0; n < DPF_WIGNER_ROWS * count; n++)
    dpf_add_term(b, &turned.terms, (dpf_term){n % DPF_WIGNER_ROWS, n / DPF_WIGNER_ROWS, n, 0.5});
  dpf_bilinear_terms squares = {.channels = 1, .outputs = 2};
  squares.x = squares.y = dpf_as_is(dpf_bilinear(b, turned));
  for (int k = 0; k < DPF_WIGNER_ROWS; k++)
    dpf_add_term(b, &squares.terms, (dpf_term){k > 0, k, k, 1});
  return switched_sum(b, some_layer(b, 3, dpf_bilinear(b, squares), 8, DPF_TANH), &edges);
}

static dpf_net usual_net(dpf_builder *b, int seed, int inputs, int width) {
  dpf_layer *layers = dpf_take(b, 3, sizeof *layers);
  for (int l = 0; l < 3; l++, inputs = width, width *= 2)
    layers[l] = (dpf_layer){
        .inputs = inputs,
        .outputs = width,
        .weights = (double *)some_numbers(b, seed + 2 * l, inputs * width, 1 / sqrt(inputs)),
        .bias = (double *)some_numbers(b, seed + 2 * l + 1, width, 1),
        .activation.kind = DPF_TANH,
        .residual = l > 0};
  return (dpf_net){3, layers};
}

/* DPA-2 with no layers. */
static dpf_array embedding_nets(dpf_builder *b, const void *recipe) {
  const int width = sizes_in(recipe)->width, axis = 4, entries = 4 * width * axis + 8, outputs = 16;
  const dpf_dpa2 model = {
      .tebd_dim = 3,
      .type_vectors = (double *)some_numbers(b, 1, 3 * PROGRAM_TYPES, 1),
      .repinit = {.edge_set = 0, .net = usual_net(b, 10, 7, width), .divisor = 30},
      .repinit_axis = axis,
      .three_body = {.edge_set = 1, .net = usual_net(b, 20, 7, 2), .divisor = 20},
      .g1_transform = {.inputs = entries,
                       .outputs = outputs,
                       .weights = (double *)some_numbers(b, 2, entries * outputs, 0.1)},
      .g2_embedding = usual_net(b, 30, 1, 4).layers[0],
      .activation.kind = DPF_TANH};
  return dpf_dpa2_forward(b, &model);
}

static const struct {
  const char *name;
  program_recipe recipe;
} programs[] = {
    {"geometry", {.forward = geometry, .width = 5}},
    {"lookups", {.forward = lookups, .width = 8, .takes_parameters = true}},
    {"linear layers, odd", {.forward = linear_layers, .width = 7}},
    {"linear layers, wide", {.forward = linear_layers, .width = 84}},
    {"products and dots, odd", {.forward = products_and_dots, .width = 3}},
    {"products and dots, wide", {.forward = products_and_dots, .width = 144}},
    {"symmetrizing, odd", {.forward = symmetrizing, .width = 7}},
    {"symmetrizing, wide", {.forward = symmetrizing, .width = 140}},
    {"attention, odd", {.forward = attention, .width = 5, .edge_width = 2}},
    {"attention, usual", {.forward = attention, .width = 32, .edge_width = 1}},
    {"attention, many edges", {.forward = attention, .width = 32, .edge_width = 0}},
    {"attention, wide and full",
     {.forward = attention, .width = 40, .edge_width = 1, .sel = {0, 9, 9}}},
    {"attention, in tiles",
     {.forward = attention, .width = 32, .edge_width = 1, .sel = {0, 40, 40}}},
    {"attention, in full tiles",
     {.forward = attention, .width = 32, .edge_width = 0, .sel = {35, 9, 9}}},
    {"embedding nets, usual", {.forward = embedding_nets, .width = 25}},
    {"embedding nets, narrow", {.forward = embedding_nets, .width = 3}},
    {"layer norm, odd", {.forward = layer_norm, .width = 5}},
    {"layer norm, wide", {.forward = layer_norm, .width = 132}},
    {"bilinear forms, odd", {.forward = bilinear_forms, .width = 5}},
    {"bilinear forms, usual", {.forward = bilinear_forms, .width = 32}},
    {"bilinear forms, wide", {.forward = bilinear_forms, .width = 140}},
    {"functions", {.forward = functions, .width = 4}},
    {"softmax", {.forward = softmax, .width = 3}},
    {"Wigner rows", {.forward = wigner_rows, .width = 4}},
    {"messages, odd",
     {rounds_of_messages, .width = 10, .edge_width = 6, .angle_width = 5, .layers = 3}},
    {"messages, narrow",
     {rounds_of_messages, .width = 16, .edge_width = 48, .angle_width = 16, .layers = 3}},
    {"messages, usual",
     {rounds_of_messages, .width = 128, .edge_width = 64, .angle_width = 32, .layers = 4}},
    {"messages, cut and excluded",
     {rounds_of_messages, .width = 32, .edge_width = 16, .angle_width = 64, .layers = 3,
      .sel = {25, 9, 4}, .excludes = true}},
};

/* A central difference of fourth order, as every atom moves at its owner's velocity. */
static double energy_slope(dpf_engine *engine, const sample *atoms, vector *velocities) {
  static const double offsets[] = {-2, -1, 1, 2}, weights[] = {1, -8, 8, -1}, step = 1e-5;
  double slope = 0;
  for (int s = 0; s < COUNT_OF(offsets); s++) {
    sample moved = *atoms;
    moved.x = copy_of(atoms->x, atoms->count, sizeof(vector));
    for (int i = 0; i < 3 * atoms->count; i++)
      moved.x[i / 3][i % 3] += offsets[s] * step * velocities[atoms->owners[i / 3]][i % 3];
    slope += weights[s] / (12 * step) * program_outcome(engine, &moved).result.energy;
  }
  return slope;
}

TEST program_is_right(int index) {
  program_recipe recipe = programs[index].recipe;
  if (shortening() > 1 && recipe.forward == rounds_of_messages) recipe.atoms_per_side = 2;
  const dpf_model *model = program_model(recipe);
  const sample atoms = program_atoms(model);
  dpf_engine *reference = reference_engine(model);
  const outcome expected = program_outcome(reference, &atoms);
  if (tested_device != DPF_DEVICE_REFERENCE) {
    const outcome got = program_outcome(tested_engine(model), &atoms);
    ASSERT(agree(&expected, &got));
    PASS();
  }
  vector *velocities = zeros(atoms.owned_count, sizeof(vector));
  for (int i = 0; i < 3 * atoms.owned_count; i++) velocities[i / 3][i % 3] = random_between(-1, 1);
  double power = 0;
  for (int i = 0; i < 3 * atoms.count; i++)
    power += expected.result.forces[i] * velocities[atoms.owners[i / 3]][i % 3];
  ASSERT(fabs(power) > 0.01);
  ASSERT(is_near(-energy_slope(reference, &atoms, velocities), power, 1e-6));
  PASS();
}

/* Names by which compute-sanitizer can take the slowest families side by side. */
TEST attention_is_right(int index) { return program_is_right(index); }
TEST messages_are_right(int index) { return program_is_right(index); }
TEST blocks_are_right(int index) { return program_is_right(index); }

SUITE(tests) {
  for (int p = 0; p < COUNT_OF(programs); p++) {
    printf("\n%s ", programs[p].name);
    if (programs[p].recipe.forward == attention) RUN_TEST1(attention_is_right, p);
    else if (programs[p].recipe.forward == rounds_of_messages) RUN_TEST1(messages_are_right, p);
    else if (programs[p].recipe.forward == bilinear_forms) RUN_TEST1(blocks_are_right, p);
    else RUN_TEST1(program_is_right, p);
  }
}
