/* The parts of the .pb reader.
 *
 * It follows the data flow back from the atomic energies or tensors to the environment ops, and
 * takes each weight from the place where the graph uses it. Any other node on the way is a refusal.
 */
#ifndef DPF_READERS_TENSORFLOW_PB_H
#define DPF_READERS_TENSORFLOW_PB_H

#include "readers/common/fittings.h"
#include "readers/common/parts.h"
#include "readers/tensorflow/tf_graph_pattern.h"

#define DPF_ENVIRONMENT_OPS "ProdEnvMatA ProdEnvMatAMix ProdEnvMatR"
enum { DPF_COORDINATE_INPUT = 0, DPF_TYPE_INPUT = 1, DPF_AVG_INPUT = 5, DPF_STD_INPUT = 6 };

/* In place of one type. */
enum { DPF_ALL_TYPES = -1 };

typedef struct {
  dpf_tf_graph *graph;
  dpf_reading *file;
  dpf_model *model;
  const char *scope; /* before its nodes' names, where a graph holds several models; or "" */
  const dpf_node *environments[DPF_MAX_PARTS]; /* the op of each part */
  /* Each angular part's T, for each type of center or for all. NULL where it is zeros. */
  struct {
    int count;
    const dpf_node *of[DPF_MAX_TYPES];
  } means[DPF_MAX_PARTS];
  /* With a short-range table, binds share, table, table_energy, nets and environment. */
  dpf_match soft_min;
} dpf_pb;

#define DPF_DIPOLE_SCOPE "dipole_charge/"

/* pb.c. One of the model's nodes, by the name that it would have alone in a graph. */
const dpf_node *dpf_pb_find(const dpf_pb *pb, const char *name);
/* Reads the model but for its derivatives. */
bool dpf_pb_read_model(dpf_pb *pb);

enum { DPF_TOTAL, DPF_BY_ATOM, DPF_FORCE, DPF_VIRIAL, DPF_ATOM_VIRIAL, DPF_OUTPUT_COUNT };
typedef struct {
  const dpf_node *of[DPF_OUTPUT_COUNT];
} dpf_pb_outputs;

/* What an output only gives a name and a shape to. */
const dpf_node *dpf_pb_value_of(const dpf_pb *pb, const dpf_node *output);
bool dpf_pb_check_total(const dpf_pb *pb, const dpf_pb_outputs *outputs);
/* Of a model that has its type count. */
bool dpf_pb_read_energy(dpf_pb *pb, const dpf_pb_outputs *outputs);

/* pb_linear.c. Reading checks the derivatives too, and needs the model's types. */
bool dpf_pb_is_linear(const dpf_pb *pb, const dpf_pb_outputs *outputs);
bool dpf_pb_read_linear(const dpf_pb *pb, const dpf_pb_outputs *outputs);

/* pb_features.c: refuses, by name, the features that can be told from single nodes. */
bool dpf_pb_check_features(dpf_tf_graph *graph);

/* pb_net.c. Each reads what ends at `output`, and finds the node that it starts from. */
bool dpf_pb_read_layer(dpf_tf_graph *graph, const dpf_node *output, dpf_layer *layer,
                       const dpf_node **input);
bool dpf_pb_read_net(dpf_tf_graph *graph, const dpf_node *output, dpf_net *net,
                     const dpf_node **input);

/* pb_slices.c. Whether `node` slices these columns from a matrix. */
bool dpf_pb_slices_columns(const dpf_tf_graph *graph, const dpf_node *node, int first, int count);
/* Whether it slices the rows of one type's atoms, or of all, from `width` values for each atom. */
bool dpf_pb_slices_type(const dpf_tf_graph *graph, const dpf_node *node, int type, int width);
/* Whether it is a vector of one number, the count of one type's atoms. */
bool dpf_pb_counts_atoms(const dpf_tf_graph *graph, const dpf_node *node, int type);
/* How many leading columns it slices from a batch of matrices; 0 if it does something else. */
int dpf_pb_leading_columns(const dpf_tf_graph *graph, const dpf_node *node);

/* pb_types.c. Whether the node is the owned atoms' types. */
bool dpf_pb_is_types(const dpf_pb *pb, const dpf_node *node);
/* The constant with a value for each type, if the node gives each atom its type's; else absent. */
const dpf_node *dpf_pb_repeated_by_type(const dpf_pb *pb, const dpf_node *node);
/* If the node picks the rows of a tensor model's sel_type, what it picks from; else the node. */
const dpf_node *dpf_pb_before_selection(const dpf_pb *pb, const dpf_node *node);
/* Whether it is `type >= 0`, which holds for every atom that a back end evaluates. */
bool dpf_pb_is_real_atom_mask(const dpf_pb *pb, const dpf_node *node);
/* The table whose rows `node` looks up by the center's type; absent if it does no such thing. */
const dpf_node *dpf_pb_center_table(const dpf_pb *pb, const dpf_node *node);
/* Reads a look-up of one number for each type of center. NULL after a failure. */
double *dpf_pb_read_type_values(const dpf_pb *pb, const dpf_node *node);

typedef struct {
  int rows, columns;
  double *values;
} dpf_matrix;

/* Evaluates a table that depends on no atom: a type embedding, or a net of one. It must have
 * `least_rows`. */
