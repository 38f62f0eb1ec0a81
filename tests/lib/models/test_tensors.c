/* Dipole and polarizability models with random weights. The reference back end is tested by
 * symmetry and finite differences, and the others against it. */
#include "model/net.h"
#include "support/random_parts.h"

typedef struct {
  const char *name;
  dpf_tensor_form form;
  model_recipe recipe;
} tensor_case;

static const tensor_case cases[] = {
    {"dipole", DPF_DIPOLE, {.type_count = 3}},
    {"dipole_of_many_centers", DPF_DIPOLE, {.centers = 400, .parts = {{.width = 40}}}},
    {"dipole_of_a_hybrid_with_parameters",
     DPF_DIPOLE,
     {.part_count = 2, .parts = {{.rcut = 3.5, .width = 7}}, .fparam_count = 2, .aparam_count = 1}},
    {"diagonal_polar_with_attention",
     DPF_DIAGONAL_POLAR,
     {.parts = {{.shared_slots = 70,
                 .smoothing = DPF_BY_SWITCH,
                 .type_inputs = 2,
                 .attention =
                     {.layer_count = 1, .hidden = 10, .normalise = true, .softmax_slots = 70}}}}},
    {"full_polar", DPF_FULL_POLAR, {.activation = DPF_GELU, .parts = {{.width = 9}}}},
};

/* Type 1 is not selected. Shifts are isotropic, and so are the statistics, as rotation needs.
 */
static random_case make_tensor_case(const tensor_case *given) {
  model_recipe recipe = given->recipe;
  for (int p = 0; p < COUNT_OF(recipe.parts); p++) recipe.parts[p].zero_avg = true;
  const random_case made = make_random_case(recipe);
  dpf_model *model = made.model;
  const int size = dpf_tensor_size(given->form), types = model->type_count;
  model->tensor = (dpf_tensor_fitting){given->form, zeros(types, sizeof(bool)),
                                       zeros((size_t)types * size, sizeof(double))};
  int rows = 0;
  for (const dpf_descriptor *part = model->parts; part < model->parts + model->part_count; part++) {
    rows += part->width;
    for (dpf_type_pair *pair = part->pairs; pair < part->pairs + types * (types + 1); pair++)
      pair->std[3] = pair->std[2] = pair->std[1];
  }
  const int columns = given->form == DPF_FULL_POLAR ? rows : 1;
  for (int type = 0; type < types; type++) {
    model->tensor.selected[type] = type != 1;
    for (int i = 0; size > 3 && i < size; i += 4)
      model->tensor.shifts[type * size + i] = 0.5 + type;
    dpf_layer *last = dpf_last_layer(&model->fittings[type]);
    *last = random_layer(last->inputs, rows * columns, 10, DPF_LINEAR);
    for (int n = 0; columns > 1 && n < last->outputs; n++) {
      const int mirrored = n % rows * rows + n / rows;
      last->bias[n] = last->bias[mirrored];
      for (double *row = last->weights; row < last->weights + last->inputs * last->outputs;
           row += last->outputs)
        row[n] = row[mirrored];
    }
  }
  return made;
}

static size_t value_count(const random_case *given) {
  return (size_t)given->atoms.owned_count * dpf_tensor_size(given->model->tensor.form);
}

static outcome run(dpf_engine *engine, const random_case *given, const double *weights) {
  dpf_frame frame = frame_of(&given->atoms, NULL);
  frame.tensor_weights = weights;
  outcome got = new_outcome(given->atoms.owned_count, given->atoms.count);
  got.result.atom_tensors = random_values(value_count(given), 5, 6);
  dpf_error error;
  if (!succeeded(dpf_evaluate(engine, 0, &frame, &got.result, &error), &error))
    got.result.energy = NAN;
  return got;
}

static bool are_close(const double *expected, const double *got, size_t count) {
  double largest = 0;
  for (size_t i = 0; i < count; i++) {
    if (!(fabs(expected[i] - got[i]) <= 1e-8 * fmax(fabs(expected[i]), 1))) return false;
    largest = fmax(largest, fabs(expected[i]));
  }
  return largest > 1e-3;
}

static random_case with_own_positions(random_case given) {
  given.atoms.x = copy_of(given.atoms.x, given.atoms.count, sizeof(vector));
  return given;
}

