/* Reads a whole model from PyTorch's files: types, energy shifts, and a short-range table. */
#include <string.h>

#include "readers/pytorch/modules/pytorch.h"

#define EXCLUDED_TYPES "atom_excl.type_mask|atom_exclude_types"
#define EXCLUDED_PAIRS "pair_excl.type_mask|pair_exclude_types"

static bool read_type_names(dpf_pytorch *self, const dpf_py *atomic) {
  dpf_reading *file = self->view.file;
  dpf_model *model = self->model;
  const dpf_py *names = dpf_field(&self->view, atomic, "type_map");
  if (!dpf_set_type_count(file, dpf_member_count(names), model)) return false;
  model->type_names = dpf_keep(file, (size_t)model->type_count, sizeof(char *));
  for (int t = 0; model->type_names && t < model->type_count; t++) {
    const dpf_py *name = dpf_member(names, t);
    if (name->kind != DPF_PY_TEXT || name->text[0] == '\0')
      return DPF_CORRUPT(file, "its type map has no name for type %d", t);
    model->type_names[t] = dpf_copy_text(file, name->text, strlen(name->text));
  }
  return file->status == DPF_OK;
}

bool dpf_read_nets(dpf_pytorch *self, const dpf_py *atomic, const bool *absent_pairs) {
  if (strcmp(dpf_attribute(atomic, "descriptor")->text, DPF_DPA4_CLASS) == 0)
    return dpf_read_dpa4(self, atomic, absent_pairs);
  return dpf_read_pytorch_descriptor(self, dpf_field(&self->view, atomic, "descriptor"),
                                     absent_pairs) &&
         dpf_read_pytorch_fitting(self, dpf_field(&self->view, atomic, DPF_FITTING_PATH));
}

bool dpf_add_out_bias(dpf_pytorch *self, const dpf_py *atomic, dpf_net *nets, double *biases) {
  const double *shifts = dpf_get_array(&self->view, atomic, "out_bias", self->model->type_count);
  for (int t = 0; shifts && t < self->model->type_count; t++) {
    if (nets) dpf_add_energy(&nets[t], shifts[t]);
    if (biases) biases[t] += shifts[t];
  }
  return shifts != NULL;
}

bool dpf_check_term(dpf_pytorch *self, const dpf_py *whole, const dpf_py *term, dpf_class expected,
                    const bool *absent_pairs) {
  const dpf_view *view = &self->view;
  const int types = self->model->type_count;
  if (!dpf_check_class(view, term, expected)) return false;
  const bool *absent_types = dpf_read_excluded_types(self, whole, EXCLUDED_TYPES);
  const bool *own_types = dpf_read_excluded_types(self, term, EXCLUDED_TYPES);
  const bool *own_pairs = dpf_read_excluded_pairs(self, term, EXCLUDED_PAIRS);
  if (!absent_types || !own_types || !own_pairs) return false;
  const dpf_py *names = dpf_field(view, term, "type_map");
  bool same = dpf_member_count(names) == types;
  for (int t = 0; same && t < types; t++)
    same = strcmp(dpf_member(names, t)->text, self->model->type_names[t]) == 0 &&
           own_types[t] <= absent_types[t];
  for (int p = 0; same && p < types * types; p++) same = own_pairs[p] <= absent_pairs[p];
  return same || DPF_UNSUPPORTED(
                     view->file,
                     "types or exclusions that hold for one term of a ZBL model or a linear_ener");
}

