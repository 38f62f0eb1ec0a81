#include "host/edges.h"

#include <string.h>

#include "base/float_traps.h"

typedef dpf_center_rows center_rows[DPF_MAX_EDGE_SETS];

typedef struct {
  const dpf_host_frame *host_frame;
  dpf_selection selection;
  dpf_edge_rule rule;
  const int *owners; /* NULL where ghosts have rows of their own */
  size_t stride;
  int *neighbors; /* [owned][stride] */
  center_rows *rows;
} search;

/* What a thread has seen. */
typedef struct {
  dpf_neighbors neighbors;
  dpf_result result;
} findings;

static dpf_status select_edges(const search *self, int center, findings *seen, dpf_error *error) {
  const dpf_host_frame *host_frame = self->host_frame;
  DPF_TRY(dpf_select_neighbors(host_frame, &self->selection, center, &seen->neighbors, error));
  dpf_key *keys = seen->neighbors.buffer.data;
  int counts[DPF_MAX_EDGE_SETS] = {0};
  const int needed =
      dpf_cut_edge_sets(&self->rule, keys, seen->neighbors.of_type[0].count, center,
                        host_frame->sites, host_frame->ids, host_frame->id_size, counts);
  if (needed > seen->neighbors.all_needed) seen->neighbors.all_needed = needed;
  dpf_note_overflow(&seen->neighbors, &(dpf_active_types){0}, &seen->result);
  for (int s = 0; s < DPF_MAX_EDGE_SETS; s++) self->rows[center][s].count = counts[s];
  for (int j = 0; j < counts[0]; j++)
    self->neighbors[center * self->stride + j] = DPF_KEY_INDEX(keys[j]);
  return DPF_OK;
}

/* The shares are merged in order, so the first fault is the one that is told. */
static dpf_status select_all(const search *self, int thread_count, dpf_result *result,
                             dpf_error *error) {
  const dpf_list *list = &self->host_frame->list;
  dpf_status status = DPF_OK;
#pragma omp parallel for ordered schedule(static, 1) num_threads(thread_count)
  for (int share = 0; share < thread_count; share++) {
    const int64_t count = list->centre_count, end = count * (share + 1) / thread_count;
    const fenv_t traps = dpf_suspend_traps();
    findings seen = {0};
    dpf_error own_error;
    dpf_status own_status = DPF_OK;
    for (int64_t c = count * share / thread_count; own_status == DPF_OK && c < end; c++)
      own_status = select_edges(self, list->centres[c], &seen, &own_error);
    free(seen.neighbors.buffer.data);
#pragma omp ordered
    {
      if (status == DPF_OK && own_status != DPF_OK)
        status = DPF_FAIL(error, own_status, "%s", own_error.message);
      dpf_merge_overflow(&seen.result, result);
    }
    dpf_restore_traps(&traps);
  }
  return status;
}

static void number_rows(const search *self, int64_t *counts, int *most_edges) {
  *most_edges = 0;
  for (int center = 0; center < counts[DPF_OWNED]; center++)
    for (int s = 0; s < self->rule.set_count; s++) {
      dpf_center_rows *rows = &self->rows[center][s];
      rows->first_edge = (int)counts[DPF_EDGES + s];
      rows->first_angle = (int)counts[DPF_ANGLES + s];
      counts[DPF_EDGES + s] += rows->count;
      if (self->rule.has_angles[s]) counts[DPF_ANGLES + s] += (int64_t)rows->count * rows->count;
      if (rows->count > *most_edges) *most_edges = rows->count;
    }
}

static void group_by_source(const dpf_map *map, int edge_count, int source_count) {
  for (int source = 0; source < source_count; source++) map->spans[source] = (dpf_span){0, 0, 1};
  for (int edge = 0; edge < edge_count; edge++) map->spans[map->targets[edge]].count++;
  for (int source = 0, first = 0; source < source_count; source++) {
    map->spans[source].first = first;
    first += map->spans[source].count;
    map->spans[source].count = 0;
  }
  for (int edge = 0; edge < edge_count; edge++) {
    dpf_span *span = &map->spans[map->targets[edge]];
    map->rows[span->first + span->count++] = edge;
  }
}

