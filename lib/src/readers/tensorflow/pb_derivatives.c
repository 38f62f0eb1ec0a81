/* The forces and virials are sums: a term for each part, from TensorFlow's own gradient, and then
 * two for a short-range table. */
#include "readers/tensorflow/pb.h"

typedef struct {
  const dpf_pb *pb;
  const dpf_node *force, *virial, *atom_virial;
} outputs;

/* The node whose output `port` is term number `index` of ((t0 + t1) + t2) + ... */
static const dpf_node *term_of(const dpf_pb *pb, const dpf_node *output, int index, int port) {
  if (!dpf_node_is(output, "Reshape Identity")) return output;
  const int count = pb->model->part_count + (pb->model->short_range.cubics ? 2 : 0);
  for (int later = count - 1; later > 0 && later >= index; later--) {
    output = dpf_tf_operand(pb->graph, output, 0);
    if (!dpf_node_is(output, "Add")) return dpf_absent_node();
  }
  return dpf_tf_source(pb->graph, output, index > 0, port);
}

static bool check_virial(const outputs *all, int index, dpf_match *match, const char *pattern) {
  const dpf_node *virial = term_of(all->pb, all->virial, index, 0);
  return dpf_expect(match, virial, pattern, "the virial of the forces") &&
         (term_of(all->pb, all->atom_virial, index, 1) == virial ||
          DPF_UNEXPECTED(all->pb->graph, all->atom_virial, "the atomic virials of the forces"));
}

#define FORCE_OPERANDS "(gradient, environment:1, environment:3, #t_natoms)"
#define VIRIAL_OPERANDS "(gradient, environment:1, environment:2, environment:3, #t_natoms)"

static bool check_part(const outputs *all, int index) {
  const dpf_pb *pb = all->pb;
  const bool radial = pb->model->parts[index].form == DPF_RADIAL;
  dpf_match match = {.graph = pb->graph};
  dpf_bind(&match, "environment", pb->environments[index]);
  if (!dpf_expect(&match, term_of(pb, all->force, index, 0),
                  radial ? "ProdForceSeR" FORCE_OPERANDS : "ProdForceSeA" FORCE_OPERANDS,
                  "the forces of a descriptor"))
    return false;
  if (!dpf_node_is_gradient(dpf_bound(&match, "gradient")))
    return DPF_UNEXPECTED(pb->graph, dpf_bound(&match, "gradient"), "the gradient of the energy");
  return check_virial(all, index, &match,
                      radial ? "ProdVirialSeR" VIRIAL_OPERANDS : "ProdVirialSeA" VIRIAL_OPERANDS);
}

static bool check_short_range(const outputs *all, int index) {
  const dpf_pb *pb = all->pb;
  dpf_match match = pb->soft_min;
  const dpf_node *table = dpf_bound(&match, "table");
  return dpf_expect(&match, term_of(pb, all->force, index, 0),
                    "SoftMinForce(gap=Sub(table_energy, nets), share:1, environment:3, #t_natoms)",
                    "the forces of the short-range blend") &&
         check_virial(all, index, &match,
                      "SoftMinVirial(gap, share:1, environment:2, environment:3, #t_natoms)") &&
         dpf_expect(&match, term_of(pb, all->virial, index + 1, 0), "Sum(table:2, 1)",
                    "the virial of the short-range table") &&
         ((term_of(pb, all->force, index + 1, 1) == table &&
           term_of(pb, all->atom_virial, index + 1, 2) == table) ||
          DPF_UNEXPECTED(pb->graph, all->force, "the forces of the short-range table"));
}

static bool check_outputs(const outputs *all) {
  const dpf_model *model = all->pb->model;
  for (int p = 0; p < model->part_count; p++)
    if (!check_part(all, p)) return false;
  return !model->short_range.cubics || check_short_range(all, model->part_count);
}

/* A tensor model joins the outputs for its components. */
static const dpf_node *component_of(const dpf_pb *pb, const dpf_node *output, int component) {
  const int size = dpf_tensor_size(pb->model->tensor.form);
  return dpf_node_is(output, "ConcatV2") && dpf_node_input_count(output) == size + 1
             ? dpf_tf_find(pb->graph, output->inputs[component])
             : output;
}

bool dpf_pb_check_derivatives(const dpf_pb *pb, const dpf_pb_outputs *given) {
  const dpf_node *force = given->of[DPF_FORCE], *virial = given->of[DPF_VIRIAL];
  const dpf_node *atom_virial = given->of[DPF_ATOM_VIRIAL];
  for (int c = 0; c < dpf_tensor_size(pb->model->tensor.form); c++)
    if (!check_outputs(&(outputs){pb, component_of(pb, force, c), component_of(pb, virial, c),
                                  component_of(pb, atom_virial, c)}))
      return false;
  return pb->model->tensor.form || check_outputs(&(outputs){pb, force, virial, atom_virial});
}
