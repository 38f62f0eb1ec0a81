#include "graph/edges.h"

enum { ALIGNMENT = 256, MOST_ROWS = 2000000000 };

static void *carve(char *memory, size_t *used, int count, size_t item_size) {
  const size_t offset = *used;
  *used += (count * item_size / ALIGNMENT + 1) * ALIGNMENT;
  return memory ? memory + offset : NULL;
}

size_t dpf_lay_out_edges(const dpf_program *program, int set_count,
                         const int capacities[DPF_ROW_KINDS], char *memory,
                         dpf_edges sets[DPF_MAX_EDGE_SETS]) {
  size_t used = 0;
  for (int s = 0; s < set_count; s++) {
    const int edges = capacities[DPF_EDGES + s], angles = capacities[DPF_ANGLES + s];
    const int targets[DPF_MAP_KINDS] = {[DPF_TO_CENTER] = capacities[DPF_OWNED],
                                        [DPF_TO_SOURCE] = capacities[DPF_SOURCES],
                                        [DPF_TO_WIDEST] = capacities[DPF_EDGES],
                                        [DPF_TO_FIRST] = edges,
                                        [DPF_TO_SECOND] = edges};
    sets[s] = (dpf_edges){.neighbors = carve(memory, &used, edges, sizeof(int))};
    for (int m = DPF_TO_CENTER; m < DPF_MAP_KINDS; m++) {
      if (m != DPF_TO_CENTER && !(program->maps_in_use[s] >> m & 1)) continue;
      dpf_map *map = &sets[s].maps[m];
      map->targets = carve(memory, &used, m >= DPF_TO_FIRST ? angles : edges, sizeof(int));
      map->spans = carve(memory, &used, targets[m], sizeof(dpf_span));
      if (m == DPF_TO_SOURCE) map->rows = carve(memory, &used, edges, sizeof(int));
    }
  }
  return used;
}

dpf_edge_rule dpf_edge_rule_of(const dpf_model *model, const dpf_program *program) {
  const dpf_message_passing *descriptor = model->message_passing;
  const double rcut = descriptor->edge_sets[0].cutoff.radius;
  dpf_edge_rule rule = {.set_count = descriptor->edge_set_count,
                        .active_count = program->active_count,
                        .excluded = program->excluded};
  for (int s = 0; s < rule.set_count; s++) {
    const double radius = descriptor->edge_sets[s].cutoff.radius;
    rule.sel[s] = descriptor->edge_sets[s].sel;
    rule.bounds[s] = dpf_make_key(0, radius * radius, DPF_KEY_STEPS / (rcut * rcut), 0);
    rule.has_angles[s] = program->maps_in_use[s] >> DPF_TO_FIRST & 1;
  }
  return rule;
}

/* Counts wander from step to step, the more so among few atoms. */
bool dpf_grow_capacities(const int64_t counts[DPF_ROW_KINDS], int capacities[DPF_ROW_KINDS]) {
  bool grows = false;
  for (int rows = 0; rows < DPF_ROW_KINDS; rows++) grows |= counts[rows] > capacities[rows];
  for (int rows = 0; grows && rows < DPF_ROW_KINDS; rows++) {
    const int wanted = (int)(counts[rows] + counts[rows] / 64 + 8 * (int)sqrt(counts[rows]));
    if (wanted > capacities[rows]) capacities[rows] = wanted;
  }
  return grows;
}

dpf_status dpf_check_row_counts(const int64_t counts[DPF_ROW_KINDS], dpf_error *error) {
  for (int rows = DPF_EDGES; rows < DPF_ROW_KINDS; rows++)
    if (counts[rows] > MOST_ROWS)
      return DPF_FAIL(error, DPF_ERROR_MEMORY,
                      "these atoms have %.3g %s, and one rank takes %.3g; use more ranks",
                      (double)counts[rows], rows < DPF_ANGLES ? "edges" : "angles",
                      (double)MOST_ROWS);
  return DPF_OK;
}
