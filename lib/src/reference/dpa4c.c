#include "reference/dpa4c.h"

#include <string.h>

#include "model/net.h"

typedef struct {
  double r, u[3], x, x_slope;
  double *amplitudes, *slopes; /* without the envelope */
} edge;

typedef struct {
  const dpf_dpa4c *descriptor;
  double *variables, *gradients;
  double *radial, *radial_slopes, *scratch;
} work;

static void measure(const work *self, const double d[3], const double *film, bool excluded,
                    edge *own) {
  const dpf_dpa4c *descriptor = self->descriptor;
  const int channels = descriptor->channels;
  own->r = sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + DPF_DISTANCE_FLOOR2);
  for (int c = 0; c < 3; c++) own->u[c] = d[c] / own->r;
  const double s = excluded ? 1 : fmin(own->r / descriptor->rcut, 1);
  own->x = DPF_DPA4C_ENVELOPE(s);
  own->x_slope = DPF_DPA4C_ENVELOPE_SLOPE(s) / descriptor->rcut;
  dpf_dpa4c_radial(descriptor, own->r, self->radial, self->radial_slopes, self->scratch);
  for (int c = 0; c < channels; c++) {
    own->amplitudes[c] = self->radial[c] * film[c] + film[channels + c];
    own->slopes[c] = self->radial_slopes[c] * film[c];
    for (int k = 0; k < descriptor->mode_count; k++) {
      const double mix = film[2 * channels + c * descriptor->mode_count + k];
      own->amplitudes[c] += mix * self->radial[channels + k];
      own->slopes[c] += mix * self->radial_slopes[channels + k];
    }
  }
}

static void add_to_moments(const work *self, const edge *own) {
  const dpf_dpa4c *descriptor = self->descriptor;
  const double x2 = own->x * own->x;
  double *moment = self->variables + DPF_FIRST_MOMENT, y[DPF_MAX_HARMONICS];
  self->variables[DPF_FIRST_DIVISOR] += x2;
  self->variables[DPF_SECOND_DIVISOR] += x2 * x2;
  for (int c = 0; c < descriptor->channels; c++) *moment++ += own->x * own->amplitudes[c];
  for (int l = 1; l <= descriptor->lmax; l++) {
    dpf_harmonics(l, own->u, y);
    for (int m = 0; m <= 2 * l; m++)
      for (int c = 0; c < descriptor->widths[l]; c++) *moment++ += x2 * own->amplitudes[c] * y[m];
  }
}

static int divisor_of(const dpf_dpa4c *descriptor, int moment) {
  return moment < DPF_FIRST_MOMENT + descriptor->channels ? DPF_FIRST_DIVISOR : DPF_SECOND_DIVISOR;
}

static void read_out(const work *self) {
  const dpf_readout *readout = &self->descriptor->readout;
  double *variables = self->variables;
  variables[DPF_ONE] = 1;
  for (int v = DPF_FIRST_DIVISOR; v <= DPF_SECOND_DIVISOR; v++)
    variables[v] = sqrt(variables[v] + DPF_DIVISOR_FLOOR);
  for (int v = DPF_FIRST_MOMENT; v < readout->starts[1]; v++)
    variables[v] /= variables[divisor_of(self->descriptor, v)];
  for (const dpf_readout_term *term = readout->terms; term < readout->terms + readout->term_count;
       term++)
    variables[term->out] += term->factor * variables[term->a] * variables[term->b];
}

/* Leaves the gradients by the sums over edges. */
static void read_out_backward(const work *self) {
  const dpf_readout *readout = &self->descriptor->readout;
  double *variables = self->variables, *gradients = self->gradients;
  for (int t = readout->term_count - 1; t >= 0; t--) {
    const dpf_readout_term *term = &readout->terms[t];
    gradients[term->a] += term->factor * gradients[term->out] * variables[term->b];
    gradients[term->b] += term->factor * gradients[term->out] * variables[term->a];
  }
  for (int v = DPF_FIRST_MOMENT; v < readout->starts[1]; v++) {
    const int divisor = divisor_of(self->descriptor, v);
    gradients[v] /= variables[divisor];
    gradients[divisor] -= gradients[v] * variables[v];
  }
  for (int v = DPF_FIRST_DIVISOR; v <= DPF_SECOND_DIVISOR; v++) gradients[v] /= 2 * variables[v];
}

