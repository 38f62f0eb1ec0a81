/* The .pth reader's entry: reads an se_e2_a energy model from its modules. */
#include "pth.h"

#include <stdlib.h>
#include <string.h>

static double *read_attribute(dpf_script *script, const dpf_py *module, const char *key,
                              int64_t count) {
  return dpf_script_read(script, dpf_module_get(module, key), key, count);
}

static bool read_count(dpf_reading *file, const dpf_py *module, const char *key, int *count) {
  const dpf_py *value = dpf_module_get(module, key);
  if (value->kind != DPF_PY_INTEGER || value->integer < 0 || value->integer > DPF_MAX_LAYER_WIDTH)
    return DPF_CORRUPT(file, "'%s' is not a count", key);
  *count = (int)value->integer;
  return true;
}

static bool read_sel(dpf_reading *file, const dpf_py *block, dpf_model *model) {
  const dpf_py *list = dpf_module_get(block, "sel");
  int64_t sel[DPF_MAX_TYPES];
  for (size_t t = 0; t < list->count && t < DPF_MAX_TYPES; t++)
    sel[t] = list->items[t]->kind == DPF_PY_INTEGER ? list->items[t]->integer : -1;
  if (!dpf_set_sel(file, sel, list->count, model, model->parts)) return false;
  dpf_descriptor *descriptor = model->parts;
  descriptor->divisor = descriptor->overall_sel = descriptor->slot_count;
  return dpf_module_get(block, "nnei")->integer == descriptor->slot_count ||
         DPF_CORRUPT(file, "'nnei' is not the sum of sel");
}

static bool read_environment(dpf_script *script, const dpf_py *block, dpf_model *model) {
  const double radius = dpf_module_get(block, "rcut")->number;
  const dpf_py *start = dpf_module_get(block, "rcut_smth");
  if (start->kind != DPF_PY_FLOAT) return DPF_CORRUPT(script->file, "it has no rcut_smth");
  if (!dpf_add_part(script->file, "se_e2_a", DPF_ANGULAR,
                    (dpf_cutoff){radius, start->number, radius - start->number, 0}, model) ||
      !read_sel(script->file, block, model))
    return false;
  const int64_t count = (int64_t)model->type_count * model->parts->slot_count * 4;
  double *avg = read_attribute(script, block, "mean", count);
  double *std = read_attribute(script, block, "stddev", count);
  const bool ok = dpf_set_statistics(script->file, avg, std, model, model->parts);
  return ok;
}

static bool read_table(dpf_script *script, const dpf_py *block, int index,
                       dpf_stored_table *table) {
  const dpf_py *terms = dpf_module_member(dpf_module_get(block, "compress_data"), index);
  const dpf_py *info = dpf_module_member(dpf_module_get(block, "compress_info"), index);
  int64_t rows, columns;
  dpf_tensor_shape(terms, &rows, &columns);
  table->float32 = dpf_tensor_is_float32(terms);
  table->coefficients = dpf_script_read(script, terms, "compress_data", rows * columns);
  double *range = dpf_script_read(script, info, "compress_info", DPF_TABLE_RANGE_SIZE);
  const bool ok = table->coefficients && range &&
                  dpf_set_table_range(script->file, DPF_ANGULAR, rows, columns, range, table);
  return ok;
}

/* A compressed file keeps its nets too, but runs its tables. */
static bool read_embedding(dpf_script *script, const dpf_py *block, int index, dpf_model *model) {
  dpf_embedding *embedding = &model->parts->embeddings[index];
  const bool ok = dpf_py_is_set(dpf_module_get(block, "compress"))
                      ? read_table(script, block, index, &embedding->table)
                      : dpf_pth_read_net(script, dpf_module_get(block, "filter_layers"), index,
                                         false, &embedding->net, &model->float32);
  return ok && dpf_note_embedding(script->file, embedding, model, model->parts);
}

static bool read_descriptor(dpf_script *script, const dpf_py *module, dpf_model *model) {
  dpf_reading *file = script->file;
  dpf_descriptor *descriptor = model->parts;
  const dpf_py *block = dpf_module_get(module, "sea");
  if (!dpf_pth_check(file, module, "DescrptSeA") || !dpf_pth_check(file, block, "DescrptBlockSeA"))
    return false;
  if (!dpf_py_is_set(dpf_module_get(dpf_module_get(block, "emask"), "no_exclusion")))
    return DPF_UNSUPPORTED(file, "exclude_types");
  if (!read_environment(script, block, model)) return false;

  const bool one_side = dpf_py_is_set(dpf_module_get(block, "type_one_side"));
  const int types = model->type_count, count = one_side ? types : types * types;
  if (!dpf_pth_check_nets(file, dpf_module_get(block, "filter_layers"), count)) return false;
  descriptor->embeddings = dpf_keep(file, (size_t)count, sizeof *descriptor->embeddings);
  if (!descriptor->embeddings) return false;
  descriptor->embedding_count = count;
  for (int e = 0; e < count; e++)
    if (!read_embedding(script, block, e, model)) return false;
  for (int centre = 0; centre < types; centre++)
    for (int other = 0; other < types; other++)
      dpf_pair_of(model, descriptor, centre, other)->embedding =
          one_side ? other : other * types + centre;
  return read_count(file, block, "axis_neuron", &descriptor->axis) &&
         ((descriptor->axis > 0 && descriptor->axis <= descriptor->width) ||
          DPF_CORRUPT(file, "axis_neuron is %d", descriptor->axis));
}

