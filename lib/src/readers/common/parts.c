#include "readers/common/parts.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "model/net.h"

/* Keeps sums of entries well within an int. */
enum { MAX_ENTRIES = 1 << 24 };

/* Multiply-adds, with 16 for an activation. A real model with 118 types needs about 1e8. */
#define MAX_TYPE_NET_WORK 4e9

bool dpf_set_type_count(dpf_reading *file, int64_t count, dpf_model *model) {
  if (count < 1) return DPF_CORRUPT(file, "it has no types");
  if (count > DPF_MAX_TYPES) return DPF_UNSUPPORTED(file, "over 127 types");
  if (model->type_count && count != model->type_count)
    return DPF_CORRUPT(file, "it has both %d and %d types", model->type_count, (int)count);
  model->type_count = (int)count;
  return true;
}

bool dpf_check_cutoff(dpf_reading *file, dpf_cutoff cutoff) {
  if (!(cutoff.radius > 0 && cutoff.radius <= DPF_MAX_RCUT && isfinite(cutoff.start)))
    return DPF_CORRUPT(file, "rcut is %g and rcut_smth is %g", cutoff.radius, cutoff.start);
  if (!(cutoff.protection >= 0 && isfinite(cutoff.protection)))
    return DPF_CORRUPT(file, "env_protection is %g", cutoff.protection);
  return cutoff.width > 0 || DPF_UNSUPPORTED(file, "an rcut_smth that is not below rcut");
}

dpf_descriptor *dpf_add_part(dpf_reading *file, const char *kind, dpf_form form, dpf_cutoff cutoff,
                             dpf_model *model) {
  const bool fits =
      model->part_count < DPF_MAX_PARTS || DPF_UNSUPPORTED(file, "a hybrid of over 8 descriptors");
  if (!fits || !dpf_check_cutoff(file, cutoff)) return NULL;
  dpf_descriptor *part = &model->parts[model->part_count++];
  *part = (dpf_descriptor){.kind = kind, .form = form, .cutoff = cutoff};
  return part;
}

bool dpf_set_sel(dpf_reading *file, const int64_t *sel, size_t count, dpf_model *model,
                 dpf_descriptor *part) {
  if (count == 0) return DPF_CORRUPT(file, "it has no sel");
  if (!dpf_set_type_count(file, (int64_t)count, model)) return false;
  part->sel = dpf_keep(file, count, sizeof *part->sel);
  if (!part->sel) return false;
  for (size_t t = 0; t < count; t++) {
    if (sel[t] < 0 || sel[t] > DPF_MAX_SLOTS - part->slot_count)
      return DPF_CORRUPT(file, "sel holds %lld", (long long)sel[t]);
    part->sel[t] = (int)sel[t];
    part->slot_count += part->sel[t];
  }
  return part->slot_count > 0 || DPF_CORRUPT(file, "sel is all zeros");
}

bool dpf_set_shared_sel(dpf_reading *file, int64_t slots, const dpf_model *model,
                        dpf_descriptor *part) {
  if (slots < 1 || slots > DPF_MAX_SLOTS) return DPF_CORRUPT(file, "sel is %lld", (long long)slots);
  part->shares_slots = true;
  part->overall_sel = part->slot_count = (int)slots;
  part->sel = dpf_keep(file, (size_t)model->type_count, sizeof *part->sel);
  for (int t = 0; part->sel && t < model->type_count; t++) part->sel[t] = part->slot_count;
  return part->sel != NULL;
}

int dpf_column_count(const dpf_descriptor *part) { return part->form == DPF_RADIAL ? 1 : 4; }

int64_t dpf_statistics_size(const dpf_model *model, const dpf_descriptor *part) {
  return (int64_t)model->type_count * part->slot_count * dpf_column_count(part);
}

static bool set_pair_statistics(dpf_reading *file, const double *avg, const double *std, int slots,
                                int columns, dpf_type_pair *pair) {
  *pair = (dpf_type_pair){.std = {1, 1, 1, 1}, .embedding = DPF_NO_EMBEDDING};
  for (int v = 0; v < slots * columns; v++) {
    if (std[v] <= 0) return DPF_CORRUPT(file, "the statistics (t_std or stddev) hold %g", std[v]);
    if (avg[v] != avg[v % columns] || std[v] != std[v % columns])
      return DPF_UNSUPPORTED(file, "a t_avg or t_std that differs between one type's slots");
    pair->avg[v % columns] = avg[v];
    pair->std[v % columns] = std[v];
  }
  return true;
}

bool dpf_set_statistics(dpf_reading *file, const double *avg, const double *std,
                        const dpf_model *model, dpf_descriptor *part) {
  const int types = model->type_count, columns = dpf_column_count(part);
  part->pairs = dpf_keep(file, (size_t)types * (types + 1), sizeof *part->pairs);
  if (!part->pairs || !avg || !std) return false;
  size_t next = 0;
  for (int center = 0; center < types; center++)
    for (int type = 0; type <= types; type++) {
      dpf_type_pair *pair = dpf_pair_of(model, part, center, type);
      if (part->shares_slots && type > 0) {
        *pair = pair[-1];
        continue;
      }
      const int slots = type < types ? part->sel[type] : 0;
      if (!set_pair_statistics(file, avg + next, std + next, slots, columns, pair)) return false;
      next += (size_t)slots * columns;
    }
  return true;
}

