/* Reads a descriptor, or each part of a hybrid, from PyTorch's files. */
#include "readers/pytorch/modules/pytorch.h"

typedef struct {
  const char *name;
  dpf_form form;
  bool is_dpa1;
  /* A .pth may keep the weights in a block, inside the descriptor's module. */
  dpf_class outer, block;
  const char *block_path;
} kind;

static const kind kinds[] = {
    {"se_e2_a", DPF_ANGULAR, false, DPF_CLASS_SE_A, DPF_CLASS_SE_A_BLOCK, "sea|"},
    {"se_e2_r", DPF_RADIAL, false, DPF_CLASS_SE_R, DPF_CLASS_SE_R, ""},
    {"se_e3", DPF_TRIPLETS, false, DPF_CLASS_SE_T, DPF_CLASS_SE_T_BLOCK, "seat|"},
    {"se_atten", DPF_ANGULAR, true, DPF_CLASS_DPA1, DPF_CLASS_DPA1_BLOCK, "se_atten|"},
    {"se_atten_v2", DPF_ANGULAR, true, DPF_CLASS_DPA1_V2, DPF_CLASS_DPA1_BLOCK, "se_atten|"}};

/* The first, whose check then fails, for any other class. */
static const kind *kind_of(const dpf_view *view, const dpf_py *module) {
  for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
    if (dpf_is_of_class(view, module, kinds[k].outer) ||
        dpf_is_of_class(view, module, kinds[k].block))
      return &kinds[k];
  return kinds;
}

static bool check_classes(const dpf_view *view, const kind *known, const dpf_py *module,
                          const dpf_py *block) {
  if (!dpf_check_class(view, module, known->outer) || !dpf_check_class(view, block, known->block) ||
      !dpf_check_class(view, dpf_field(view, block, "env_mat"), DPF_CLASS_ENVIRONMENT))
    return false;
  const dpf_py *compression = dpf_field(view, block, "compress");
  return !dpf_is_set(compression) || dpf_check_class(view, compression, DPF_CLASS_COMPRESSION);
}

static dpf_descriptor *add_part(dpf_pytorch *self, const kind *known, const dpf_py *block) {
  dpf_cutoff cutoff;
  if (!dpf_get_number(&self->view, block, "rcut", &cutoff.radius) ||
      !dpf_get_number(&self->view, block, "rcut_smth", &cutoff.start) ||
      !dpf_get_number(&self->view, block, "env_protection", &cutoff.protection))
    return NULL;
  cutoff.width = cutoff.radius - cutoff.start;
  return dpf_add_part(self->view.file, known->name, known->form, cutoff, self->model);
}

static bool read_sel(dpf_pytorch *self, const kind *known, const dpf_py *block,
                     dpf_descriptor *part) {
  dpf_reading *file = self->view.file;
  const dpf_py *list = dpf_field(&self->view, block, "sel");
  const int64_t count = dpf_member_count(list);
  if (count < 1 || count > DPF_MAX_TYPES) return DPF_CORRUPT(file, "it has no sel");
  int64_t sel[DPF_MAX_TYPES], sum = 0;
  for (int t = 0; t < count; t++) {
    const dpf_py *slots = dpf_member(list, t);
    if (slots->kind != DPF_PY_INTEGER || slots->integer < 0 || slots->integer > DPF_MAX_SLOTS)
      return DPF_CORRUPT(file, "sel holds %g", slots->number);
    sum += sel[t] = slots->integer;
  }
  const dpf_py *stored_sum = dpf_field(&self->view, block, "nnei");
  if (stored_sum != &dpf_absent && stored_sum->integer != sum)
    return DPF_CORRUPT(file, "'nnei' is not the sum of sel");
  part->divisor = (double)sum * (part->form == DPF_RADIAL ? 5 : 1);
  return known->is_dpa1 ? dpf_set_shared_sel(file, sum, self->model, part)
                        : dpf_set_sel(file, sel, (size_t)count, self->model, part);
}

static bool read_statistics(dpf_pytorch *self, const dpf_py *block, dpf_descriptor *part) {
  const int64_t size = dpf_statistics_size(self->model, part);
  const double *avg = dpf_get_array(&self->view, block, "mean|davg", size);
  const double *std = dpf_get_array(&self->view, block, "stddev|dstd", size);
  return dpf_set_statistics(self->view.file, avg, std, self->model, part);
}

/* A compressed file keeps its nets too. */
static bool runs_tables(const dpf_pytorch *self, const dpf_py *block, const dpf_descriptor *part) {
  const dpf_view *view = &self->view;
  /* From 3.1.2 on, DPA-1 may compress its type embedding alone. */
  const dpf_py *geometric = dpf_field(view, block, "geo_compress|compress.geo_compress");
  const bool tells = part->shares_slots && geometric != &dpf_absent;
  return !self->ignores_tables &&
         dpf_is_set(tells ? geometric : dpf_field(view, block, "compress"));
}