/* The `count` parameters are each net's inputs from `first` on. */
static bool fold_parameters(dpf_script *script, const dpf_py *fitting, const char *avg_key,
                            const char *inverse_std_key, int first, int count, dpf_model *model) {
  if (count == 0) return true;
  double *avg = read_attribute(script, fitting, avg_key, count);
  double *inverse_std = read_attribute(script, fitting, inverse_std_key, count);
  for (int t = 0; avg && inverse_std && t < model->type_count; t++)
    dpf_fold_normalisation(&model->fittings[t].layers[0], first, count, avg, inverse_std);
  return script->file->status == DPF_OK;
}

static bool add_shifts(dpf_script *script, const dpf_py *module, const char *key, bool in_float32,
                       dpf_model *model) {
  double *shifts = read_attribute(script, module, key, model->type_count);
  if (!shifts) return false;
  for (int t = 0; t < model->type_count; t++) {
    const dpf_net *net = &model->fittings[t];
    net->layers[net->layer_count - 1].bias[0] += in_float32 ? (float)shifts[t] : shifts[t];
  }
  return true;
}

static bool read_fittings(dpf_script *script, const dpf_py *fitting, dpf_model *model) {
  dpf_reading *file = script->file;
  const dpf_py *nets = dpf_module_get(fitting, "filter_layers");
  if (!dpf_pth_check(file, fitting, "EnergyFittingNet") ||
      !read_count(file, fitting, "numb_fparam", &model->fparam_count) ||
      !read_count(file, fitting, "numb_aparam", &model->aparam_count) ||
      !dpf_pth_check_nets(file, nets, model->type_count))
    return false;
  model->fittings = dpf_keep(file, (size_t)model->type_count, sizeof *model->fittings);
  if (!model->fittings) return false;
  const int size = model->parts->width * model->parts->axis;
  const int fparams = model->fparam_count, aparams = model->aparam_count;
  bool float32 = false;
  for (int t = 0; t < model->type_count; t++) {
    if (!dpf_pth_read_net(script, nets, t, true, &model->fittings[t], &float32)) return false;
    if (model->fittings[t].layers[0].inputs != size + fparams + aparams)
      return DPF_CORRUPT(file, "a fitting net does not fit its descriptor, fparam and aparam");
  }
  model->float32 |= float32;
  return fold_parameters(script, fitting, "fparam_avg", "fparam_inv_std", size, fparams, model) &&
         fold_parameters(script, fitting, "aparam_avg", "aparam_inv_std", size + fparams, aparams,
                         model) &&
         add_shifts(script, fitting, "bias_atom_e", float32, model);
}

static bool read_type_names(dpf_reading *file, const dpf_py *names, dpf_model *model) {
  if (names->count != (size_t)model->type_count)
    return DPF_CORRUPT(file, "its type map names %zu of its %d types", names->count,
                       model->type_count);
  model->type_names = dpf_keep(file, names->count, sizeof(char *));
  for (size_t t = 0; model->type_names && t < names->count; t++) {
    const char *name = names->items[t]->text;
    if (name[0] == '\0') return DPF_CORRUPT(file, "its type map has no name for type %zu", t);
    model->type_names[t] = dpf_copy_text(file, name, strlen(name));
  }
  return file->status == DPF_OK;
}

/* This back end adds out_bias to each atom's energy, and leaves out_std unused. */
static bool read_model(dpf_script *script, dpf_model *model) {
  dpf_reading *file = script->file;
  const dpf_py *atomic = dpf_module_get(script->pickle.root, "atomic_model");
  if (dpf_archive_entry_size(script->archive, "extra/data_modifier.pth") > 0)
    return DPF_UNSUPPORTED(file, "a data modifier, such as a long-range part (DPLR)");
  return dpf_pth_check(file, script->pickle.root, "EnergyModel") &&
         dpf_pth_check(file, atomic, "DPEnergyAtomicModel") &&
         read_descriptor(script, dpf_module_get(atomic, "descriptor"), model) &&
         read_fittings(script, dpf_module_get(atomic, "fitting_net"), model) &&
         add_shifts(script, atomic, "out_bias", false, model) &&
         read_type_names(file, dpf_module_get(atomic, "type_map"), model);
}

dpf_status dpf_read_pth(const uint8_t *bytes, size_t size, dpf_model *model, dpf_error *error) {
  dpf_reading file = dpf_begin_reading(size, model, error);
  dpf_script script;
  if (dpf_script_open(&script, bytes, size, &file)) (void)read_model(&script, model);
  dpf_script_close(&script);
  return file.status;
}
