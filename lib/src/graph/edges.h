/* A call's edges and angles, and the maps between them, as the CPU and the GPU both make them. */
#ifndef DPF_GRAPH_EDGES_H
#define DPF_GRAPH_EDGES_H

#include "formulas/keys.h"
#include "graph/program.h"

DPF_BEGIN_C

typedef struct {
  int first, count, step;
} dpf_span;

/* All NULL if the program does not use it. */
typedef struct {
  int *targets;    /* by row */
  dpf_span *spans; /* by target: the rows that lead there, rising, or their places in `rows` */
  int *rows;       /* only for DPF_TO_SOURCE */
} dpf_map;

DPF_INLINE size_t dpf_row_in_span(const dpf_map *map, dpf_span span, int member) {
  const int place = span.first + member * span.step;
  return map->rows ? map->rows[place] : place;
}

/* Of one edge set. */
typedef struct {
  int *neighbors;              /* by edge */
  dpf_map maps[DPF_MAP_KINDS]; /* DPF_TO_CENTER is always there */
} dpf_edges;

/* Points the sets' arrays into `memory`, which may be NULL. Returns the bytes that they take. */
size_t dpf_lay_out_edges(const dpf_program *program, int set_count,
                         const int capacities[DPF_ROW_KINDS], char *memory,
                         dpf_edges sets[DPF_MAX_EDGE_SETS]);

/* How a center's sorted keys, which have no types, are cut into edge sets. */
typedef struct {
  int set_count, active_count;
  int sel[DPF_MAX_EDGE_SETS];
  dpf_key bounds[DPF_MAX_EDGE_SETS]; /* a set's keys are less */
  bool has_angles[DPF_MAX_EDGE_SETS];
  const bool *excluded; /* as in dpf_program */
} dpf_edge_rule;

dpf_edge_rule dpf_edge_rule_of(const dpf_model *model, const dpf_program *program);

/* Raises the capacities that are less than their counts. Returns whether there were any. */
bool dpf_grow_capacities(const int64_t counts[DPF_ROW_KINDS], int capacities[DPF_ROW_KINDS]);
/* Rows are numbered in an int. */
dpf_status dpf_check_row_counts(const int64_t counts[DPF_ROW_KINDS], dpf_error *error);

DPF_END_C

/* The keys have been cut at set 0's sel. Leaves each set as the first counts[set] of them. Returns
 * the most that a later set's sel has cut, or 0. */
DPF_INLINE int dpf_cut_edge_sets(const dpf_edge_rule *rule, dpf_key *keys, int count, int center,
                                 const dpf_site *sites, const void *ids, int id_size, int *counts) {
  int needed = 0;
  counts[0] = count;
  for (int s = 1; s < rule->set_count; s++) {
    const int within = counts[s] = dpf_count_below(keys, count, rule->bounds[s]);
    if (within <= rule->sel[s]) continue;
    dpf_break_tie_at_cut(keys, within, rule->sel[s], sites, ids, id_size);
    counts[s] = rule->sel[s];
    needed = within > needed ? within : needed;
  }
  for (int k = 0, kept = 0; rule->excluded && k < count; k++) {
    const int pair = sites[center].type * rule->active_count + sites[DPF_KEY_INDEX(keys[k])].type;
    if (!rule->excluded[pair]) keys[kept++] = keys[k];
    else
      for (int s = 0; s < rule->set_count; s++) counts[s] -= kept < counts[s];
  }
  return needed;
}

/* An owned atom is its own owner, and a ghost is of its owner's active type. */
DPF_INLINE bool dpf_is_owner(int owner, int atom, int owned_count, const dpf_site *sites) {
  if (atom < owned_count) return owner == atom;
  return owner >= 0 && owner < owned_count && sites[owner].type == sites[atom].type;
}

/* Where a center's rows of one set start, and how many edges it has. */
typedef struct {
  int first_edge, count, first_angle;
} dpf_center_rows;

/* Fills in one center's rows of a set, but for the spans and rows by source. `owners` is NULL where
 * a neighbor is its own source. Each of `lanes` callers does a share. */
DPF_INLINE void dpf_fill_edges(const dpf_edges *set, int center, dpf_center_rows own,
                               dpf_center_rows widest, const int *neighbors, const int *owners,
                               int lane, int lanes) {
  const dpf_map *maps = set->maps;
  const int n = own.count;
  const dpf_span edges = {own.first_edge, n, 1};
  if (lane == 0) maps[DPF_TO_CENTER].spans[center] = edges;
  for (int j = lane; j < n; j += lanes) {
    const int edge = own.first_edge + j, atom = set->neighbors[edge] = neighbors[j];
    maps[DPF_TO_CENTER].targets[edge] = center;
    if (maps[DPF_TO_SOURCE].targets)
      maps[DPF_TO_SOURCE].targets[edge] = owners ? owners[atom] : atom;
    if (maps[DPF_TO_WIDEST].targets) maps[DPF_TO_WIDEST].targets[edge] = widest.first_edge + j;
    if (!maps[DPF_TO_FIRST].spans) continue;
    const dpf_span as_first = {own.first_angle + j * n, n, 1};
    const dpf_span as_second = {own.first_angle + j, n, n};
    maps[DPF_TO_FIRST].spans[edge] = as_first;
    maps[DPF_TO_SECOND].spans[edge] = as_second;
  }
  for (int j = lane; maps[DPF_TO_WIDEST].spans && j < widest.count; j += lanes) {
    const dpf_span same = {own.first_edge + j, j < n, 1};
    maps[DPF_TO_WIDEST].spans[widest.first_edge + j] = same;
  }
  for (int j = 0; maps[DPF_TO_FIRST].targets && j < n; j++)
    for (int k = lane; k < n; k += lanes) {
      maps[DPF_TO_FIRST].targets[own.first_angle + j * n + k] = own.first_edge + j;
      maps[DPF_TO_SECOND].targets[own.first_angle + j * n + k] = own.first_edge + k;
    }
}

#endif