static bool read_table(const dpf_view *view, const dpf_py *block, int index, dpf_form form,
                       dpf_stored_table *table) {
  const dpf_py *holder = dpf_field(view, block, "|compress");
  const dpf_py *terms = dpf_member(dpf_field(view, holder, "compress_data"), index);
  const dpf_py *info = dpf_member(dpf_field(view, holder, "compress_info"), index);
  const dpf_tensor shape = view->measure(terms);
  table->float32 = shape.float32;
  table->coefficients = dpf_read_array(view, terms, "compress_data", shape.rows * shape.columns);
  const double *range = dpf_read_array(view, info, "compress_info", DPF_TABLE_RANGE_SIZE);
  return table->coefficients && range &&
         dpf_set_table_range(view->file, form, shape.rows, shape.columns, range, table);
}

/* With `rank` 2, the file's net for types a and b is number a + b * type_count. Those types are the
 * center's and the neighbor's, or for se_e3 two neighbors'. */
static bool read_embeddings(dpf_pytorch *self, const dpf_py *block, int rank,
                            dpf_descriptor *part) {
  const dpf_view *view = &self->view;
  const int types = self->model->type_count, count = rank == 0   ? 1
                                                     : rank == 1 ? types
                                                                 : types * types;
  const dpf_py *nets =
      dpf_list_nets(self, dpf_field(view, block, "filter_layers|embeddings"), count);
  part->embeddings = dpf_keep(view->file, (size_t)count, sizeof *part->embeddings);
  if (!nets || !part->embeddings) return false;
  part->embedding_count = count;
  const bool triplets = part->form == DPF_TRIPLETS, tables = runs_tables(self, block, part);
  for (int e = 0; e < count; e++) {
    const int a = e % types, b = e / types;
    if (triplets && a > b) continue;
    dpf_embedding *embedding = &part->embeddings[triplets ? a * types + b : e];
    const bool ok = tables ? read_table(view, block, e, part->form, &embedding->table)
                           : dpf_read_dense_net(self, dpf_member(nets, e), DPF_CLASS_EMBEDDING_NET,
                                                &embedding->net);
    if (!ok || !dpf_note_embedding(view->file, embedding, self->model, part)) return false;
  }
  for (int center = 0; !triplets && center < types; center++)
    for (int type = 0; type < types + part->shares_slots; type++)
      dpf_pair_of(self->model, part, center, type)->embedding = rank == 0   ? 0
                                                                : rank == 1 ? type
                                                                            : center + type * types;
  return true;
}

/* Only `dp convert-backend` gives se_e2_r a net for each pair of types. Its code then runs the
 * wrong ones. */
static bool check_one_side(const dpf_pytorch *self, const dpf_py *block) {
  return dpf_field(&self->view, block, "filter_layers.ndim|embeddings.ndim")->number != 2 ||
         self->model->type_count == 1 ||
         DPF_REFUSE(self->view.file, DPF_ERROR_UNSUPPORTED,
                    "the model is an se_e2_r without type_one_side, which is not supported in this "
                    "format, as DeePMD-kit's PyTorch code gets it wrong; give the .pb file that it "
                    "was converted from");
}

static bool read_shape(dpf_pytorch *self, const dpf_py *block, dpf_descriptor *part) {
  bool one_side;
  int axis;
  if (part->form == DPF_TRIPLETS) return read_embeddings(self, block, 2, part);
  if (part->form == DPF_RADIAL)
    return check_one_side(self, block) && read_embeddings(self, block, 1, part);
  return dpf_get_flag(&self->view, block, "type_one_side", &one_side) &&
         read_embeddings(self, block,
                         part->shares_slots ? 0
                         : one_side         ? 1
                                            : 2,
                         part) &&
         dpf_get_count(&self->view, block, "axis_neuron", &axis) &&
         dpf_set_axis(self->view.file, axis, part);
}

/* The model's exclusions empty a slot. The descriptor's set a neighbor's R to 0, and leave empty
 * slots as they are. */
static bool read_exclusions(dpf_pytorch *self, const dpf_py *block, const bool *absent_pairs,
                            dpf_descriptor *part) {
  const int types = self->model->type_count;
  const bool *zeroed = dpf_read_excluded_pairs(self, block, "emask.type_mask|exclude_types");
  /* The tables' code then takes the first empty slot for the end of the neighbors. */
  const bool stops_early =
      runs_tables(self, block, part) && dpf_is_set(dpf_field(&self->view, block, "is_sorted"));
  for (int p = 0; zeroed && p < types * types; p++) {
    if (absent_pairs[p] && stops_early)
      return DPF_UNSUPPORTED(self->view.file, "pair_exclude_types with a compressed se_atten");
    dpf_pair_of(self->model, part, p / types, p % types)->exclusion = absent_pairs[p] ? DPF_AS_EMPTY
                                                                      : zeroed[p]     ? DPF_AS_FIXED
                                                                                      : DPF_SEEN;
  }
  return zeroed != NULL;
}

