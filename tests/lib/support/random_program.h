/* Models that pass messages, from a test's own forward program, and atoms to run them on. */
#ifndef RANDOM_PROGRAM_H
#define RANDOM_PROGRAM_H

#include "graph/message.h"
#include "support/outcome.h"

enum { PROGRAM_TYPES = 3 };

/* A zero stands for the default. */
typedef struct {
  dpf_array (*forward)(dpf_builder *b, const void *recipe);
  int width, edge_width, angle_width; /* for `forward` to use as it likes */
  int layers;
  int sel[DPF_MAX_EDGE_SETS]; /* by default, enough */
  bool excludes;              /* pairs of types 0 and 1 */
  bool takes_parameters;      /* fparam, aparam and charge_spin */
  int atoms_per_side;
  struct {
    int lmax, blocks, streams, heads, ranks;
    bool norms_streams;
  } dpa4;
} program_recipe;

/* The edge sets reach 4.5, 3.4 and 2.6 A, and the second has the exponential switch. */
dpf_model *program_model(program_recipe recipe);
/* A shaken cubic lattice, with its ghosts. */
sample program_atoms(const dpf_model *model);
dpf_frame program_frame(const sample *atoms);
outcome program_outcome(dpf_engine *engine, const sample *atoms);
dpf_engine *recomputing_engine(const dpf_model *model);

/* For `forward`. The same calls give the same numbers on every device. */
const double *some_numbers(dpf_builder *b, int seed, int count, double size);
dpf_array some_layer(dpf_builder *b, int seed, dpf_array x, int outputs, dpf_activation_kind kind);
dpf_array some_type_vectors(dpf_builder *b, int seed, int rows, int width);
/* Each center's sum of its edges' rows, times the switch. */
dpf_array switched_sum(dpf_builder *b, dpf_array x, const dpf_geometry_arrays *geometry);

/* Layers in the manner of DPA-3. The last leaves its edges and angles as they are. */
dpf_array rounds_of_messages(dpf_builder *b, const void *recipe);
/* DPA-4 with up to two blocks. If it takes parameters, it also has a bridge to ZBL. */
dpf_array random_dpa4(dpf_builder *b, const void *given);

#endif