/* A third of a turn about (1, 1, 1) only exchanges the axes. */
TEST it_turns_with_the_atoms(const tensor_case *form) {
  const random_case given = make_tensor_case(form), turned = with_own_positions(given);
  for (int i = 0; i < 3 * given.atoms.count; i++)
    turned.atoms.x[i / 3][(i + 1) % 3] = given.atoms.x[i / 3][i % 3];
  dpf_engine *engine = reference_engine(given.model);
  const double *before = run(engine, &given, NULL).result.atom_tensors;
  double *expected = zeros(value_count(&given), sizeof *expected);
  for (size_t i = 0; i < value_count(&given); i++) {
    const size_t row = form->form == DPF_DIPOLE ? i / 3 : i / 9 * 3 + (i / 3 + 1) % 3;
    expected[3 * row + (i + 1) % 3] = before[i];
  }
  ASSERT(are_close(expected, run(engine, &turned, NULL).result.atom_tensors, value_count(&given)));
  PASS();
}

TEST forces_are_the_slope_of_the_weighted_tensors(const tensor_case *form) {
  static const double offsets[] = {-2, -1, 1, 2}, factors[] = {1, -8, 8, -1}, step = 1e-5;
  const random_case given = make_tensor_case(form), moved = with_own_positions(given);
  const double *weights = random_values(value_count(&given), -1, 1);
  const double *velocities = random_values(3 * given.atoms.count, -1, 1);
  dpf_engine *engine = reference_engine(given.model);
  const double *forces = run(engine, &given, weights).result.forces;
  double power = 0, slope = 0;
  for (int i = 0; i < 3 * given.atoms.count; i++) power += forces[i] * velocities[i];
  for (int s = 0; s < COUNT_OF(offsets); s++) {
    for (int i = 0; i < 3 * given.atoms.count; i++)
      moved.atoms.x[i / 3][i % 3] = given.atoms.x[i / 3][i % 3] + offsets[s] * step * velocities[i];
    const double *tensors = run(engine, &moved, NULL).result.atom_tensors;
    for (size_t i = 0; i < value_count(&given); i++)
      slope += factors[s] / (12 * step) * weights[i] * tensors[i];
  }
  ASSERT(fabs(power) > 0.01 && is_near(-slope, power, 1e-6));
  PASS();
}

TEST it_equals_the_reference(const tensor_case *form) {
  const random_case given = make_tensor_case(form);
  const double *weights = random_values(value_count(&given), -1, 1);
  dpf_engine *engine = tested_engine(given.model);
  ASSERT_EQ(DPF_PRECISION_DOUBLE, dpf_engine_describe(engine, 0).precision);
  for (int call = 0; call < 3; call++) {
    const double *own = call == 1 ? weights : NULL;
    const outcome expected = run(reference_engine(given.model), &given, own),
                  got = run(engine, &given, own);
    ASSERT(are_close(expected.result.atom_tensors, got.result.atom_tensors, value_count(&given)));
    ASSERT(agree_within(&expected, &got, (tolerance){1e-8, 1e-8, 1e-9}, false));
  }
  PASS();
}

TEST energies_and_tensors_are_not_taken_for_each_other(void) {
  const random_case dipole = make_tensor_case(cases), energy = make_random_case(cases->recipe);
  dpf_frame frame = frame_of(&dipole.atoms, NULL);
  dpf_result result = new_outcome(dipole.atoms.owned_count, dipole.atoms.count).result;
  dpf_error error;
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "gives dipoles, not energies",
                     dpf_evaluate(tested_engine(dipole.model), 0, &frame, &result, &error),
                     &error));
  double *weights = zeros(value_count(&dipole), sizeof *weights);
  frame.tensor_weights = weights;
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "has no tensors",
                     dpf_evaluate(tested_engine(energy.model), 0, &frame, &result, &error),
                     &error));
  weights[4] = NAN;
  ASSERT(failed_with(DPF_ERROR_NUMERIC, "tensor_weights",
                     dpf_evaluate(tested_engine(dipole.model), 0, &frame, &result, &error),
                     &error));
  PASS();
}

SUITE(tests) {
  for (const tensor_case *form = cases; form < cases + COUNT_OF(cases); form++) {
    printf("\n%s ", form->name);
    if (tested_device != DPF_DEVICE_REFERENCE) {
      RUN_TEST1(it_equals_the_reference, form);
    } else if (!form->recipe.centers) {
      RUN_TEST1(it_turns_with_the_atoms, form);
      RUN_TEST1(forces_are_the_slope_of_the_weighted_tensors, form);
    }
  }
  RUN_TEST(energies_and_tensors_are_not_taken_for_each_other);
}