static void fill_maps(const search *self, const dpf_host_edges *edges, int thread_count) {
  for (int s = 0; s < self->rule.set_count; s++) {
#pragma omp parallel for num_threads(thread_count)
    for (int center = 0; center < edges->counts[DPF_OWNED]; center++)
      dpf_fill_edges(&edges->sets[s], center, self->rows[center][s], self->rows[center][0],
                     self->neighbors + center * self->stride, self->owners, 0, 1);
    const dpf_map *to_source = &edges->sets[s].maps[DPF_TO_SOURCE];
    if (to_source->rows)
      group_by_source(to_source, edges->counts[DPF_EDGES + s], edges->counts[DPF_SOURCES]);
  }
}

static dpf_status check_owners(const dpf_host_frame *host_frame, const int *owners, int owned_count,
                               dpf_error *error) {
  for (int i = 0; owners && i < host_frame->count; i++)
    if (!dpf_is_owner(owners[i], i, owned_count, host_frame->sites))
      return dpf_host_frame_fault(host_frame, DPF_FAULT_OWNER, i, error);
  return DPF_OK;
}

dpf_status dpf_find_edges(dpf_host_edges *edges, const dpf_model *model, const dpf_program *program,
                          const dpf_host_frame *host_frame, const dpf_frame *frame,
                          int thread_count, dpf_result *result, dpf_error *error) {
  const dpf_edge_set *widest = model->message_passing->edge_sets;
  const int owned_count = frame->atoms.owned_count;
  search self = {
      .host_frame = host_frame,
      .selection = {.type_count = 1,
                    .sel = {widest->sel},
                    .overall_sel = widest->sel,
                    .shares_slots = true,
                    .ignores_types = true,
                    .rcut = widest->cutoff.radius},
      .rule = dpf_edge_rule_of(model, program),
      .owners = program->options.exchanges ? NULL : frame->owners,
      .stride = host_frame->longest_row < widest->sel ? host_frame->longest_row : widest->sel};
  DPF_TRY(check_owners(host_frame, self.owners, owned_count, error));
  DPF_TRY(dpf_reserve(&edges->neighbors, owned_count * self.stride, sizeof(int), error));
  DPF_TRY(dpf_reserve(&edges->center_rows, owned_count, sizeof(center_rows), error));
  self.neighbors = edges->neighbors.data;
  self.rows = memset(edges->center_rows.data, 0, owned_count * sizeof(center_rows));
  DPF_TRY(select_all(&self, thread_count, result, error));

  int64_t counts[DPF_ROW_KINDS] = {owned_count,
                                   program->options.exchanges ? host_frame->count : owned_count};
  number_rows(&self, counts, &edges->most_edges);
  DPF_TRY(dpf_check_row_counts(counts, error));
  dpf_grow_capacities(counts, edges->capacities);
  for (int rows = 0; rows < DPF_ROW_KINDS; rows++) edges->counts[rows] = (int)counts[rows];
  const int set_count = self.rule.set_count;
  const size_t bytes = dpf_lay_out_edges(program, set_count, edges->capacities, NULL, edges->sets);
  DPF_TRY(dpf_reserve(&edges->maps, bytes, 1, error));
  dpf_lay_out_edges(program, set_count, edges->capacities, edges->maps.data, edges->sets);
  fill_maps(&self, edges, thread_count);
  return DPF_OK;
}

int dpf_first_row(const dpf_host_edges *edges, int rows, int atom) {
  if (atom >= edges->counts[rows == DPF_SOURCES ? DPF_SOURCES : DPF_OWNED])
    return edges->counts[rows];
  if (rows < DPF_EDGES) return atom;
  const center_rows *all = edges->center_rows.data;
  const dpf_center_rows own = all[atom][dpf_edge_set_of(rows)];
  return rows < DPF_ANGLES ? own.first_edge : own.first_angle;
}

void dpf_host_edges_free(dpf_host_edges *edges) {
  free(edges->maps.data);
  free(edges->neighbors.data);
  free(edges->center_rows.data);
}