/* The table takes the descriptor's whole list, so some part must keep all of that. */
static bool choose_pairs(dpf_pytorch *self, const dpf_py *term) {
  dpf_model *model = self->model;
  if (model->message_passing)
    return DPF_UNSUPPORTED(self->view.file,
                           "a short-range table (use_srtab) with DPA-2, DPA-3 or DPA-4");
  if (model->dpa4c)
    return DPF_UNSUPPORTED(self->view.file, "a short-range table (use_srtab) with DPA4C");
  const int count = dpf_listed_count(model);
  const double radius = dpf_listed_radius(model);
  const dpf_py *own_radius = dpf_field(&self->view, term, "rcut"); /* a checkpoint has none */
  if (own_radius != &dpf_absent &&
      (own_radius->number != radius || dpf_field(&self->view, term, "sel")->number != count))
    return DPF_UNSUPPORTED(self->view.file, "a short-range table with an rcut or a sel of its own");
  for (int p = 0; p < model->part_count; p++)
    if (model->parts[p].shares_slots && model->parts[p].slot_count == count) {
      model->parts[p].cutoff.radius = radius;
      model->short_range.part = p;
      return true;
    }
  return DPF_UNSUPPORTED(self->view.file,
                         "a short-range table on a hybrid whose largest sel is not an se_atten's");
}

bool dpf_read_pair_table(dpf_pytorch *self, const dpf_py *term) {
  enum { START, STEP, ROWS, TYPES, INFO_SIZE };
  const dpf_view *view = &self->view;
  const int64_t types = self->model->type_count;
  dpf_short_range *table = &self->model->short_range;
  const dpf_py *holder = dpf_field(view, term, "|tab");
  if (!dpf_check_class(view, holder, DPF_CLASS_PAIR_TABLE)) return false;
  const double *info = dpf_get_array(view, holder, "tab_info", INFO_SIZE);
  if (!info) return false;
  if (info[TYPES] != (double)types || !(info[ROWS] >= 1 && info[ROWS] <= DPF_MAX_FILE_BYTES))
    return DPF_CORRUPT(view->file, "its short-range table has %g rows for %g types", info[ROWS],
                       info[TYPES]);
  table->start = info[START];
  table->step = info[STEP];
  table->row_count = (int)info[ROWS];
  table->cubics = dpf_get_array(view, holder, "tab_data", types * types * table->row_count * 4);
  table->biases = dpf_keep(view->file, (size_t)types, sizeof *table->biases);
  return table->cubics && table->biases;
}

/* A .pth does since 3.1.1, which also brought one of these attributes. */
bool dpf_sum_has_bias(const dpf_pytorch *self, const dpf_py *term) {
  return self->exportable ||
         dpf_attribute(term, "enable_eval_fitting_last_layer_hook") != &dpf_absent ||
         dpf_attribute(term, "_observed_type") != &dpf_absent;
}

/* A .pt2 adds only the whole model's out_bias. A .pth adds each term's before the switch, and the
 * whole model's after it. */
static bool add_zbl_biases(dpf_pytorch *self, const dpf_py *atomic, const dpf_py *learned,
                           const dpf_py *tabulated) {
  dpf_net *nets = self->model->fittings;
  double *biases = self->model->short_range.biases;
  if (self->exportable) return dpf_add_out_bias(self, atomic, nets, biases);
  return dpf_add_out_bias(self, learned, nets, NULL) &&
         dpf_add_out_bias(self, tabulated, NULL, biases) &&
         (!dpf_sum_has_bias(self, learned) || dpf_add_out_bias(self, atomic, nets, biases));
}

static bool read_zbl(dpf_pytorch *self, const dpf_py *atomic, bool *absent_pairs) {
  const dpf_view *view = &self->view;
  dpf_short_range *table = &self->model->short_range;
  const dpf_py *terms = dpf_field(view, atomic, "models");
  const dpf_py *learned = dpf_member(terms, 0), *tabulated = dpf_member(terms, 1);
  if (dpf_member_count(terms) != 2) return DPF_CORRUPT(view->file, "a ZBL model needs two terms");
  table->ignored = absent_pairs;
  table->least_weight = self->exportable ? 0 : 1e-20;
  return dpf_check_term(self, atomic, learned, DPF_CLASS_ATOMIC_MODEL, absent_pairs) &&
         dpf_check_term(self, atomic, tabulated, DPF_CLASS_PAIR_MODEL, absent_pairs) &&
         dpf_read_nets(self, learned, absent_pairs) && choose_pairs(self, tabulated) &&
         dpf_read_pair_table(self, tabulated) &&
         dpf_get_number(view, atomic, "smin_alpha", &table->softness) &&
         dpf_get_number(view, atomic, "sw_rmin", &table->sw_rmin) &&
         dpf_get_number(view, atomic, "sw_rmax", &table->sw_rmax) &&
         add_zbl_biases(self, atomic, learned, tabulated);
}

