/* Builds a model from DeePMD-kit's PyTorch classes, be they in a .pth, a .pt2 or a .pt file.
 *
 * It takes the attributes that the file's code was made from, and never opens that code. The
 * training input that a frozen file also holds may be absent or out of date, and is not used. */
#ifndef DPF_READERS_PYTORCH_MODULES_PYTORCH_H
#define DPF_READERS_PYTORCH_MODULES_PYTORCH_H

#include "readers/common/fittings.h"
#include "readers/common/parts.h"
#include "readers/pytorch/container/archive.h"
#include "readers/pytorch/container/module_view.h"

typedef struct {
  dpf_view view;
  dpf_model *model;
  bool exportable;     /* the model is one of `dp --pt-expt` */
  bool on_graph;       /* the code takes a list of all pairs, and knows no slots */
  bool ignores_tables; /* the code evaluates the nets, even if the file has tables */

  /* Of a fitting net as the file has it, so far. */
  int input_count, constant_count;
  dpf_constant_inputs constants[DPF_MAX_PARTS + 1];
} dpf_pytorch;

/* pth.c, pt2.c and pt.c. They leave their status in `file`. */
void dpf_read_pth(dpf_archive *archive, dpf_reading *file, dpf_model *model);
void dpf_read_pt2(dpf_archive *archive, dpf_reading *file, dpf_model *model);
void dpf_read_pt(dpf_archive *archive, const char *wanted_head, dpf_reading *file,
                 dpf_model *model);

#define DPF_OTHER_BRIDGE "an inner_potential in a linear_ener other than its sum with DPA-4"
#define DPF_TENSOR_ELSEWHERE \
  "a dipole or a polarizability on DPA-2, DPA-3, DPA-4 or DPA4C, or in a sum"
#define DPF_DATA_MODIFIER "a data modifier, such as a long-range part (DPLR)"

/* classes.c */
typedef enum {
  DPF_CLASS_ENERGY_MODEL,
  DPF_CLASS_TENSOR_MODEL,
  DPF_CLASS_MODEL_SETTINGS,
  DPF_CLASS_SUM_SETTINGS,
  DPF_CLASS_REPULSION_SETTINGS,
  DPF_CLASS_TABLE_SETTINGS,
  DPF_CLASS_PT2_ROOT,
  DPF_CLASS_PT2_METADATA,
  DPF_CLASS_ATOMIC_MODEL,
  DPF_CLASS_SEZM_MODEL,
  DPF_CLASS_SEZM_ATOMIC_MODEL,
  DPF_CLASS_SUM,
  DPF_CLASS_REPULSION,
  DPF_CLASS_ATOMIC_NUMBERS,
  DPF_CLASS_ZBL,
  DPF_CLASS_PAIR_MODEL,
  DPF_CLASS_PAIR_TABLE,
  DPF_CLASS_HYBRID,
  DPF_CLASS_SE_A,
  DPF_CLASS_SE_A_BLOCK,
  DPF_CLASS_SE_R,
  DPF_CLASS_SE_T,
  DPF_CLASS_SE_T_BLOCK,
  DPF_CLASS_DPA1,
  DPF_CLASS_DPA1_V2,
  DPF_CLASS_DPA1_BLOCK,
  DPF_CLASS_THREE_BODY_BLOCK,
  DPF_CLASS_DPA2,
  DPF_CLASS_REPINIT_SETTINGS,
  DPF_CLASS_REPINIT,
  DPF_CLASS_REPFORMERS,
  DPF_CLASS_REPFORMER_LAYER,
  DPF_CLASS_ATTENTION_MAP,
  DPF_CLASS_ATTENTION_HEADS,
  DPF_CLASS_IDENTITY,
  DPF_CLASS_DPA3,
  DPF_CLASS_REPFLOWS,
  DPF_CLASS_REPFLOW_LAYER,
  DPF_CLASS_ENVIRONMENT,
  DPF_CLASS_DPA4,
  DPF_CLASS_DPA4_FITTING,
  DPF_CLASS_GATED_NET,
  DPF_CLASS_DPA4C,
  DPF_CLASS_DPA4C_TABLES,
  DPF_CLASS_DPA4C_BASIS,
  DPF_CLASS_DPA4C_BASIS_SETTINGS,
  DPF_CLASS_VECTOR_TABLE,
  DPF_CLASS_VECTOR_TABLE_SETTINGS,
  DPF_CLASS_SWIGLU,
  DPF_CLASS_BARE_LAYER,
  DPF_CLASS_PAIR_FILM,
  DPF_CLASS_READOUT,
  DPF_CLASS_CHARGE_STATE,
  DPF_CLASS_COMPRESSION,
  DPF_CLASS_TYPE_EMBEDDING_HOLDER,
  DPF_CLASS_TYPE_EMBEDDING,
  DPF_CLASS_ATTENTION,
  DPF_CLASS_ATTENTION_ROUND,
  DPF_CLASS_GATED_ATTENTION,
  DPF_CLASS_LAYER_NORM,
  DPF_CLASS_FITTING,
  DPF_CLASS_DIPOLE_FITTING,
  DPF_CLASS_POLAR_FITTING,
  DPF_CLASS_NETS,
  DPF_CLASS_EMBEDDING_NET,
  DPF_CLASS_FITTING_NET,
  DPF_CLASS_LAYER,
  DPF_CLASS_ACTIVATION
} dpf_class;

