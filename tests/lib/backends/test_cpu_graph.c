/* What only the CPU's op graph has: chunks of centers, folded rows, and shortcuts that depend on
 * the values. None of them may show in the bits. */
#include "support/random_program.h"

/* Every activation, at widths that are folded and that are not. Sums of SiLUT lie about its
 * threshold, so that only some blocks reach it. */
static dpf_array narrow_layers(dpf_builder *b, const void *recipe) {
  (void)recipe;
  static const int widths[] = {2, 4, 8, 1, 3, 16, 4, 17, 2};
  const dpf_geometry_arrays edges = dpf_geometry(b, 1);
  dpf_array sum = 0;
  for (int kind = DPF_LINEAR; kind <= DPF_SILUT; kind++) {
    dpf_array x = edges.of[DPF_ENV_MAT];
    for (int w = 0; w < COUNT_OF(widths); w++, b->layer++) x = some_layer(b, 1, x, widths[w], kind);
    const dpf_array own = switched_sum(b, x, &edges);
    sum = dpf_product(b, (dpf_product_terms){.rows = DPF_EDGES + 1,
                                             .x = dpf_as_is(x),
                                             .y = {dpf_exchange_features(b, own), DPF_TO_SOURCE},
                                             .weight = edges.of[DPF_SWITCH],
                                             .sum_by = DPF_TO_CENTER,
                                             .residual = sum});
  }
  return sum;
}

static dpf_array attention_heads(dpf_builder *b, const void *recipe) {
  const program_recipe *sizes = recipe;
  const dpf_geometry_arrays edges = dpf_geometry(b, 1);
  const dpf_array x = some_layer(b, 1, edges.of[DPF_ENV_MAT], sizes->edge_width, DPF_TANH);
  const dpf_array queries = some_layer(b, 3, x, sizes->width, DPF_LINEAR);
  return switched_sum(
      b, dpf_self_attention(b, x, queries, edges.of[DPF_ENV_VECTOR], edges.of[DPF_SWITCH], true),
      &edges);
}

static const program_recipe recipes[] = {
    {narrow_layers, .atoms_per_side = 4},
    {attention_heads, .width = 32, .edge_width = 1},
    {attention_heads, .width = 66, .edge_width = 2},
    {rounds_of_messages, .width = 48, .edge_width = 32, .angle_width = 16, .layers = 4}};

TEST is_right_with_any_threads_and_memory(int index) {
  const dpf_model *model = program_model(recipes[index]);
  const sample atoms = program_atoms(model);
  const outcome expected = reference_outcome(model, &atoms);
  dpf_engine_options options = tested_options();
  options.threads = 1;
  const outcome first = evaluate(engine_with(&model, 1, options), &atoms, NULL);
  ASSERT(agree(&expected, &first));
  for (options.threads = 1; options.threads <= 7; options.threads += 3) {
    options.storing_limit = options.threads % 2;
    const outcome again = evaluate(engine_with(&model, 1, options), &atoms, NULL);
    ASSERT(same_bits(&first, &again));
  }
  PASS();
}

SUITE(tests) {
  for (int r = 0; r < COUNT_OF(recipes); r++) RUN_TEST1(is_right_with_any_threads_and_memory, r);
}
