/* Reads a short-range table (use_srtab), and its soft-min switch; or a table alone. */
#include <string.h>

#include "readers/common/linear.h"
#include "readers/tensorflow/pb.h"

#define NEIGHBORS "types, environment:2, environment:3, #t_natoms"
#define TABLE "table=PairTab(range, cubics, " NEIGHBORS ", share)"

enum { START, STEP, ROW_COUNT, TYPE_COUNT, RANGE_SIZE };

bool dpf_pb_match_soft_min(dpf_pb *pb, const dpf_node **energies) {
  if (!dpf_fits(pb->graph, *energies, "Add(Mul(SoftMinSwitch, _), _)")) return true;
  if (!dpf_expect(&pb->soft_min, *energies,
                  "Add(Mul(share=SoftMinSwitch(" NEIGHBORS "),"
                  "        table_energy=(" TABLE " | Add(" TABLE ", bias))),"
                  "    Mul(Sub(1, share), nets))",
                  "the blend with a short-range table"))
    return false;
  *energies = dpf_bound(&pb->soft_min, "nets");
  return true;
}

static bool lists_sel(const dpf_node *node, const char *key, const int *sel, int count) {
  const Dpf__Pb__List *list = dpf_node_attribute(node, key)->list;
  if (!list || list->n_integers != (size_t)count) return false;
  for (int t = 0; t < count; t++)
    if (list->integers[t] != (sel ? sel[t] : 0)) return false;
  return true;
}

static bool check_sel(const dpf_pb *pb, const dpf_node *node, const dpf_descriptor *part) {
  const bool radial = part->form == DPF_RADIAL;
  const int count = part->shares_slots ? 1 : pb->model->type_count;
  return (lists_sel(node, "sel_a", radial ? NULL : part->sel, count) &&
          lists_sel(node, "sel_r", radial ? part->sel : NULL, count)) ||
         DPF_CORRUPT(pb->file, "'%.120s' does not fit its descriptor's sel", node->name);
}

static bool read_neighbors(const dpf_pb *pb, dpf_short_range *table) {
  const dpf_node *environment = dpf_bound(&pb->soft_min, "environment");
  if (!dpf_pb_is_types(pb, dpf_bound(&pb->soft_min, "types")))
    return DPF_UNEXPECTED(pb->graph, dpf_bound(&pb->soft_min, "types"), "the types");
  for (table->part = 0; table->part < pb->model->part_count; table->part++)
    if (pb->environments[table->part] == environment)
      return check_sel(pb, dpf_bound(&pb->soft_min, "share"), &pb->model->parts[table->part]) &&
             check_sel(pb, dpf_bound(&pb->soft_min, "table"), &pb->model->parts[table->part]);
  return DPF_UNEXPECTED(pb->graph, environment, "the neighbors of a descriptor");
}

/* The op takes a neighbor's type from the place of its slot, so shared slots are all of type 0. */
static void copy_first_neighbor_type(int type_count, dpf_short_range *table) {
  const size_t size = 4 * (size_t)table->row_count;
  for (int pair = 0; pair < type_count * type_count; pair++)
    if (pair % type_count > 0)
      memcpy(table->cubics + pair * size, table->cubics + (pair - 1) * size, size * sizeof(double));
}

static bool read_cubics(const dpf_pb *pb, dpf_short_range *table) {
  const int64_t types = pb->model->type_count;
  const dpf_node *cubics = dpf_bound(&pb->soft_min, "cubics");
  const double *range = dpf_tf_read(pb->graph, dpf_bound(&pb->soft_min, "range"), RANGE_SIZE);
  if (!range) return false;
  const int64_t rows = dpf_constant_size(cubics) / (4 * types * types);
  if (range[ROW_COUNT] != (double)rows || range[TYPE_COUNT] != (double)types)
    return DPF_CORRUPT(pb->file,
                       "the short-range table does not have %g rows for each pair of %g types",
                       range[ROW_COUNT], range[TYPE_COUNT]);
  table->start = range[START];
  table->step = range[STEP];
  table->row_count = (int)rows;
  table->cubics = dpf_tf_read(pb->graph, cubics, 4 * types * types * rows);
  table->ignored = dpf_keep(pb->file, types * types, sizeof *table->ignored);
  if (table->cubics && pb->model->parts[table->part].shares_slots)
    copy_first_neighbor_type(pb->model->type_count, table);
  return table->cubics && table->ignored;
}

static double *read_biases(const dpf_pb *pb) {
  const dpf_node *bias = dpf_bound(&pb->soft_min, "bias");
  if (!dpf_node_exists(bias)) return dpf_keep(pb->file, pb->model->type_count, sizeof(double));
  if (dpf_node_is(bias, "Mul") && dpf_pb_is_real_atom_mask(pb, dpf_tf_operand(pb->graph, bias, 1)))
    bias = dpf_tf_operand(pb->graph, bias, 0);
  return dpf_pb_read_type_values(pb, bias);
}

bool dpf_pb_read_short_range(const dpf_pb *pb) {
  const dpf_node *share = dpf_bound(&pb->soft_min, "share");
  if (!dpf_node_exists(share)) return true;
  dpf_short_range *table = &pb->model->short_range;
  *table = (dpf_short_range){.biases = read_biases(pb),
                             .softness = dpf_node_attribute(share, "alpha")->number,
                             .sw_rmin = dpf_node_attribute(share, "rmin")->number,
                             .sw_rmax = dpf_node_attribute(share, "rmax")->number,
                             .halves_virial = true};
  return table->biases && read_neighbors(pb, table) && read_cubics(pb, table);
}

static bool check_table_outputs(const dpf_pb *pb, const dpf_pb_outputs *outputs) {
  dpf_match match = pb->soft_min;
  return dpf_pb_check_total(pb, outputs) &&
         dpf_expect(&match, dpf_pb_value_of(pb, outputs->of[DPF_VIRIAL]), "Sum(table:2, 1)",
                    "the virial of a pair table") &&
         dpf_expect(&match, outputs->of[DPF_FORCE], "Reshape(table:1, _)",
                    "the forces of a pair table") &&
         dpf_expect(&match, outputs->of[DPF_ATOM_VIRIAL], "Reshape(table:2, _)",
                    "the atomic virials of a pair table");
}

bool dpf_pb_read_pair_table(dpf_pb *pb, const dpf_pb_outputs *outputs) {
  dpf_match *match = &pb->soft_min;
  *match = (dpf_match){.graph = pb->graph};
  if (!dpf_expect(match, dpf_pb_value_of(pb, outputs->of[DPF_BY_ATOM]), TABLE, "a pair table"))
    return false;
  const dpf_node *environment = dpf_bound(match, "environment"), *op = dpf_bound(match, "table");
  const Dpf__Pb__List *sel = dpf_node_attribute(environment, "sel_a")->list;
  if (!dpf_node_is(environment, "ProdEnvMatAMix") || !sel || sel->n_integers != 1 ||
      !dpf_pb_is_types(pb, dpf_bound(match, "types")) ||
      !dpf_tf_is_all(pb->graph, dpf_bound(match, "share"), 1))
    return DPF_UNEXPECTED(pb->graph, op, "a pair table on one list of neighbors");
  if (!dpf_pb_check_inputs(pb, environment) ||
      !dpf_begin_pair_table(pb->file, dpf_node_attribute(environment, "rcut_r")->number,
                            sel->integers[0], pb->model))
    return false;
  pb->model->short_range.halves_virial = true;
  return check_sel(pb, op, pb->model->parts) && read_cubics(pb, &pb->model->short_range) &&
         check_table_outputs(pb, outputs);
}
