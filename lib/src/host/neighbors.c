#include "host/neighbors.h"

#include <limits.h>

#include "base/raise_to.h"
#include "host/key_sort.h"

dpf_selection dpf_selection_by_active_type(const dpf_descriptor *part,
                                           const dpf_active_types *active_types) {
  dpf_selection selection = {.type_count = active_types->active_count,
                             .overall_sel = part->overall_sel,
                             .shares_slots = part->shares_slots,
                             .rcut = part->cutoff.radius};
  for (int k = 0; k < active_types->active_count; k++)
    selection.sel[k] = part->sel[active_types->model_type_of[k]];
  return selection;
}

dpf_selection dpf_selection_of_all(double rcut, const dpf_active_types *active_types) {
  dpf_selection selection = {.type_count = active_types->active_count, .rcut = rcut};
  for (int k = 0; k < active_types->active_count; k++) selection.sel[k] = INT_MAX;
  return selection;
}

typedef struct {
  double r2;
  int index;
} nearby_atom;

/* Keeps the candidates within rcut. It does not branch on the distance, which is unpredictable. */
static dpf_status find_nearby(const dpf_host_frame *host_frame, double rcut, int center,
                              nearby_atom *nearby, int *count, dpf_error *error) {
  const dpf_site *sites = host_frame->sites, own = sites[center];
  const int length = own.type < 0 ? 0 : host_frame->list.row_lengths[center];
  const int *row = length > 0 ? host_frame->list.rows[center] : NULL;
  const unsigned index_bits = ~(unsigned)host_frame->list.flag_bits, atom_count = host_frame->count;
  size_t kept = 0;
  for (int e = 0; e < length; e++) {
    const unsigned other = row[e] & index_bits;
    if (other >= atom_count) return dpf_host_frame_fault(host_frame, DPF_FAULT_LIST, center, error);
    double d[3];
    const double r2 = dpf_separation(&own, &sites[other], d);
    nearby[kept] = (nearby_atom){r2, (int)other};
    kept += r2 <= rcut * rcut;
  }
  *count = (int)kept;
  return DPF_OK;
}

/* Returns the number of keys. */
static int make_keys(const dpf_site *sites, const dpf_selection *selection,
                     const nearby_atom *nearby, int nearby_count, dpf_key *keys,
                     double *nearest_r2) {
  const int type_mask = selection->ignores_types ? 0 : ~0;
  const double rcut = selection->rcut, steps_per_r2 = DPF_KEY_STEPS / (rcut * rcut);
  double nearest = rcut * rcut;
  int count = 0;
  for (const nearby_atom *atom = nearby; atom < nearby + nearby_count; atom++) {
    const int type = sites[atom->index].type;
    if (type < 0) continue;
    nearest = atom->r2 < nearest ? atom->r2 : nearest;
    keys[count++] = dpf_make_key(type & type_mask, atom->r2, steps_per_r2, atom->index);
  }
  *nearest_r2 = nearest;
  return count;
}

dpf_status dpf_select_neighbors(const dpf_host_frame *host_frame, const dpf_selection *selection,
                                int center, dpf_neighbors *neighbors, dpf_error *error) {
  const size_t longest = (size_t)host_frame->longest_row;
  const size_t size =
      longest * (2 * sizeof(dpf_key) + sizeof(nearby_atom)) +
      dpf_key_sort_scratch_size(host_frame->longest_row, selection->type_count) * sizeof(int);
  DPF_TRY(dpf_reserve(&neighbors->buffer, size, 1, error));
  dpf_key *keys = neighbors->buffer.data, *unsorted = keys + longest;
  nearby_atom *nearby = (nearby_atom *)(unsorted + longest);
  neighbors->center = center;
  int count = 0;
  DPF_TRY(find_nearby(host_frame, selection->rcut, center, nearby, &count, error));
  count = make_keys(host_frame->sites, selection, nearby, count, unsorted, &neighbors->nearest_r2);
  if (count > 0 && neighbors->nearest_r2 < DPF_MIN_DISTANCE * DPF_MIN_DISTANCE)
    return dpf_host_frame_fault(host_frame, DPF_FAULT_COINCIDENT, center, error);
  dpf_sort_keys(unsorted, count, selection->type_count, (int *)(nearby + longest), keys);
  const dpf_key crowded_out = dpf_first_crowded_out(
      keys, count, selection->overall_sel, host_frame->sites, host_frame->ids, host_frame->id_size);
  for (int type = 0, end = 0; type < selection->type_count; type++) {
    const int begin = end, sel = selection->sel[type];
    while (end < count && DPF_KEY_TYPE(keys[end]) == type) end++;
    const int found = end - begin;
    const int kept = dpf_count_staying(keys + begin, found, sel, crowded_out, host_frame->sites,
                                       host_frame->ids, host_frame->id_size);
    if (kept > 0 && kept < found)
      dpf_break_tie_at_cut(keys + begin, found, kept, host_frame->sites, host_frame->ids,
                           host_frame->id_size);
    neighbors->of_type[type].keys = keys + begin;
    neighbors->of_type[type].count = kept;
    neighbors->of_type[type].needed = found > sel && !selection->shares_slots ? found : 0;
  }
  neighbors->all_needed = selection->shares_slots && count > selection->overall_sel ? count : 0;
  return DPF_OK;
}

/* Keeps the closer pair. A distance of 0 stands for none. */
static void note_close_pair(double distance, int center, dpf_result *result) {
  if (distance == 0 || (result->closest_distance > 0 && result->closest_distance <= distance))
    return;
  result->closest_distance = distance;
  result->closest_centre = center;
}

void dpf_note_overflow(const dpf_neighbors *neighbors, const dpf_active_types *active_types,
                       dpf_result *result) {
  for (int k = 0; k < active_types->active_count; k++)
    dpf_raise_to(&result->sel_needed[active_types->model_type_of[k]], neighbors->of_type[k].needed);
  dpf_raise_to(&result->shared_sel_needed, neighbors->all_needed);
  if (neighbors->nearest_r2 < DPF_CLOSE_DISTANCE * DPF_CLOSE_DISTANCE)
    note_close_pair(sqrt(neighbors->nearest_r2), neighbors->center, result);
}

void dpf_merge_overflow(const dpf_result *noted, dpf_result *result) {
  for (int type = 0; type < DPF_MAX_TYPES; type++)
    dpf_raise_to(&result->sel_needed[type], noted->sel_needed[type]);
  dpf_raise_to(&result->shared_sel_needed, noted->shared_sel_needed);
  note_close_pair(noted->closest_distance, noted->closest_centre, result);
}
