/* What a Slice node cuts out. Bounds are arithmetic on the atom counts, which are sorted by type,
 * so they are evaluated for one made-up set of counts. */
#include "readers/tensorflow/pb.h"

enum { MAX_RANK = 3, MAX_STEPS = 8 * DPF_MAX_TYPES };

/* All different, so that no type's count can stand in for another's. */
static double atoms_of_type(double type) { return 1000 + type; }

/* NaN if the node is not such arithmetic. */
static double evaluate(const dpf_tf_graph *graph, const dpf_node *node, int *steps_left) {
  double value;
  if (--*steps_left < 0) return NAN;
  if (dpf_constant_values(node, &value, 1)) return value;
  const dpf_node *left = dpf_tf_operand(graph, node, 0);
  const dpf_node *right = dpf_tf_operand(graph, node, 1);
  if (dpf_node_is(node, "StridedSlice")) {
    /* t_natoms holds the owned atoms, all atoms, and then the owned atoms of each type. */
    const bool is_count = dpf_fits(graph, left, "#t_natoms") &&
                          dpf_node_attribute(node, "shrink_axis_mask")->integer == 1 &&
                          dpf_constant_values(right, &value, 1) && (value == 0 || value >= 2);
    return is_count ? atoms_of_type(value == 0 ? DPF_ALL_TYPES : value - 2) : NAN;
  }
  if (!dpf_node_is(node, "Add Mul")) return NAN;
  const double a = evaluate(graph, left, steps_left), b = evaluate(graph, right, steps_left);
  return dpf_node_is(node, "Mul") ? a * b : a + b;
}

static bool evaluate_vector(const dpf_tf_graph *graph, const dpf_node *node, int rank,
                            double *values) {
  if (!dpf_node_is(node, "Pack")) return dpf_constant_values(node, values, rank);
  for (int d = 0; d < rank; d++) {
    int steps_left = MAX_STEPS;
    values[d] = evaluate(graph, dpf_tf_operand(graph, node, d), &steps_left);
  }
  return dpf_node_input_count(node) == rank;
}

/* A size of -1 reaches to the end. */
static bool slices(const dpf_tf_graph *graph, const dpf_node *node, int rank, const double *begin,
                   const double *size) {
  double found_begin[MAX_RANK], found_size[MAX_RANK];
  if (!dpf_node_is(node, "Slice") ||
      !evaluate_vector(graph, dpf_tf_operand(graph, node, 1), rank, found_begin) ||
      !evaluate_vector(graph, dpf_tf_operand(graph, node, 2), rank, found_size))
    return false;
  for (int d = 0; d < rank; d++)
    if (found_begin[d] != begin[d] || found_size[d] != size[d]) return false;
  return true;
}

bool dpf_pb_slices_columns(const dpf_tf_graph *graph, const dpf_node *node, int first, int count) {
  return slices(graph, node, 2, (double[]){0, first}, (double[]){-1, count});
}

bool dpf_pb_counts_atoms(const dpf_tf_graph *graph, const dpf_node *node, int type) {
  double count;
  return evaluate_vector(graph, node, 1, &count) && count == atoms_of_type(type);
}

bool dpf_pb_slices_type(const dpf_tf_graph *graph, const dpf_node *node, int type, int width) {
  double first = 0;
  for (int t = 0; t < type; t++) first += atoms_of_type(t);
  const double count = atoms_of_type(type);
  return slices(graph, node, 3, (double[]){0, first, 0}, (double[]){-1, count, -1}) ||
         slices(graph, node, 2, (double[]){0, first * width}, (double[]){-1, count * width});
}

int dpf_pb_leading_columns(const dpf_tf_graph *graph, const dpf_node *node) {
  double size[3];
  const bool leading = dpf_constant_values(dpf_tf_operand(graph, node, 2), size, 3) &&
                       size[2] >= 1 && size[2] <= DPF_MAX_LAYER_WIDTH &&
                       slices(graph, node, 3, (double[]){0, 0, 0}, (double[]){-1, -1, size[2]});
  return leading ? (int)size[2] : 0;
}
