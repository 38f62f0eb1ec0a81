#include "host/neighbors.h"

#include "host/key_sort.h"

dpf_selection dpf_selection_by_kind(const dpf_descriptor *part, const dpf_kinds *kinds) {
  dpf_selection selection = {.type_count = kinds->kind_count,
                             .overall_sel = part->overall_sel,
                             .shares_slots = part->shares_slots,
                             .rcut = part->cutoff.radius};
  for (int k = 0; k < kinds->kind_count; k++) selection.sel[k] = part->sel[kinds->type_of_kind[k]];
  return selection;
}

typedef struct {
  double r2;
  int index;
} nearby_atom;

/* Keeps the candidates within rcut. It does not branch on the distance, which is unpredictable. */
static dpf_status find_nearby(const dpf_scene *scene, double rcut, int centre, nearby_atom *nearby,
                              int *count, dpf_error *error) {
  const dpf_site *sites = scene->sites, own = sites[centre];
  const int length = own.type < 0 ? 0 : scene->list.row_lengths[centre];
  const int *row = length > 0 ? scene->list.rows[centre] : NULL;
  const unsigned index_bits = ~(unsigned)scene->list.flag_bits, atom_count = scene->count;
  size_t kept = 0;
  for (int e = 0; e < length; e++) {
    const unsigned other = row[e] & index_bits;
    if (other >= atom_count) return dpf_scene_fault(scene, DPF_FAULT_LIST, centre, error);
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

dpf_status dpf_select_neighbours(const dpf_scene *scene, const dpf_selection *selection, int centre,
                                 dpf_neighbours *neighbours, dpf_error *error) {
  const size_t longest = (size_t)scene->longest_row;
  const size_t size =
      longest * (2 * sizeof(dpf_key) + sizeof(nearby_atom)) +
      dpf_key_sort_scratch_size(scene->longest_row, selection->type_count) * sizeof(int);
  DPF_TRY(dpf_reserve(&neighbours->buffer, size, 1, error));
  dpf_key *keys = neighbours->buffer.data, *unsorted = keys + longest;
  nearby_atom *nearby = (nearby_atom *)(unsorted + longest);
  neighbours->centre = centre;
  int count = 0;
  DPF_TRY(find_nearby(scene, selection->rcut, centre, nearby, &count, error));
  count = make_keys(scene->sites, selection, nearby, count, unsorted, &neighbours->nearest_r2);
  if (count > 0 && neighbours->nearest_r2 < DPF_MIN_DISTANCE * DPF_MIN_DISTANCE)
    return dpf_scene_fault(scene, DPF_FAULT_COINCIDENT, centre, error);
  dpf_sort_keys(unsorted, count, selection->type_count, (int *)(nearby + longest), keys);
  const dpf_key crowded_out = dpf_first_crowded_out(keys, count, selection->overall_sel,
                                                    scene->sites, scene->ids, scene->id_size);
  for (int type = 0, end = 0; type < selection->type_count; type++) {
    const int begin = end, sel = selection->sel[type];
    while (end < count && DPF_KEY_TYPE(keys[end]) == type) end++;
    const int found = end - begin;
    const int kept = dpf_count_staying(keys + begin, found, sel, crowded_out, scene->sites,
                                       scene->ids, scene->id_size);
    if (kept > 0 && kept < found)
      dpf_break_tie_at_cut(keys + begin, found, kept, scene->sites, scene->ids, scene->id_size);
    neighbours->of_type[type].keys = keys + begin;
    neighbours->of_type[type].count = kept;
    neighbours->of_type[type].needed = found > sel && !selection->shares_slots ? found : 0;
  }
  neighbours->all_needed = selection->shares_slots && count > selection->overall_sel ? count : 0;
  return DPF_OK;
}

static void raise_to(int *most, int count) { *most = count > *most ? count : *most; }

void dpf_note_overflow(const dpf_neighbours *neighbours, const dpf_kinds *kinds,
                       dpf_result *result) {
  for (int k = 0; k < kinds->kind_count; k++)
    raise_to(&result->sel_needed[kinds->type_of_kind[k]], neighbours->of_type[k].needed);
  raise_to(&result->shared_sel_needed, neighbours->all_needed);
  if (neighbours->nearest_r2 < DPF_CLOSE_DISTANCE * DPF_CLOSE_DISTANCE)
    dpf_note_close_pair(sqrt(neighbours->nearest_r2), neighbours->centre, result);
}

void dpf_note_close_pair(double distance, int centre, dpf_result *result) {
  if (distance == 0 || (result->closest_distance > 0 && result->closest_distance <= distance))
    return;
  result->closest_distance = distance;
  result->closest_centre = centre;
}
