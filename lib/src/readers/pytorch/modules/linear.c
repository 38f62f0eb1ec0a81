/* Reads a linear_ener model from PyTorch's files. Its members take their neighbors from one sorted
 * list, so each gets those that it would find alone. */
#include "readers/common/linear.h"

#include <string.h>

#include "readers/pytorch/modules/pytorch.h"

bool dpf_is_linear(const dpf_view *view, const dpf_py *atomic) {
  const dpf_py *terms = dpf_attribute(atomic, "models");
  return dpf_is_of_class(view, atomic, DPF_CLASS_SUM) &&
         !dpf_is_of_class(view, dpf_member(terms, 0), DPF_CLASS_REPULSION) &&
         !dpf_is_of_class(view, dpf_member(terms, 1), DPF_CLASS_REPULSION);
}

static const double *read_weights(dpf_pytorch *self, const dpf_py *atomic) {
  const int count = self->model->member_count;
  const dpf_py *given = dpf_attribute(atomic, "weights");
  const bool sums = strcmp(given->text, "sum") == 0;
  if (!sums && strcmp(given->text, "mean") != 0 && given->kind != DPF_PY_NONE)
    return dpf_get_array(&self->view, atomic, "weights", count);
  double *weights = dpf_keep(self->view.file, count, sizeof *weights);
  for (int m = 0; weights && m < count; m++) weights[m] = sums ? 1 : 1.0 / count;
  return weights;
}

/* A checkpoint's settings may have a sel for each type. */
static int64_t read_sel(const dpf_py *sel) {
  const int64_t count = sel->kind == DPF_PY_LIST ? (int64_t)sel->count : 1;
  int64_t sum = 0;
  for (int64_t t = 0; t < count; t++) {
    const dpf_py *slots = sel->kind == DPF_PY_LIST ? dpf_member(sel, t) : sel;
    if (slots->integer < 0 || slots->integer > DPF_MAX_SLOTS) return -1;
    sum += slots->integer;
  }
  return sum;
}

static bool read_table(dpf_pytorch *self, const dpf_py *term, const bool *absent_pairs) {
  dpf_short_range *table = &self->model->short_range;
  const size_t size = (size_t)self->model->type_count * self->model->type_count;
  double rcut;
  if (!dpf_get_number(&self->view, term, "rcut", &rcut) ||
      !dpf_begin_pair_table(self->view.file, rcut, read_sel(dpf_attribute(term, "sel")),
                            self->model))
    return false;
  table->ignored = dpf_keep(self->view.file, size, sizeof *table->ignored);
  if (table->ignored) memcpy(table->ignored, absent_pairs, size * sizeof *table->ignored);
  return table->ignored && dpf_read_pair_table(self, term);
}

static bool add_bias(dpf_pytorch *self, const dpf_py *module) {
  return dpf_add_out_bias(self, module, self->model->fittings, self->model->short_range.biases);
}

/* On a list of neighbors, `dp --pt-expt` leaves out a member's out_bias. */
static bool read_member(dpf_pytorch *self, const dpf_py *whole, const dpf_py *term,
                        const bool *absent_pairs) {
  const dpf_view *view = &self->view;
  const bool is_table = dpf_is_of_class(view, term, DPF_CLASS_PAIR_MODEL);
  if (dpf_is_of_class(view, dpf_attribute(term, "descriptor"), DPF_CLASS_DPA4C))
    return DPF_UNSUPPORTED(view->file, "DPA4C within a linear_ener");
  return dpf_check_term(self, whole, term, is_table ? DPF_CLASS_PAIR_MODEL : DPF_CLASS_ATOMIC_MODEL,
                        absent_pairs) &&
         (is_table ? read_table(self, term, absent_pairs)
                   : dpf_read_nets(self, term, absent_pairs)) &&
         ((self->exportable && !self->on_graph) || add_bias(self, term));
}

static double radius_of(const dpf_model *member) {
  return member->message_passing ? member->message_passing->edge_sets->cutoff.radius
                                 : dpf_listed_radius(member);
}

static dpf_pytorch reader_of(const dpf_pytorch *self, int member) {
  dpf_pytorch reader = *self;
  reader.model = &self->model->members[member];
  return reader;
}

bool dpf_read_pytorch_linear(dpf_pytorch *self, const dpf_py *atomic, const bool *absent_pairs) {
  dpf_reading *file = self->view.file;
  dpf_model *model = self->model;
  const dpf_py *terms = dpf_attribute(atomic, "models");
  if (!dpf_begin_members(file, dpf_member_count(terms), model)) return false;
  bool has_bias = false;
  for (int m = 0; m < model->member_count; m++) {
    dpf_pytorch member = reader_of(self, m);
    if (!read_member(&member, atomic, dpf_member(terms, m), absent_pairs)) return false;
    /* A member would see edges past its own cutoff. */
    if (self->on_graph && radius_of(member.model) != radius_of(model->members))
      return DPF_UNSUPPORTED(file, "a linear_ener on a neighbor graph, whose cutoffs differ");
    has_bias |= dpf_sum_has_bias(self, dpf_member(terms, m));
  }
  const double *weights = read_weights(self, atomic);
  if (!weights || !dpf_end_members(file, weights, model)) return false;
  for (int m = 0; m < model->member_count; m++) {
    dpf_pytorch member = reader_of(self, m);
    if ((m == 0 && has_bias && !add_bias(&member, atomic)) || !dpf_exclude_atoms(&member, atomic))
      return false;
  }
  return true;
}
