/* Reads what a DPLR graph holds beside its energy model: the data modifier's settings, and a whole
 * dipole model with inputs of its own. */
#include <locale.h>
#include <stdlib.h>

#include "readers/tensorflow/pb.h"

/* Numbers with spaces between. DeePMD-kit ignores any past the first `count`. */
static bool read_charges(const dpf_pb *pb, const char *name, int count, double *charges) {
  const ProtobufCBinaryData data = dpf_constant_text(dpf_pb_find(pb, name));
  char *next = data.len ? dpf_copy_text(pb->file, data.data, data.len) : NULL;
  const locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
  if (!plain) return DPF_REFUSE(pb->file, DPF_ERROR_MEMORY, "out of host memory");
  const locale_t callers = uselocale(plain);
  bool ok = next != NULL;
  for (int n = 0; ok && n < count; n++) {
    const char *start = next;
    charges[n] = strtod(start, &next);
    ok = next > start && (*next == ' ' || *next == '\0') && isfinite(charges[n]);
  }
  (void)uselocale(callers);
  freelocale(plain);
  return ok || DPF_CORRUPT(pb->file, "'%s' should hold %d charges", name, count);
}

static bool read_positive(const dpf_pb *pb, const char *name, double *value) {
  return (dpf_constant_values(dpf_pb_find(pb, name), value, 1) && *value > 0 && isfinite(*value)) ||
         DPF_CORRUPT(pb->file, "'%s' is not a positive number", name);
}

static bool read_settings(const dpf_pb *pb, const dpf_pb *dipole) {
  dpf_long_range *settings = &pb->model->long_range;
  const int types = pb->model->type_count;
  int selected[DPF_MAX_TYPES];
  const int count = dpf_pb_read_sel_type(dipole, selected);
  double listed[DPF_MAX_TYPES], *charges = dpf_keep(pb->file, 2 * (size_t)types, sizeof *charges);
  if (!charges || !read_charges(pb, "modifier_attr/sys_charge_map", types, charges) ||
      !read_charges(pb, "modifier_attr/mdl_charge_map", count, listed))
    return false;
  for (int n = 0; n < count; n++) charges[types + selected[n]] = listed[n];
  settings->atom_charges = charges;
  settings->site_charges = charges + types;
  return read_positive(pb, "modifier_attr/ewald_beta", &settings->ewald_beta) &&
         read_positive(pb, "modifier_attr/ewald_h", &settings->ewald_h);
}

bool dpf_pb_read_long_range(const dpf_pb *pb) {
  if (!dpf_node_exists(dpf_tf_find_op(pb->graph, "modifier_attr/", "Const"))) return true;
  if (!dpf_text_reads(dpf_constant_text(dpf_pb_find(pb, "modifier_attr/type")), "dipole_charge") ||
      pb->model->tensor.form)
    return DPF_UNSUPPORTED(pb->file, "a data modifier other than dipole_charge on an energy");
  dpf_model *model = calloc(1, sizeof *model);
  if (!model) return DPF_REFUSE(pb->file, DPF_ERROR_MEMORY, "out of host memory");
  pb->model->long_range.dipole = model;
  dpf_tf_graph graph = *pb->graph;
  graph.input_scope = DPF_DIPOLE_SCOPE;
  dpf_pb dipole = {.graph = &graph, .file = pb->file, .model = model, .scope = DPF_DIPOLE_SCOPE};
  if (!dpf_pb_read_model(&dipole)) return false;
  if (model->tensor.form != DPF_DIPOLE || model->type_count != pb->model->type_count)
    return DPF_CORRUPT(pb->file, "its long-range part has no dipole model for its %d types",
                       pb->model->type_count);
  /* DeePMD-kit gives both models the same types, whatever they call them. */
  model->type_names = pb->model->type_names;
  return read_settings(pb, &dipole);
}
