#include "parts.h"

bool dpf_set_cutoff(dpf_reading *file, dpf_cutoff cutoff, dpf_model *model) {
  if (!(cutoff.radius > 0 && cutoff.radius <= DPF_MAX_RCUT && isfinite(cutoff.start)))
    return DPF_CORRUPT(file, "rcut is %g and rcut_smth is %g", cutoff.radius, cutoff.start);
  if (cutoff.width <= 0) return DPF_UNSUPPORTED(file, "an rcut_smth that is not below rcut");
  model->part_count = 1;
  model->parts->kind = "se_e2_a";
  model->parts->cutoff = cutoff;
  return true;
}

bool dpf_set_sel(dpf_reading *file, const int64_t *sel, size_t count, dpf_model *model) {
  dpf_descriptor *descriptor = model->parts;
  if (count == 0) return DPF_CORRUPT(file, "it has no sel");
  if (count > DPF_MAX_TYPES) return DPF_UNSUPPORTED(file, "over 127 types");
  model->type_count = (int)count;
  descriptor->sel = dpf_keep(file, count, sizeof *descriptor->sel);
  if (!descriptor->sel) return false;
  for (size_t t = 0; t < count; t++) {
    if (sel[t] < 0 || sel[t] > DPF_MAX_SLOTS - descriptor->slot_count)
      return DPF_CORRUPT(file, "sel holds %lld", (long long)sel[t]);
    descriptor->sel[t] = (int)sel[t];
    descriptor->slot_count += descriptor->sel[t];
  }
  return descriptor->slot_count > 0 || DPF_CORRUPT(file, "sel is all zeros");
}

bool dpf_set_statistics(dpf_reading *file, const double *avg, const double *std, dpf_model *model) {
  const size_t types = (size_t)model->type_count;
  model->parts->pairs = dpf_keep(file, types * (types + 1), sizeof(dpf_type_pair));
  if (!model->parts->pairs || !avg || !std) return false;
  for (int p = 0; p < model->type_count * model->type_count; p++) {
    dpf_type_pair *pair =
        dpf_pair_of(model, model->parts, p / model->type_count, p % model->type_count);
    const int count = 4 * model->parts->sel[p % model->type_count];
    for (int c = 0; c < 4; c++) {
      pair->avg[c] = count > 0 ? avg[c] : 0;
      pair->std[c] = count > 0 ? std[c] : 1;
      if (pair->std[c] <= 0)
        return DPF_CORRUPT(file, "the statistics (t_std or stddev) hold %g", pair->std[c]);
    }
    for (int v = 0; v < count; v++)
      if (avg[v] != pair->avg[v % 4] || std[v] != pair->std[v % 4])
        return DPF_UNSUPPORTED(file, "a t_avg or t_std that differs between one type's slots");
    avg += count;
    std += count;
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

bool dpf_set_table_range(dpf_reading *file, int64_t rows, int64_t columns,
                         const double range[DPF_TABLE_RANGE_SIZE], dpf_stored_table *table) {
  if (columns < 1 || columns % DPF_QUINTIC_TERMS != 0 ||
      columns / DPF_QUINTIC_TERMS > DPF_MAX_LAYER_WIDTH)
    return DPF_CORRUPT(file, "a compressed table has %lld columns", (long long)columns);
  table->width = (int)(columns / DPF_QUINTIC_TERMS);
  table->floor = table->lower = range[0];
  table->upper = range[1];
  table->limit = range[2];
  table->fine_step = range[3];
  table->coarse_step = range[4];
  if (!(table->lower < table->upper && table->upper <= table->limit && table->fine_step > 0 &&
        table->coarse_step > 0))
    return DPF_CORRUPT(file, "a compressed table's range or step is out of order");
  const double last_input = table->float32 ? nextafterf((float)table->limit, -INFINITY)
                                           : nextafter(table->limit, -INFINITY);
  const double fine = whole_steps(table, table->lower, table->upper, table->fine_step);
  const double needed =
      fine + 1 + fmax(0, whole_steps(table, table->upper, last_input, table->coarse_step));
  if (!(needed <= (double)rows))
    return DPF_REFUSE(file, DPF_ERROR_FILE,
                      "a compressed table has %lld rows and its range needs %g; compress the model "
                      "again, with a step that divides 0.1 and an extrapolation above 1",
                      (long long)rows, needed);
  table->fine_count = (int)fine;
  table->row_count = (int)needed;
  for (int64_t v = 0; v < rows * columns; v++)
    table->coefficients[v] = rounded(table, table->coefficients[v]);
  return true;
}

bool dpf_note_embedding(dpf_reading *file, const dpf_embedding *embedding, dpf_model *model) {
  const dpf_net *net = &embedding->net;
  if (!embedding->table.coefficients && net->layers[0].inputs != 1)
    return DPF_CORRUPT(file, "an embedding net has several inputs");
  const int width = embedding->table.coefficients ? embedding->table.width
                                                  : net->layers[net->layer_count - 1].outputs;
  if (model->parts->width && width != model->parts->width)
    return DPF_CORRUPT(file, "its embeddings differ in width");
  model->parts->width = width;
  model->float32 |= embedding->table.float32;
  return true;
}

bool dpf_check_fitting(dpf_reading *file, const dpf_model *model, int type) {
  const dpf_net *net = &model->fittings[type], *first_net = model->fittings;
  if (net->layer_count < 2) return DPF_UNSUPPORTED(file, "a fitting net with no hidden layer");
  if (net->layers[net->layer_count - 1].outputs != 1)
    return DPF_CORRUPT(file, "a fitting net has several outputs");
  for (int l = 0; l < net->layer_count; l++) {
    const dpf_layer *layer = &net->layers[l];
    if (layer->residual && (l == 0 || layer->outputs != layer->inputs))
      return DPF_UNSUPPORTED(file, "a first or a widening fitting layer that is residual");
    if (net->layer_count != first_net->layer_count ||
        layer->outputs != first_net->layers[l].outputs ||
        layer->residual != first_net->layers[l].residual ||
        !layer->idt != !first_net->layers[l].idt)
      return DPF_UNSUPPORTED(file, "fitting nets whose shapes differ between types");
  }
  return true;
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
