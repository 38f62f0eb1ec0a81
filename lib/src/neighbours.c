#include "neighbours.h"

dpf_selection dpf_selection_by_kind(const dpf_model *model, const dpf_kinds *kinds) {
  dpf_selection selection = {.type_count = kinds->kind_count,
                             .rcut = model->descriptor.cutoff.radius};
  for (int k = 0; k < kinds->kind_count; k++)
    selection.sel[k] = model->descriptor.sel[kinds->type_of_kind[k]];
  return selection;
}

static dpf_status make_keys(const dpf_scene *scene, double rcut, int centre, dpf_key *keys,
                            int *count, double *nearest_r2, dpf_error *error) {
  const dpf_site *sites = scene->sites;
  const dpf_list *list = &scene->list;
  const double steps_per_r2 = DPF_KEY_STEPS / (rcut * rcut);
  *count = 0;
  *nearest_r2 = rcut * rcut;
  if (sites[centre].type < 0) return DPF_OK;
  for (int e = 0; e < list->row_lengths[centre]; e++) {
    const int other = list->rows[centre][e] & ~list->flag_bits;
    if (other < 0 || other >= scene->count)
      return dpf_scene_fault(scene, DPF_FAULT_LIST, centre, error);
    double d[3];
    const double r2 = dpf_separation(&sites[centre], &sites[other], d);
    if (sites[other].type < 0 || r2 > rcut * rcut) continue;
    if (r2 < DPF_MIN_DISTANCE * DPF_MIN_DISTANCE)
      return dpf_scene_fault(scene, DPF_FAULT_COINCIDENT, centre, error);
    if (r2 < *nearest_r2) *nearest_r2 = r2;
    keys[(*count)++] = dpf_make_key(sites[other].type, r2, steps_per_r2, other);
  }
  return DPF_OK;
}

static int compare_keys(const void *left, const void *right) {
  const dpf_key a = *(const dpf_key *)left, b = *(const dpf_key *)right;
  return (a > b) - (a < b);
}

dpf_status dpf_select_neighbours(const dpf_scene *scene, const dpf_selection *selection, int centre,
                                 dpf_neighbours *neighbours, dpf_error *error) {
  DPF_TRY(dpf_reserve(&neighbours->buffer, (size_t)scene->longest_row, sizeof(dpf_key), error));
  dpf_key *keys = neighbours->buffer.data;
  int count;
  DPF_TRY(make_keys(scene, selection->rcut, centre, keys, &count, &neighbours->nearest_r2, error));
  qsort(keys, (size_t)count, sizeof *keys, compare_keys);
  for (int type = 0, end = 0; type < selection->type_count; type++) {
    const int begin = end, sel = selection->sel[type];
    while (end < count && DPF_KEY_TYPE(keys[end]) == type) end++;
    const int found = end - begin;
    if (found > sel)
      dpf_break_tie_at_cut(keys + begin, found, sel, scene->sites, scene->ids, scene->id_size);
    neighbours->of_type[type].keys = keys + begin;
    neighbours->of_type[type].count = found < sel ? found : sel;
    neighbours->of_type[type].found = found;
  }
  return DPF_OK;
}

void dpf_note_overflow(const dpf_neighbours *neighbours, const dpf_kinds *kinds, int *sel_needed) {
  for (int k = 0; k < kinds->kind_count; k++) {
    const int found = neighbours->of_type[k].found, type = kinds->type_of_kind[k];
    if (found > neighbours->of_type[k].count && found > sel_needed[type]) sel_needed[type] = found;
  }
}