static void find_gradient(const work *self, const edge *own, double grad_d[3]) {
  const dpf_dpa4c *descriptor = self->descriptor;
  const double x = own->x, *gradients = self->gradients, *moment = gradients + DPF_FIRST_MOMENT;
  double grad_x =
      2 * x * (gradients[DPF_FIRST_DIVISOR] + 2 * x * x * gradients[DPF_SECOND_DIVISOR]);
  double grad_r = 0, grad_u[3] = {0};
  for (int c = 0; c < descriptor->channels; c++, moment++) {
    grad_x += *moment * own->amplitudes[c];
    grad_r += *moment * x * own->slopes[c];
  }
  for (int l = 1; l <= descriptor->lmax; l++) {
    double y[DPF_MAX_HARMONICS], grad_y[DPF_MAX_HARMONICS] = {0};
    dpf_harmonics(l, own->u, y);
    for (int m = 0; m <= 2 * l; m++)
      for (int c = 0; c < descriptor->widths[l]; c++, moment++) {
        grad_x += *moment * 2 * x * own->amplitudes[c] * y[m];
        grad_r += *moment * x * x * own->slopes[c] * y[m];
        grad_y[m] += *moment * x * x * own->amplitudes[c];
      }
    dpf_harmonics_backward(l, own->u, grad_y, grad_u);
  }
  grad_r += grad_x * own->x_slope;
  for (int c = 0; c < 3; c++) grad_r -= grad_u[c] * own->u[c] / own->r;
  for (int c = 0; c < 3; c++) grad_d[c] = grad_r * own->u[c] + grad_u[c] / own->r;
}

static double *take(dpf_pool *pool, size_t count) {
  return dpf_pool_take(pool, count, sizeof(double));
}

bool dpf_evaluate_dpa4c_center(dpf_center *center, const dpf_dpa4c_state *state, int own_type,
                               dpf_pool *pool) {
  const dpf_model *model = center->model;
  const dpf_dpa4c *descriptor = model->dpa4c;
  const dpf_net *net = &model->fittings[center->type];
  const dpf_descriptor_work *list = center->parts;
  const size_t channels = descriptor->channels, radial_count = channels + descriptor->mode_count;
  const size_t first_entry = descriptor->readout.starts[DPF_READOUT_LEVELS - 1];
  const size_t count = dpf_readout_count(&descriptor->readout);
  const work self = {descriptor,
                     take(pool, first_entry + net->layers[0].inputs),
                     take(pool, first_entry + count),
                     take(pool, radial_count),
                     take(pool, radial_count),
                     take(pool, dpf_dpa4c_scratch_size(descriptor))};
  double *scratch = take(pool, dpf_net_scratch_size(net));
  double *by_edge = take(pool, 2 * channels * list->count);
  edge *edges = dpf_pool_take(pool, list->count, sizeof *edges);
  if (pool->exhausted) return false;

  for (int n = 0; n < list->count; n++, by_edge += 2 * channels) {
    const int type = list->neighbors[n].type;
    const size_t pair = (size_t)own_type * state->type_count + type;
    edges[n] = (edge){.amplitudes = by_edge, .slopes = by_edge + channels};
    measure(&self, list->neighbors[n].d, state->films + pair * dpf_film_size(descriptor),
            descriptor->excluded[center->type * model->type_count + state->types[type]], &edges[n]);
    add_to_moments(&self, &edges[n]);
  }
  read_out(&self);
  double *inputs = self.variables + first_entry, *next = inputs + count;
  for (int c = 0; c < descriptor->tail_count; c++) *next++ = state->tails[own_type * channels + c];
  for (int p = 0; p < model->fparam_count; p++) *next++ = center->fparam[p];
  for (int p = 0; p < model->aparam_count; p++) *next++ = center->aparam[p];
  center->energy = *dpf_net_forward(net, inputs, scratch);

  const double *grad_inputs = dpf_net_backward(net, &(double){1}, scratch);
  center->grad_fparam = grad_inputs + dpf_first_entry(model, 0);
  memcpy(self.gradients + first_entry, grad_inputs, count * sizeof(double));
  read_out_backward(&self);
  for (int n = 0; n < list->count; n++) find_gradient(&self, &edges[n], list->neighbors[n].grad_d);
  return true;
}