static bool read_part(dpf_pytorch *self, const dpf_py *module, const bool *absent_pairs) {
  const kind *known = kind_of(&self->view, module);
  const dpf_py *block = dpf_field(&self->view, module, known->block_path);
  if (!check_classes(&self->view, known, module, block)) return false;
  dpf_descriptor *part = add_part(self, known, block);
  if (!part || !read_sel(self, known, block, part) || !read_statistics(self, block, part) ||
      !read_shape(self, block, part) || !read_exclusions(self, block, absent_pairs, part))
    return false;
  self->input_count += dpf_entry_count(part);
  return !known->is_dpa1 || dpf_read_dpa1(self, module, block, part);
}

int dpf_listed_count(const dpf_model *model) {
  int most_of_type[DPF_MAX_TYPES] = {0}, most = 0, sum = 0;
  bool shared = false;
  for (const dpf_descriptor *part = model->parts; part < model->parts + model->part_count; part++) {
    shared |= part->shares_slots;
    if (part->slot_count > most) most = part->slot_count;
    for (int t = 0; t < model->type_count; t++)
      if (part->sel[t] > most_of_type[t]) most_of_type[t] = part->sel[t];
  }
  for (int t = 0; t < model->type_count; t++) sum += most_of_type[t];
  return shared ? most : sum;
}

double dpf_listed_radius(const dpf_model *model) {
  double radius = 0;
  for (int p = 0; p < model->part_count; p++) radius = fmax(radius, model->parts[p].cutoff.radius);
  return radius;
}

static bool has_mean(const dpf_type_pair *pair) {
  return pair->avg[0] != 0 || pair->avg[1] != 0 || pair->avg[2] != 0 || pair->avg[3] != 0;
}

bool dpf_counts_empty_slots(const dpf_model *model, const dpf_descriptor *part) {
  for (int p = 0; p < model->type_count * (model->type_count + 1); p++)
    if (has_mean(&part->pairs[p])) return true;
  return false;
}

/* Whether a neighbor past the part's own cutoff adds something else than an empty slot does. */
static bool sees_past_cutoff(const dpf_model *model, const dpf_descriptor *part) {
  if (part->attention.layer_count > 0 && part->smoothing.kind == DPF_ABRUPT) return true;
  for (int p = 0; part->form != DPF_TRIPLETS && p < model->type_count * (model->type_count + 1);
       p++)
    if (part->pairs[p].exclusion == DPF_AS_FIXED && has_mean(&part->pairs[p])) return true;
  return false;
}

/* Every part takes its neighbors from one list. */
static void share_list(dpf_model *model) {
  const int count = dpf_listed_count(model);
  const double radius = dpf_listed_radius(model);
  for (dpf_descriptor *part = model->parts; part < model->parts + model->part_count; part++) {
    if (!part->shares_slots) part->overall_sel = count;
    if (sees_past_cutoff(model, part)) part->cutoff.radius = radius;
  }
}

/* All neighbors count, and nothing else does. sel is left only in the divisor. */
static bool drop_slots(dpf_pytorch *self) {
  dpf_model *model = self->model;
  if (model->part_count != 1 || !model->parts->shares_slots)
    return DPF_UNSUPPORTED(self->view.file, "a neighbor graph with a descriptor other than DPA-1");
  for (int center = 0; center < model->type_count; center++)
    dpf_pair_of(model, model->parts, center, model->type_count)->embedding = DPF_NO_EMBEDDING;
  model->parts->attention.softmax_slots = 0;
  return dpf_set_shared_sel(self->view.file, DPF_MAX_SLOTS, model, model->parts);
}

bool dpf_read_pytorch_descriptor(dpf_pytorch *self, const dpf_py *module,
                                 const bool *absent_pairs) {
  const dpf_view *view = &self->view;
  if (dpf_is_of_class(view, module, DPF_CLASS_DPA2))
    return dpf_read_dpa2(self, module, absent_pairs);
  if (dpf_is_of_class(view, module, DPF_CLASS_DPA3))
    return dpf_read_dpa3(self, module, absent_pairs);
  if (dpf_is_of_class(view, module, DPF_CLASS_DPA4C))
    return dpf_read_dpa4c(self, module, absent_pairs);
  const bool hybrid = dpf_is_of_class(view, module, DPF_CLASS_HYBRID);
  if (hybrid && !dpf_check_class(view, module, DPF_CLASS_HYBRID)) return false;
  const dpf_py *list = dpf_field(view, module, "descrpt_list|list");
  const int64_t count = hybrid ? dpf_member_count(list) : 1;
  if (count == 0) return DPF_CORRUPT(view->file, "its hybrid has no descriptors");
  for (int64_t p = 0; p < count; p++)
    if (!read_part(self, hybrid ? dpf_member(list, p) : module, absent_pairs)) return false;
  share_list(self->model);
  return !self->on_graph || drop_slots(self);
}