bool dpf_pb_evaluate_table(const dpf_pb *pb, const dpf_node *node, int least_rows,
                           dpf_matrix *table);

/* The nodes that give one part's entries, for the centers of one type or for all. */
typedef struct {
  const dpf_pb *pb;
  dpf_descriptor *part;
  const dpf_node *environment;
  int center;
  const dpf_node *rows;       /* the centers' environment matrix, once it has been met */
  const dpf_node *mean;       /* their T, in an angular part */
  const dpf_node *exclusions; /* the mask in `rows`, or NULL */
  bool excludes_by_mean;      /* a masked row is the mean of s, and not 0 */
} dpf_pb_block;

/* pb_environment.c. Adds the part of an environment op, with its cutoff, sel and statistics. */
dpf_descriptor *dpf_pb_add_part(dpf_pb *pb, const dpf_node *environment, dpf_form form);
/* Checks that the op takes the graph's own coordinates and types. */
bool dpf_pb_check_inputs(const dpf_pb *pb, const dpf_node *environment);
/* Checks that `rows` is the environment matrix of the block's centers, and notes any mask. */
bool dpf_pb_check_rows(dpf_pb_block *block, const dpf_node *rows);
/* Whether the node slices the slots of one type of neighbor, or of all, from its operand. */
bool dpf_pb_slices_slots(const dpf_pb_block *block, const dpf_node *node, int type);
/* The same as a check, and of the block's rows. */
bool dpf_pb_check_slots(dpf_pb_block *block, const dpf_node *node, int type);
/* Whether the node is a constant with the type of each slot, `repeats` times over. */
bool dpf_pb_is_slot_types(const dpf_pb_block *block, const dpf_node *node, int repeats);
/* Whether it looks up the center's statistics of s, from this input of the environment op. */
bool dpf_pb_looks_up_statistics(const dpf_pb_block *block, const dpf_node *node, int input);
/* Once the block's embeddings are assigned: excludes the pairs that have none, or are masked. */
bool dpf_pb_read_exclusions(const dpf_pb_block *block);

/* pb_descriptor.c. Reads all parts from the nodes that a fitting net's input joins. Each type
 * embedding among those goes into the layout's constants. */
enum {
  DPF_MAX_CONSTANTS = DPF_MAX_PARTS + 1,
  DPF_MAX_PIECES = DPF_MAX_PARTS * DPF_MAX_TYPES + DPF_MAX_CONSTANTS
};
typedef struct {
  dpf_constant_inputs constants[DPF_MAX_CONSTANTS];
  int constant_count, width; /* of all that a net takes before fparam */
} dpf_pb_layout;
bool dpf_pb_read_descriptor(dpf_pb *pb, const dpf_node *const *pieces, int count,
                            dpf_pb_layout *layout);
/* Reads the net or the op with a stored table that ends at `output`, and finds its input. */
bool dpf_pb_read_embedding(const dpf_pb_block *block, const dpf_node *output,
                           dpf_embedding *embedding, const dpf_node **input);
/* The same for the part's next embedding, which the block's centers use for these neighbors. */
bool dpf_pb_add_embedding(const dpf_pb_block *block, const dpf_node *output, int type,
                          const dpf_node **input);
/* Reads the embeddings of all types' slots, which `joined` puts side by side. */
bool dpf_pb_read_joined_embeddings(dpf_pb_block *block, const dpf_node *joined);

/* pb_angular.c and pb_triplets.c. */
bool dpf_pb_read_angular(dpf_pb_block *block, const dpf_node *entries);
bool dpf_pb_read_triplets(dpf_pb_block *block, const dpf_node *entries);

/* pb_attention.c. Moves `features` back past any attention layers. `slots` is the block's R. */
bool dpf_pb_read_attention(const dpf_pb_block *block, const dpf_node *slots,
                           const dpf_node **features);
/* Reads the smoothing weight w. */
bool dpf_pb_read_smoothing(const dpf_pb_block *block, const dpf_node *weight);

/* pb_fitting.c: reads the nets that give `energies`, and all before them. */
bool dpf_pb_read_fittings(dpf_pb *pb, const dpf_node *energies);

/* pb_tensor.c: the same for a dipole or polarizability model. */
bool dpf_pb_read_tensors(dpf_pb *pb, const dpf_node *tensors, bool is_dipole);
/* Lists sel_type in the file's order. Returns its length, or 0 after a failure. */
int dpf_pb_read_sel_type(const dpf_pb *pb, int types[DPF_MAX_TYPES]);

/* pb_long_range.c: once a DPLR graph's energy model is read, reads its charges and dipole model. */
bool dpf_pb_read_long_range(const dpf_pb *pb);

/* pb_short_range.c. Moves `energies` back past any switch to a short-range table. */
bool dpf_pb_match_soft_min(dpf_pb *pb, const dpf_node **energies);
/* Once the parts are read. */
bool dpf_pb_read_short_range(const dpf_pb *pb);
/* Reads a member of a linear_ener that is only a table, with its derivatives. */
bool dpf_pb_read_pair_table(dpf_pb *pb, const dpf_pb_outputs *outputs);

/* pb_derivatives.c: checks that these outputs are the slopes of the energy, or of each component
 * of the tensors' sum, with nothing added. */
bool dpf_pb_check_derivatives(const dpf_pb *pb, const dpf_pb_outputs *given);

#endif
