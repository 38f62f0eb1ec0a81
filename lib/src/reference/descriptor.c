#include "reference/descriptor.h"

#include <string.h>

#include "model/embedding.h"

dpf_normaliser dpf_normaliser_of(const dpf_descriptor *part, const dpf_type_pair *pair) {
  dpf_normaliser normaliser = {.offset = {1}};
  for (int c = 0; part->form != DPF_RADIAL && c < 4; c++) {
    normaliser.scale[c] = 1 / pair->std[c];
    normaliser.offset[c] = -pair->avg[c] / pair->std[c];
  }
  return normaliser;
}

static void embed_and_gate(const dpf_embedder *embedder, double input, double weight, double *g,
                           double *scratch) {
  const double *plain = dpf_embed(embedder, input, scratch);
  for (int m = 0; m < embedder->part->width; m++)
    g[m] = plain[m] * (embedder->gate ? 1 + embedder->gate[m] * weight : 1);
}

void dpf_masked_slot(const dpf_model *model, const dpf_descriptor *part, int center, int type,
                     bool empty, double normalised[4], double *g, double *scratch) {
  empty = empty || dpf_pair_of(model, part, center, type)->exclusion == DPF_AS_EMPTY;
  if (empty && part->shares_slots) type = model->type_count;
  const dpf_type_pair *pair = dpf_pair_of(model, part, center, type);
  const dpf_normaliser normaliser = dpf_normaliser_of(part, pair);
  memcpy(normalised, empty || part->form == DPF_RADIAL ? normaliser.offset : pair->fixed,
         sizeof pair->fixed);
  dpf_embedder embedder = dpf_pair_embedder(model, part, center, type);
  if (empty) embedder.gate = dpf_pair_embedder(model, part, center, model->type_count).gate;
  embed_and_gate(&embedder, empty ? -pair->avg[0] / pair->std[0] : pair->fixed[0],
                 part->smoothing.kind == DPF_ABRUPT, g, scratch);
  if (embedder.embedding) dpf_pass_masked(&part->attention, part->width, g);
  else memset(normalised, 0, sizeof pair->fixed);
}

static const dpf_type_pair *pair_of(const dpf_descriptor_work *self, int type) {
  return dpf_pair_of(self->model, self->part, self->center, type);
}

static bool place_slots(dpf_descriptor_work *self, dpf_pool *pool) {
  const dpf_descriptor *part = self->part;
  const size_t count = self->count, width = part->width;
  self->t = dpf_pool_take(pool, 4 * width, sizeof(double));
  self->grad_t = dpf_pool_take(pool, 4 * width, sizeof(double));
  self->seen = dpf_pool_take(pool, count, sizeof(dpf_neighbor *));
  self->slots = dpf_pool_take(pool, count, sizeof *self->slots);
  self->grad_slots = dpf_pool_take(pool, count, sizeof *self->grad_slots);
  self->scratch = dpf_pool_take(pool, dpf_embedding_scratch_size(part), sizeof(double));
  /* The features have a spare row. */
  self->features =
      (dpf_attended){.attention = &part->attention,
                     .width = part->width,
                     .x = dpf_pool_take(pool, (count + 1) * width, sizeof(double)),
                     .grad_x = dpf_pool_take(pool, (count + 1) * width, sizeof(double)),
                     .weights = dpf_pool_take(pool, count, sizeof(double)),
                     .grad_weights = dpf_pool_take(pool, count, sizeof(double)),
                     .directions = dpf_pool_take(pool, 3 * count, sizeof(double)),
                     .grad_directions = dpf_pool_take(pool, 3 * count, sizeof(double))};
  if (pool->exhausted) return false;
  self->seen_count = 0;
  for (dpf_neighbor *next = self->neighbors; next < self->neighbors + count; next++) {
    if (pair_of(self, next->type)->exclusion != DPF_SEEN) continue;
    const dpf_normaliser normaliser = dpf_normaliser_of(part, pair_of(self, next->type));
    self->slots[self->seen_count] =
        dpf_place_slot(&part->cutoff, &part->smoothing, &normaliser, next->d);
    self->seen[self->seen_count++] = next;
  }
  self->features.count = self->seen_count;
  return true;
}