static double rounded(const dpf_stored_table *table, double value) {
  return table->float32 ? (float)value : value;
}

/* In the table's own precision, as DeePMD-kit counts them. */
static double whole_steps(const dpf_stored_table *table, double from, double to, double step) {
  return floor(rounded(table, rounded(table, to - from) / step));
}

bool dpf_set_table_range(dpf_reading *file, dpf_form form, int64_t rows, int64_t columns,
                         const double range[DPF_TABLE_RANGE_SIZE], dpf_stored_table *table) {
  if (columns < 1 || columns % DPF_QUINTIC_TERMS != 0 ||
      columns / DPF_QUINTIC_TERMS > DPF_MAX_LAYER_WIDTH)
    return DPF_CORRUPT(file, "a compressed table has %lld columns", (long long)columns);
  table->width = (int)(columns / DPF_QUINTIC_TERMS);
  table->floor = form == DPF_TRIPLETS ? -range[2] : range[0];
  table->lower = range[0];
  table->upper = range[1];
  table->limit = range[2];
  table->fine_step = range[3];
  table->coarse_step = range[4];
  if (!(table->floor <= table->lower && table->lower < table->upper &&
        table->upper <= table->limit && table->fine_step > 0 && table->coarse_step > 0))
    return DPF_CORRUPT(file, "a compressed table's range or step is out of order");
  const double last_input = table->float32 ? nextafterf((float)table->limit, -INFINITY)
                                           : nextafter(table->limit, -INFINITY);
  const double low = whole_steps(table, table->floor, table->lower, table->coarse_step);
  const double fine = whole_steps(table, table->lower, table->upper, table->fine_step);
  const double needed =
      low + fine + 1 + fmax(0, whole_steps(table, table->upper, last_input, table->coarse_step));
  if (!(needed <= (double)rows))
    return DPF_REFUSE(file, DPF_ERROR_FILE,
                      "a compressed table has %lld rows and its range needs %g; compress the model "
                      "again, with a step that divides 0.1 and an extrapolation above 1",
                      (long long)rows, needed);
  table->low_count = (int)low;
  table->fine_count = (int)fine;
  table->row_count = (int)needed;
  for (int64_t v = 0; v < rows * columns; v++)
    table->coefficients[v] = rounded(table, table->coefficients[v]);
  return true;
}

bool dpf_note_embedding(dpf_reading *file, const dpf_embedding *embedding, dpf_model *model,
                        dpf_descriptor *part) {
  const dpf_net *net = &embedding->net;
  const int width =
      embedding->table.coefficients ? embedding->table.width : dpf_last_layer(net)->outputs;
  if (part->width && width != part->width)
    return DPF_CORRUPT(file, "its embeddings differ in width");
  part->width = width;
  model->float32 |= embedding->table.float32;
  return true;
}

bool dpf_set_axis(dpf_reading *file, int64_t axis, dpf_descriptor *part) {
  if (axis < 1 || axis > part->width || axis * part->width > MAX_ENTRIES ||
      (part->axis && axis != part->axis))
    return DPF_CORRUPT(file, "axis_neuron is %lld", (long long)axis);
  part->axis = (int)axis;
  return true;
}

double *dpf_apply_type_net(dpf_reading *file, const dpf_net *net, const double *inputs, int count,
                           int spare_rows) {
  const size_t input_size = net->layers[0].inputs, size = dpf_last_layer(net)->outputs;
  double work = 0;
  for (int l = 0; l < net->layer_count; l++)
    work += (double)count * (net->layers[l].inputs + 16) * net->layers[l].outputs;
  if (work > MAX_TYPE_NET_WORK) {
    (void)DPF_UNSUPPORTED(file, "nets of this size on so many pairs of types");
    return NULL;
  }
  double *outputs = dpf_keep(file, (size_t)(count + spare_rows) * size, sizeof *outputs);
  double *scratch = dpf_allocate(file, dpf_net_scratch_size(net), sizeof *scratch);
  for (int row = 0; outputs && scratch && row < count; row++)
    memcpy(outputs + row * size, dpf_net_forward(net, inputs + row * input_size, scratch),
           size * sizeof *outputs);
  const bool ok = outputs && scratch &&
                  dpf_check_finite(file, "type_embedding", outputs, (int64_t)(count * size));
  free(scratch);
  return ok ? outputs : NULL;
}

/* "/fix" only keeps training from changing the basis. */
bool dpf_name_basis(dpf_reading *file, const char *name, bool *gaussian) {
  *gaussian = strcasecmp(name, "gaussian") == 0 || strcasecmp(name, "gaussian/fix") == 0;
  return *gaussian || strcasecmp(name, "bessel") == 0 || strcasecmp(name, "bessel/fix") == 0 ||
         DPF_REFUSE(file, DPF_ERROR_UNSUPPORTED,
                    "the model uses the basis_type '%.40s', which is not supported", name);
}

void dpf_fold_normalisation(dpf_layer *layer, int first, int count, const double *avg,
                            const double *inverse_std) {
  for (int p = 0; p < count; p++) {
    double *row = layer->weights + (size_t)(first + p) * layer->outputs;
    for (int n = 0; n < layer->outputs; n++) {
      row[n] *= inverse_std[p];
      layer->bias[n] -= avg[p] * row[n];
    }
  }
}
