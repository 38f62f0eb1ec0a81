/* Neighbor keys, as the CPU and the GPU both make and order them. */
#ifndef DPF_FORMULAS_KEYS_H
#define DPF_FORMULAS_KEYS_H

#include "base/portable.h"
#include "dpforce.h"

/* An atom as the formatter reads it: one 32-byte sector. */
typedef struct {
  double x[3];
  int type; /* negative: neither a center nor a neighbor */
  int unused;
} dpf_site;

/* Steps of r^2 up to rcut^2: just under 2^26, and no round number, so that the shells of a
 * perfect crystal do not fall on the edge of a step. */
#define DPF_KEY_STEPS 67108859.618034

DPF_INLINE double dpf_separation(const dpf_site *center, const dpf_site *other, double d[3]) {
  for (int c = 0; c < 3; c++) d[c] = other->x[c] - center->x[c];
  return d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
}

/* Needs r2 <= rcut^2. `steps_per_r2` is DPF_KEY_STEPS / rcut^2. */
DPF_INLINE dpf_key dpf_make_key(int type, double r2, double steps_per_r2, int index) {
  return (dpf_key)type << (64 - DPF_KEY_TYPE_BITS) |
         (dpf_key)(int)(r2 * steps_per_r2) << DPF_KEY_INDEX_BITS | (dpf_key)index;
}

DPF_INLINE bool dpf_keys_tie(dpf_key a, dpf_key b) { return (a ^ b) >> DPF_KEY_INDEX_BITS == 0; }

/* How many of the sorted keys are less than `bound`. */
DPF_INLINE int dpf_count_below(const uint64_t *keys, int count, uint64_t bound) {
  int low = 0, high = count;
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (keys[middle] < bound) low = middle + 1;
    else high = middle;
  }
  return low;
}

/* An atom's ID; without IDs, its index. */
DPF_INLINE int64_t dpf_atom_id(const void *ids, int id_size, int index) {
  if (!ids) return index;
  return id_size == 8 ? ((const int64_t *)ids)[index] : ((const int32_t *)ids)[index];
}

/* Orders equally distant neighbors by ID, then images of one atom by position. Neither depends
 * on how the atoms are spread over ranks. */
DPF_INLINE bool dpf_wins_tie(int a, int b, const dpf_site *sites, const void *ids, int id_size) {
  const int64_t id_a = dpf_atom_id(ids, id_size, a), id_b = dpf_atom_id(ids, id_size, b);
  if (id_a != id_b) return id_a < id_b;
  const double rounding = 1e-6; /* A: far below a lattice vector, far above its rounding error */
  for (int c = 0; c < 3; c++) {
    const double gap = sites[a].x[c] - sites[b].x[c];
    if (gap > rounding || gap < -rounding) return gap < 0;
  }
  return a < b;
}

/* `keys` are the sorted keys of one type, and count > sel. If a run of ties straddles the cut,
 * puts that run in the order of dpf_wins_tie. */
DPF_INLINE void dpf_break_tie_at_cut(dpf_key *keys, int count, int sel, const dpf_site *sites,
                                     const void *ids, int id_size) {
  if (sel == 0 || !dpf_keys_tie(keys[sel - 1], keys[sel])) return;
  int first = sel - 1;
  while (first > 0 && dpf_keys_tie(keys[first - 1], keys[sel])) first--;
  for (int next = first + 1; next < count && dpf_keys_tie(keys[first], keys[next]); next++) {
    const dpf_key key = keys[next];
    int at = next;
    for (; at > first &&
           dpf_wins_tie(DPF_KEY_INDEX(key), DPF_KEY_INDEX(keys[at - 1]), sites, ids, id_size);
         at--)
      keys[at] = keys[at - 1];
    keys[at] = key;
  }
}

DPF_INLINE int dpf_key_step(dpf_key key) {
  return (int)(key << DPF_KEY_TYPE_BITS >> (DPF_KEY_TYPE_BITS + DPF_KEY_INDEX_BITS));
}

/* The order of neighbors whatever their types. */
DPF_INLINE bool dpf_is_nearer(dpf_key a, dpf_key b, const dpf_site *sites, const void *ids,
                              int id_size) {
  if (dpf_key_step(a) != dpf_key_step(b)) return dpf_key_step(a) < dpf_key_step(b);
  return dpf_wins_tie(DPF_KEY_INDEX(a), DPF_KEY_INDEX(b), sites, ids, id_size);
}

DPF_INLINE int dpf_count_nearer(const dpf_key *keys, int count, dpf_key bound,
                                const dpf_site *sites, const void *ids, int id_size) {
  int nearer = 0;
  for (int i = 0; i < count; i++) nearer += dpf_is_nearer(keys[i], bound, sites, ids, id_size);
  return nearer;
}

/* The nearest neighbor that is not among the `overall_sel` nearest of all types. DPF_KEY_EMPTY if
 * there is none, or if overall_sel is 0. */
DPF_INLINE dpf_key dpf_first_crowded_out(const dpf_key *keys, int count, int overall_sel,
                                         const dpf_site *sites, const void *ids, int id_size) {
  if (overall_sel == 0 || count <= overall_sel) return DPF_KEY_EMPTY;
  int step = 0; /* becomes the highest with at most overall_sel keys below it */
  for (int bit = (dpf_key_step(DPF_KEY_EMPTY) + 1) / 2; bit > 0; bit /= 2) {
    int below = 0;
    for (int i = 0; i < count; i++) below += dpf_key_step(keys[i]) < step + bit;
    if (below <= overall_sel) step += bit;
  }
  dpf_key first = DPF_KEY_EMPTY;
  for (int i = 0; i < count; i++)
    if (dpf_key_step(keys[i]) == step &&
        dpf_count_nearer(keys, count, keys[i], sites, ids, id_size) <= overall_sel &&
        (first == DPF_KEY_EMPTY || dpf_is_nearer(first, keys[i], sites, ids, id_size)))
      first = keys[i];
  return first;
}

/* How many of one type's keys stay, given what dpf_first_crowded_out found. */
DPF_INLINE int dpf_count_staying(const dpf_key *keys, int count, int sel, dpf_key crowded_out,
                                 const dpf_site *sites, const void *ids, int id_size) {
  if (crowded_out != DPF_KEY_EMPTY)
    count = dpf_count_nearer(keys, count, crowded_out, sites, ids, id_size);
  return count < sel ? count : sel;
}

#endif