/* Under `dp --pt-expt`, DPA-4 and its ZBL repulsion are the two terms of a sum, in either order. */
static bool read_bridged(dpf_pytorch *self, const dpf_py *atomic, const bool *absent_pairs) {
  const dpf_view *view = &self->view;
  const dpf_py *terms = dpf_field(view, atomic, "models");
  const bool swapped = dpf_is_of_class(view, dpf_member(terms, 0), DPF_CLASS_REPULSION);
  const dpf_py *learned = dpf_member(terms, swapped), *repulsion = dpf_member(terms, !swapped);
  if (!dpf_check_term(self, atomic, learned, DPF_CLASS_ATOMIC_MODEL, absent_pairs) ||
      !dpf_check_term(self, atomic, repulsion, DPF_CLASS_REPULSION, absent_pairs))
    return false;
  return dpf_read_nets(self, learned, absent_pairs) &&
         dpf_add_out_bias(self, learned, self->model->fittings, NULL) &&
         dpf_add_out_bias(self, repulsion, self->model->fittings, NULL) &&
         dpf_add_out_bias(self, atomic, self->model->fittings, NULL);
}

/* Such an atom has no energy of its own, but is still a neighbor of others. */
bool dpf_exclude_atoms(dpf_pytorch *self, const dpf_py *atomic) {
  dpf_model *model = self->model;
  const bool *excluded = dpf_read_excluded_types(self, atomic, EXCLUDED_TYPES);
  for (int t = 0; excluded && t < model->type_count; t++) {
    if (!excluded[t]) continue;
    if (!dpf_silence(self->view.file, &model->fittings[t])) return false;
    for (int other = 0; model->short_range.cubics && other < model->type_count; other++)
      model->short_range.ignored[t * model->type_count + other] = true;
  }
  return excluded != NULL;
}

static dpf_class class_of(const dpf_view *view, const dpf_py *atomic) {
  const dpf_class others[] = {DPF_CLASS_ZBL, DPF_CLASS_SUM, DPF_CLASS_SEZM_ATOMIC_MODEL};
  for (size_t c = 0; c < sizeof others / sizeof *others; c++)
    if (dpf_is_of_class(view, atomic, others[c])) return others[c];
  return DPF_CLASS_ATOMIC_MODEL;
}

static bool read_terms(dpf_pytorch *self, const dpf_py *atomic, bool *absent_pairs) {
  const dpf_class kind = class_of(&self->view, atomic);
  if (kind == DPF_CLASS_ZBL) return read_zbl(self, atomic, absent_pairs);
  if (kind == DPF_CLASS_SUM) return read_bridged(self, atomic, absent_pairs);
  return dpf_read_nets(self, atomic, absent_pairs) &&
         dpf_add_out_bias(self, atomic, self->model->fittings, NULL);
}

bool dpf_build_pytorch_model(dpf_pytorch *self, const dpf_py *atomic) {
  if (!dpf_check_class(&self->view, atomic, class_of(&self->view, atomic)) ||
      !read_type_names(self, atomic))
    return false;
  bool *absent_pairs = dpf_read_excluded_pairs(self, atomic, EXCLUDED_PAIRS);
  if (!absent_pairs) return false;
  if (dpf_is_linear(&self->view, atomic))
    return dpf_read_pytorch_linear(self, atomic, absent_pairs);
  if (dpf_is_tensor_fitting(&self->view, dpf_field(&self->view, atomic, DPF_FITTING_PATH))) {
    const bool *absent_types = dpf_read_excluded_types(self, atomic, EXCLUDED_TYPES);
    return absent_types && dpf_read_pytorch_tensor(self, atomic, absent_pairs, absent_types);
  }
  return read_terms(self, atomic, absent_pairs) && dpf_exclude_atoms(self, atomic);
}