static double *row_of(const dpf_descriptor_work *self, double *features, int slot) {
  return features + (size_t)slot * self->part->width;
}

static void add_to_t(dpf_descriptor_work *self, const double normalised[4], const double *g,
                     int copies) {
  for (int m = 0; m < self->part->width; m++)
    for (int c = 0; c < 4; c++)
      self->t[4 * m + c] += copies / self->part->divisor * normalised[c] * g[m];
}

static void add_masked_slots(dpf_descriptor_work *self, int type, bool empty, int copies) {
  if (copies <= 0) return;
  double normalised[4], *g = row_of(self, self->features.x, self->count);
  dpf_masked_slot(self->model, self->part, self->center, type, empty, normalised, g, self->scratch);
  add_to_t(self, normalised, g, copies);
}

static void add_all_masked_slots(dpf_descriptor_work *self) {
  int filled[DPF_MAX_TYPES] = {0}, all_filled = 0;
  for (int n = 0; n < self->count; n++) {
    filled[self->neighbors[n].type] += self->neighbors[n].copies;
    all_filled += self->neighbors[n].copies;
  }
  for (int type = 0; type < self->model->type_count; type++) {
    if (pair_of(self, type)->exclusion != DPF_SEEN)
      add_masked_slots(self, type, false, filled[type]);
    if (!self->part->shares_slots)
      add_masked_slots(self, type, true, self->part->sel[type] - filled[type]);
  }
  if (self->part->shares_slots)
    add_masked_slots(self, 0, true, self->part->slot_count - all_filled);
}

static dpf_embedder embedder_of(const dpf_descriptor_work *self, int slot, double *input) {
  const int type = self->seen[slot]->type;
  *input = (self->slots[slot].s - pair_of(self, type)->avg[0]) / pair_of(self, type)->std[0];
  return dpf_pair_embedder(self->model, self->part, self->center, type);
}

static bool sum_slots(dpf_descriptor_work *self, dpf_pool *pool) {
  dpf_attended *features = &self->features;
  for (int i = 0; i < self->seen_count; i++) {
    double input;
    const dpf_embedder embedder = embedder_of(self, i, &input);
    features->weights[i] = self->slots[i].weight;
    embed_and_gate(&embedder, input, features->weights[i], row_of(self, features->x, i),
                   self->scratch);
    if (features->attention->by_angle)
      dpf_slot_direction(&self->slots[i], features->attention->length_floor,
                         features->directions[i]);
  }
  if (!dpf_attend(features, pool)) return false;
  for (int i = 0; i < self->seen_count; i++)
    add_to_t(self, self->slots[i].normalised, row_of(self, features->x, i), self->seen[i]->copies);
  add_all_masked_slots(self);
  return true;
}

static void embed_and_gate_backward(dpf_descriptor_work *self, int slot) {
  double input, *grad_g = row_of(self, self->features.grad_x, slot);
  const dpf_embedder embedder = embedder_of(self, slot, &input);
  const double *plain = dpf_embed(&embedder, input, self->scratch);
  for (int m = 0; embedder.gate && m < self->part->width; m++) {
    self->grad_slots[slot].weight += grad_g[m] * plain[m] * embedder.gate[m];
    grad_g[m] *= 1 + embedder.gate[m] * self->slots[slot].weight;
  }
  self->grad_slots[slot].s =
      dpf_embed_backward(&embedder, grad_g, self->scratch) / pair_of(self, embedder.type)->std[0];
}

static void sum_slots_backward(dpf_descriptor_work *self) {
  const dpf_attended *features = &self->features;
  for (int i = 0; i < self->seen_count; i++)
    for (int m = 0; m < self->part->width; m++)
      for (int c = 0; c < 4; c++) {
        const double grad_term = self->grad_t[4 * m + c] / self->part->divisor;
        self->grad_slots[i].normalised[c] += grad_term * row_of(self, features->x, i)[m];
        row_of(self, features->grad_x, i)[m] += grad_term * self->slots[i].normalised[c];
      }
  dpf_attend_backward(features);
  for (int i = 0; i < self->seen_count; i++) {
    self->grad_slots[i].weight = features->grad_weights[i];
    embed_and_gate_backward(self, i);
    if (features->attention->by_angle)
      dpf_slot_direction_backward(&self->slots[i], features->attention->length_floor,
                                  features->grad_directions[i], &self->grad_slots[i]);
  }
}

