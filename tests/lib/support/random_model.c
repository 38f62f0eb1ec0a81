#include "support/random_model.h"

#include "reference/center.h"
#include "support/random_parts.h"

static void default_to(int *value, int otherwise) { *value = *value ? *value : otherwise; }

static void fill_defaults(model_recipe *recipe) {
  default_to(&recipe->fitting_width, 21);
  default_to(&recipe->type_count, 2);
  default_to(&recipe->part_count, 1);
  default_to(&recipe->centers, 40);
  default_to(&recipe->neighbors, 40);
  if (recipe->activation == DPF_LINEAR && !recipe->linear) recipe->activation = DPF_TANH;
  for (part_recipe *part = recipe->parts; part < recipe->parts + recipe->part_count; part++) {
    default_to(&part->width, 12);
    default_to(&part->axis, 3);
    default_to(&part->sel, 3 * recipe->neighbors / (2 * recipe->type_count) + 8);
    if (part->rcut == 0) part->rcut = RANDOM_RCUT;
    if (part->activation == DPF_LINEAR && !part->linear) part->activation = DPF_TANH;
  }
}

static double distance_between(const vector a, const vector b) {
  return hypot(hypot(a[0] - b[0], a[1] - b[1]), a[2] - b[2]);
}

static void place_in_shell(const sample *atoms, int atom, double inner, double outer) {
  for (bool fits = false; !fits;) {
    for (int c = 0; c < 3; c++) atoms->x[atom][c] = random_between(-outer, outer);
    const double r = distance_between(atoms->x[atom], (vector){0});
    fits = r >= inner && r <= outer;
    for (int other = 0; fits && other < atom; other++)
      fits = distance_between(atoms->x[atom], atoms->x[other]) > 0.95;
  }
}

static sample random_atoms(const model_recipe *recipe) {
  const double per_cubed_radius = recipe->neighbors / pow(RANDOM_RCUT, 3);
  const double inner = cbrt(recipe->centers / per_cubed_radius), outer = inner + RANDOM_RCUT;
  sample atoms = new_sample(FIRST_CROWDED_ATOM + (int)(per_cubed_radius * pow(outer, 3)));
  atoms.owned_count = FIRST_CROWDED_ATOM + recipe->centers;
  atoms.x[LONE_ATOM][0] = 50;
  atoms.x[DIMER_ATOM][1] = 50;
  bring_close(&atoms, DIMER_ATOM + 1, 1.5);
  for (int i = 0; i < atoms.count; i++) {
    const bool owned = i < atoms.owned_count;
    if (i >= FIRST_CROWDED_ATOM)
      place_in_shell(&atoms, i, owned ? 0 : inner, owned ? inner : outer);
    do atoms.types[i] = (int)random_between(0, recipe->type_count);
    while (atoms.types[i] < 32 && recipe->unused_types >> atoms.types[i] & 1);
  }
  atoms.fparam = random_values(recipe->fparam_count, -1, 1);
  atoms.aparam_count = recipe->aparam_count;
  atoms.aparam = random_values((size_t)atoms.count * atoms.aparam_count, -1, 1);
  return atoms;
}

static void multiply_weights(const dpf_layer *layer, int first_input, int count, double factor) {
  double *weights = layer->weights + (size_t)first_input * layer->outputs;
  for (int w = 0; w < count * layer->outputs; w++) weights[w] *= factor;
}

static dpf_net random_fitting(const dpf_model *model, const model_recipe *recipe) {
  const dpf_activation_kind activation = recipe->activation;
  const int inputs =
      dpf_first_entry(model, model->part_count) + model->fparam_count + model->aparam_count;
  const dpf_net net = {4, zeros(4, sizeof(dpf_layer))};
  const int width = recipe->fitting_width;
  net.layers[0] = random_layer(inputs, width, 1, activation);
  net.layers[1] = random_layer(width, width, 1, activation);
  net.layers[1].residual = true;
  net.layers[1].idt = random_values(width, 0.2, 0.6);
  net.layers[2] = random_layer(width, 13, 1, activation);
  net.layers[3] = random_layer(13, 1, 1, DPF_LINEAR);
  for (int n = 0; recipe->dormant && n < 16; n++) {
    net.layers[0].bias[n] -= 14;
    multiply_weights(&net.layers[1], n, 1, 1000);
  }
  return net;
}

