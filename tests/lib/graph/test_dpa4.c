/* DPA-4 at widths that the GPU fuses. The fixtures, which are narrower, hold the reference to
 * DeePMD-kit. */
#include "../../shortening.h"
#include "graph/planner.h"
#include "support/random_program.h"

enum { H100_SHARED_BYTES = 232448 };

/* `layers` are mixing layers. */
static const struct {
  const char *name;
  program_recipe recipe;
} shapes[] = {
    {"as Nano", {random_dpa4, 32, .layers = 3, .dpa4 = {1, 2, 1, 1, .ranks = 0}}},
    {"as Mini", {random_dpa4, 32, .layers = 3, .dpa4 = {2, 2, 1, 1, .ranks = 1}}},
    {"as Neo", {random_dpa4, 32, .layers = 3, .dpa4 = {3, 1, 2, 1, .ranks = 1, true}}},
    {"as Air",
     {random_dpa4, 64, .layers = 4, .dpa4 = {3, 1, 1, 1, .ranks = 1}, .atoms_per_side = 2}},
    {"as Plus",
     {random_dpa4, 64, .layers = 4, .dpa4 = {4, 1, 1, 1, .ranks = 2}, .atoms_per_side = 2}},
    {"of degree 5",
     {random_dpa4, 16, .layers = 4, .dpa4 = {5, 1, 2, 1, .ranks = 2}, .atoms_per_side = 2}},
    {"charged, with a bridge and exclusions",
     {random_dpa4, 48, .layers = 1, .dpa4 = {2, 2, 3, 1, .ranks = 1, true}, .excludes = true,
      .takes_parameters = true}},
    {"with heads", {random_dpa4, 16, .layers = 2, .dpa4 = {2, 1, 2, 2, .ranks = 1}}},
};
enum { MINI = 1, NEO };

TEST a_shape_is_right(int index) {
  program_recipe recipe = shapes[index].recipe;
  if (shortening() > 1) recipe.atoms_per_side = 2;
  const dpf_model *model = program_model(recipe);
  const sample atoms = program_atoms(model);
  const outcome expected = program_outcome(reference_engine(model), &atoms);
  const outcome got = program_outcome(tested_engine(model), &atoms),
                again = program_outcome(recomputing_engine(model), &atoms);
  double squares = 0;
  for (int i = 0; i < 3 * atoms.count; i++)
    squares += expected.result.forces[i] * expected.result.forces[i];
  ASSERT(sqrt(squares / atoms.owned_count / 3) > 0.01); /* far above the tolerance */
  ASSERT(agree(&expected, &got));
  ASSERT(same_bits(&got, &again));
  /* Float32 leaves its mark, unless an overflow has handed the call over to double. */
  if (tested_precision == DPF_PRECISION_MIXED)
    ASSERT(fabs(got.result.energy - expected.result.energy) > 1e-10);
  PASS();
}

/* The lattice's edges lie along the axes, and its last atom has none. */
TEST axes_and_a_lone_atom_are_right(void) {
  const dpf_model *model = program_model(shapes[NEO].recipe);
  sample cell = new_sample(9);
  for (int i = 0; i < cell.count; i++) {
    for (int c = 0; c < 3; c++) cell.x[i][c] = i < 8 ? (2 + 0.2 * c) * (i >> c & 1) : 10;
    cell.types[i] = i % PROGRAM_TYPES;
  }
  for (int c = 0; c < 3; c++) cell.cell[c][c] = 20;
  const sample atoms = with_ghosts(&cell, reach_of(model));
  const outcome expected = reference_outcome(model, &atoms),
                got = program_outcome(tested_engine(model), &atoms);
  ASSERT(agree(&expected, &got));
  PASS();
}

TEST chunks_of_atoms_equal_the_whole(void) {
  if (tested_device != DPF_DEVICE_GPU || shortening() > 1)
    SKIPm("only the GPU has chunks this large");
  program_recipe recipe = {random_dpa4, 16, .layers = 2, .dpa4 = {2, 2, 2, 1, .ranks = 1},
                           .takes_parameters = true};
  recipe.atoms_per_side = 21;
  const dpf_model *model = program_model(recipe);
  const sample atoms = program_atoms(model);
  const outcome whole = program_outcome(tested_engine(model), &atoms),
                got = program_outcome(recomputing_engine(model), &atoms);
  ASSERT(agree(&whole, &got));
  PASS();
}

static bool overlap(dpf_extent a, dpf_extent b) { return a.begin < b.end && b.begin < a.end; }

/* Whether a chunk's ops write over what a later chunk, or a later run, has yet to read. */
static bool chunks_collide(const dpf_layout *layout, int first, int end) {
  const dpf_op *ops = layout->sequence->ops;
  for (int n = 0; n < (end - first) * DPF_OP_SLOTS; n++)
    for (int m = 0; m < (end - first) * DPF_OP_SLOTS; m++) {
      const dpf_array own = ops[first + n / DPF_OP_SLOTS].out[n % DPF_OP_SLOTS];
      const dpf_op *other = &ops[first + m / DPF_OP_SLOTS];
      const dpf_array wholes[] = {other->in[m % DPF_OP_SLOTS].array, other->out[m % DPF_OP_SLOTS]};
      for (int w = 0; w < 2; w++)
        if (layout->in_chunk[own] && !layout->in_chunk[wholes[w]] &&
            overlap(layout->extents[own], layout->extents[wholes[w]]))
          return true;
    }
  return false;
}

TEST a_million_atoms_are_planned_fused_and_in_chunks(void) {
  enum { ATOMS = 1000000 };
  const dpf_model *model = program_model(shapes[MINI].recipe);
  const dpf_active_types types = {.active_count = PROGRAM_TYPES, .model_type_of = {0, 1, 2}};
  dpf_program program;
  dpf_layout layout = {0};
  dpf_error error;
  ASSERT(succeeded(
      dpf_program_build(model, &types, (dpf_program_options){.shared_bytes = H100_SHARED_BYTES},
                        &program, &error),
      &error));
  const int capacities[DPF_ROW_KINDS] = {ATOMS, ATOMS, 100 * ATOMS};
  ASSERT(succeeded(
      dpf_plan_layout(&program,
                      (dpf_layout_options){capacities, sizeof(float), .chunk_atoms = ATOMS / 64},
                      &layout, &error),
      &error));
  ASSERT(layout.bytes < (size_t)30000 * ATOMS);
  for (int first = 0; first < layout.sequence->op_count;
       first = dpf_end_of_run(layout.sequence, first))
    ASSERT_FALSE(chunks_collide(&layout, first, dpf_end_of_run(layout.sequence, first)));
  dpf_layout_free(&layout);
  dpf_program_free(&program);
  PASS();
}

SUITE(tests) {
  for (int s = 0; s < COUNT_OF(shapes); s++) {
    printf("\n%s ", shapes[s].name);
    RUN_TEST1(a_shape_is_right, s);
  }
  RUN_TEST(axes_and_a_lone_atom_are_right);
  RUN_TEST(chunks_of_atoms_equal_the_whole);
  RUN_TEST(a_million_atoms_are_planned_fused_and_in_chunks);
}