bool dpf_is_of_class(const dpf_view *view, const dpf_py *module, dpf_class expected);
/* Refuses, by name, a module that is of another class or a later version, or that has an attribute
 * which is unknown or turns on something that is not evaluated. Passes anything for a class that
 * the format lacks. */
bool dpf_check_class(const dpf_view *view, const dpf_py *module, dpf_class expected);

/* model.c. `atomic` is the module that gives each atom's energy or tensor. */
bool dpf_build_pytorch_model(dpf_pytorch *self, const dpf_py *atomic);
/* Of one term of a `whole` model. It may repeat that one's types and exclusions, but have no
 * others. */
bool dpf_check_term(dpf_pytorch *self, const dpf_py *whole, const dpf_py *term, dpf_class expected,
                    const bool *absent_pairs);
bool dpf_read_nets(dpf_pytorch *self, const dpf_py *atomic, const bool *absent_pairs);
/* Fills in the rows of the model's short-range table. */
bool dpf_read_pair_table(dpf_pytorch *self, const dpf_py *term);
/* Adds a module's out_bias to the nets' energy, to the table's, or to both. out_std is unused. */
bool dpf_add_out_bias(dpf_pytorch *self, const dpf_py *atomic, dpf_net *nets, double *biases);
/* Whether a sum with this term adds an out_bias of its own. */
bool dpf_sum_has_bias(const dpf_pytorch *self, const dpf_py *term);
bool dpf_exclude_atoms(dpf_pytorch *self, const dpf_py *atomic);

/* linear.c. A linear_ener, unless it is that of DPA-4 and ZBL. */
bool dpf_is_linear(const dpf_view *view, const dpf_py *atomic);
bool dpf_read_pytorch_linear(dpf_pytorch *self, const dpf_py *atomic, const bool *absent_pairs);

/* net.c. The list of a NetworkCollection's `count` nets, or NULL after a failure. */
const dpf_py *dpf_list_nets(dpf_pytorch *self, const dpf_py *collection, int count);
bool dpf_read_dense_net(dpf_pytorch *self, const dpf_py *module, dpf_class kind, dpf_net *net);
bool dpf_read_dense_layer(dpf_pytorch *self, const dpf_py *module, dpf_layer *layer);

/* type_embedding.c */
typedef struct {
  int size;
  double *values; /* [count + 1][size]; the last row is zeros */
} dpf_type_vectors;

bool dpf_read_type_vectors(dpf_pytorch *self, const dpf_py *holder, int count,
                           dpf_type_vectors *vectors);
/* Makes the center's vector the fitting net's next inputs. */
void dpf_give_type_vectors(dpf_pytorch *self, const dpf_type_vectors *vectors);

/* exclusions.c. Flags by type, or by center type * type_count + type; NULL after a failure.
 * `path` leads to the .pth's mask or the .pt2's list. */
bool *dpf_read_excluded_types(dpf_pytorch *self, const dpf_py *module, const char *path);
bool *dpf_read_excluded_pairs(dpf_pytorch *self, const dpf_py *module, const char *path);

/* descriptor.c. Adds the parts. `absent_pairs` are the model's pair_exclude_types. */
bool dpf_read_pytorch_descriptor(dpf_pytorch *self, const dpf_py *module, const bool *absent_pairs);
bool dpf_counts_empty_slots(const dpf_model *model, const dpf_descriptor *part);
/* How many neighbors, and out to where, DeePMD-kit finds for the whole descriptor. */
int dpf_listed_count(const dpf_model *model);
double dpf_listed_radius(const dpf_model *model);

/* dpa1.c. Completes a part that has its statistics, its embedding and its axis. */
bool dpf_read_dpa1(dpf_pytorch *self, const dpf_py *module, const dpf_py *block,
                   dpf_descriptor *part);

/* dpa2.c and dpa3.c. Each gives the model its message_passing. */
bool dpf_read_dpa2(dpf_pytorch *self, const dpf_py *module, const bool *absent_pairs);
bool dpf_read_dpa3(dpf_pytorch *self, const dpf_py *module, const bool *absent_pairs);

/* dpa4.c. Reads the descriptor and the fitting net. pt_dpa4.c and pt2_dpa4.c give the descriptor,
 * and a gated fitting net, this class and their settings as `config`. A descriptor that is bridged
 * to ZBL also has a `bridge`, with r_inner and r_outer. */
#define DPF_DPA4_CLASS "DPA-4 with settings"
bool dpf_read_dpa4(dpf_pytorch *self, const dpf_py *atomic, const bool *absent_pairs);

/* dpa4c.c */
bool dpf_read_dpa4c(dpf_pytorch *self, const dpf_py *module, const bool *absent_pairs);

/* fitting.c */
#define DPF_FITTING_PATH "fitting_net|fitting"
#define DPF_FITTING_EXCLUSIONS "emask.type_mask|exclude_types"
bool dpf_read_pytorch_fitting(dpf_pytorch *self, const dpf_py *module);

/* tensor.c */
bool dpf_is_tensor_fitting(const dpf_view *view, const dpf_py *module);
/* Reads a whole dipole or polarizability model. `absent_types` are its atom_exclude_types. */
bool dpf_read_pytorch_tensor(dpf_pytorch *self, const dpf_py *atomic, const bool *absent_pairs,
                             const bool *absent_types);

#endif
