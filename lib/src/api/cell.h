/* Turns cells into owned and ghost atoms for a back end, and the results back. */
#ifndef DPF_API_CELL_H
#define DPF_API_CELL_H

#include "backend/cell_space.h"

/* All zeros is empty. Its images are kept from one DPF_ATOMS_NEW to the next. */
typedef struct {
  dpf_cell_space *on_host, *on_gpu; /* each NULL until it is needed */
  dpf_cell_space *space;            /* the one in use */
  dpf_cell_arrays arrays;
} dpf_expansion;

/* In host memory. */
typedef struct {
  int frame_count;
  const int *starts; /* as in dpf_joined */
  const dpf_lattice *lattices;
} dpf_cell_shapes;

dpf_status dpf_choose_space(dpf_expansion *expansion, const dpf_setup *setup, bool on_device,
                            dpf_error *error);
/* `positions` lie in the space, as do all arrays below. */
dpf_status dpf_find_images(dpf_expansion *expansion, const dpf_cell_shapes *shapes,
                           const double *positions, dpf_error *error);
/* `frame` and `result` come in with the atoms' arrays, and leave with the images'. */
dpf_status dpf_expand(dpf_expansion *expansion, dpf_frame *frame, dpf_result *result,
                      dpf_error *error);
/* Gives the images' results to the atoms. It is complete after the space's `wait`. */
dpf_status dpf_fold(dpf_expansion *expansion, bool adds_to_forces, dpf_error *error);
void dpf_expansion_free(dpf_expansion *expansion);

/* The same steps for dpf_evaluate_cell. */
typedef struct {
  dpf_expansion expansion;
  dpf_lattice lattice; /* these two as they were at DPF_ATOMS_NEW */
  dpf_cell cell;
} dpf_single_cell;

dpf_status dpf_expand_cell(dpf_single_cell *single, const dpf_setup *setup, const dpf_cell *cell,
                           dpf_frame *frame, dpf_result *result, dpf_error *error);
dpf_status dpf_fold_cell(dpf_single_cell *single, const dpf_result *with_images, dpf_result *result,
                         dpf_error *error);

#endif