/* Adds to T or, on the way back, to the two slots' gradients. */
static void visit_triplet(dpf_descriptor_work *self, int j, int k, bool backward) {
  const dpf_descriptor *part = self->part;
  const int type_j = self->seen[j]->type, type_k = self->seen[k]->type;
  const double *r_j = self->slots[j].normalised, *r_k = self->slots[k].normalised;
  const double theta = r_j[1] * r_k[1] + r_j[2] * r_k[2] + r_j[3] * r_k[3];
  const double weight = 1 / ((double)part->sel[type_j] * part->sel[type_k]);
  const dpf_embedder embedder = dpf_triplet_embedder(self->model, part, type_j, type_k);
  const double *g = dpf_embed(&embedder, theta, self->scratch);
  if (!backward) {
    for (int m = 0; m < part->width; m++) self->t[4 * m] += weight * theta * g[m];
    return;
  }
  double grad_theta = 0, *grad_g = self->features.grad_x;
  for (int m = 0; m < part->width; m++) {
    grad_theta += weight * self->grad_t[4 * m] * g[m];
    grad_g[m] = weight * self->grad_t[4 * m] * theta;
  }
  grad_theta += dpf_embed_backward(&embedder, grad_g, self->scratch);
  for (int c = 1; c < 4; c++) {
    self->grad_slots[j].normalised[c] += grad_theta * r_k[c];
    self->grad_slots[k].normalised[c] += grad_theta * r_j[c];
  }
}

static void visit_triplets(dpf_descriptor_work *self, bool backward) {
  for (int j = 0; j < self->seen_count; j++)
    for (int k = 0; k < self->seen_count; k++)
      if (self->seen[j]->type <= self->seen[k]->type) visit_triplet(self, j, k, backward);
}

bool dpf_descriptor_forward(dpf_descriptor_work *self, dpf_pool *pool, double *entries) {
  const dpf_descriptor *part = self->part;
  if (!place_slots(self, pool)) return false;
  if (part->form == DPF_TRIPLETS) visit_triplets(self, false);
  else if (!sum_slots(self, pool)) return false;
  const double *t = self->t;
  for (int m = 0; m < part->width; m++) {
    if (part->form != DPF_ANGULAR) entries[m] = t[4 * m];
    for (int a = 0; part->form == DPF_ANGULAR && a < part->axis; a++) {
      double sum = 0;
      for (int c = 0; c < 4; c++) sum += t[4 * m + c] * t[4 * a + c];
      entries[m * part->axis + a] = sum;
    }
  }
  return true;
}

void dpf_descriptor_backward(dpf_descriptor_work *self, const double *grad_entries) {
  const dpf_descriptor *part = self->part;
  for (int m = 0; m < part->width; m++) {
    if (part->form != DPF_ANGULAR) self->grad_t[4 * m] = grad_entries[m];
    for (int a = 0; part->form == DPF_ANGULAR && a < part->axis; a++)
      for (int c = 0; c < 4; c++) {
        self->grad_t[4 * m + c] += grad_entries[m * part->axis + a] * self->t[4 * a + c];
        self->grad_t[4 * a + c] += grad_entries[m * part->axis + a] * self->t[4 * m + c];
      }
  }
}

void dpf_find_neighbor_gradients(dpf_descriptor_work *self) {
  if (self->part->form == DPF_TRIPLETS) visit_triplets(self, true);
  else sum_slots_backward(self);
  for (int i = 0; i < self->seen_count; i++) {
    dpf_neighbor *neighbor = self->seen[i];
    const dpf_normaliser normaliser = dpf_normaliser_of(self->part, pair_of(self, neighbor->type));
    dpf_slot_force(&self->part->cutoff, &normaliser, neighbor->d, &self->slots[i],
                   &self->grad_slots[i], neighbor->grad_d);
  }
}