static void release_pool(void *pool) { dpf_pool_free(pool); }

/* The fitting net's inputs for one atom, as if no part had a limit on its neighbors. */
static const double *inputs_of(const dpf_model *model, const sample *atoms, int atom) {
  dpf_center center = {.model = model, .type = atoms->types[atom]};
  for (int p = 0; p < model->part_count; p++) {
    dpf_descriptor_work *part = &center.parts[p];
    part->neighbors = zeros(atoms->count, sizeof *part->neighbors);
    for (int j = 0; j < atoms->count; j++) {
      if (j == atom ||
          distance_between(atoms->x[atom], atoms->x[j]) > model->parts[p].cutoff.radius)
        continue;
      dpf_neighbor *next = &part->neighbors[part->count++];
      *next = (dpf_neighbor){.type = atoms->types[j], .copies = 1};
      for (int c = 0; c < 3; c++) next->d[c] = atoms->x[j][c] - atoms->x[atom][c];
    }
  }
  if (!dpf_evaluate_center(&center, own(zeros(1, sizeof(dpf_pool)), release_pool)))
    give_up("out of memory");
  return center.inputs;
}

/* Gives each part a like share of the first layer's sums, and keeps those near 1. */
static void balance_parts(const dpf_model *model, const sample *atoms) {
  enum { PROBES = 4 };
  const double *inputs[PROBES];
  for (int i = 0; i < PROBES; i++) inputs[i] = inputs_of(model, atoms, FIRST_CROWDED_ATOM + i);
  for (int p = 0; p < model->part_count; p++) {
    const int first = dpf_first_entry(model, p), count = dpf_entry_count(&model->parts[p]);
    double sum = 0;
    for (int i = 0; i < PROBES; i++)
      for (int e = first; e < first + count; e++) sum += inputs[i][e] * inputs[i][e];
    for (int type = 0; type < model->type_count; type++) {
      const dpf_layer *layer = model->fittings[type].layers;
      multiply_weights(layer, first, count,
                       0.7 * sqrt(PROBES * layer->inputs / (sum * model->part_count)));
    }
  }
}

static void scale_forces(const dpf_model *model, const sample *atoms) {
  const double *forces = reference_outcome(model, atoms).result.forces;
  double sum = 0;
  for (int v = 0; v < 3 * atoms->count; v++) sum += forces[v] * forces[v];
  for (const dpf_net *net = model->fittings; net < model->fittings + model->type_count; net++) {
    const dpf_layer *last = &net->layers[net->layer_count - 1];
    multiply_weights(last, 0, last->inputs, sqrt(atoms->owned_count / sum));
  }
}

random_case make_random_case(model_recipe recipe) {
  fill_defaults(&recipe);
  const sample atoms = random_atoms(&recipe);
  dpf_model *model = zeros(1, sizeof *model);
  *model = (dpf_model){.name = text("random model"),
                       .type_count = recipe.type_count,
                       .part_count = recipe.part_count,
                       .fparam_count = recipe.fparam_count,
                       .aparam_count = recipe.aparam_count,
                       .fittings = zeros(recipe.type_count, sizeof(dpf_net))};
  for (int p = 0; p < model->part_count; p++)
    model->parts[p] = random_part(&recipe.parts[p], recipe.type_count, recipe.neighbors);
  for (int type = 0; type < model->type_count; type++)
    model->fittings[type] = random_fitting(model, &recipe);
  dpf_model_complete(model);
  balance_parts(model, &atoms);
  scale_forces(model, &atoms);
  if (recipe.short_range) {
    model->short_range = recipe.table;
    fill_short_range(&model->short_range, model->type_count);
  }
  return (random_case){model, atoms};
}
