/* Turns a cell into owned and ghost atoms for a back end, and the results back. */
#ifndef DPF_API_CELL_H
#define DPF_API_CELL_H

#include "api/images.h"
#include "backend/cell_space.h"

/* All zeros is empty. It is kept from one DPF_ATOMS_NEW to the next. */
typedef struct {
  dpf_cell cell; /* as it was then */
  dpf_cell_space *space;
  dpf_buffer host_positions;
  dpf_images images;
  dpf_cell_arrays arrays;
} dpf_expansion;

/* Points `atoms` at the images. `result` comes in with the caller's arrays, and leaves with the
 * images'. */
dpf_status dpf_expand_cell(dpf_expansion *expansion, const dpf_setup *setup, const dpf_cell *cell,
                           dpf_atoms *atoms, dpf_result *result, dpf_error *error);
dpf_status dpf_fold_cell(dpf_expansion *expansion, const dpf_result *with_images,
                         dpf_result *result, dpf_error *error);
void dpf_expansion_free(dpf_expansion *expansion);

#endif
