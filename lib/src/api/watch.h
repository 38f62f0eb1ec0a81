/* What the engine itself reads of the caller's atoms, on the host or the GPU, while a type can
 * still appear: their types, and where they were at DPF_ATOMS_NEW, which a new back end does not
 * know. */
#ifndef DPF_API_WATCH_H
#define DPF_API_WATCH_H

#include "backend/cell_space.h"
#include "base/buffer.h"

/* All zeros, with a setup, is empty. */
typedef struct {
  const dpf_setup *setup;
  dpf_cell_space *gpu; /* copies from there; NULL until it is needed */
  dpf_buffer copy, origins;
} dpf_watch;

/* `types` lasts until the watch's next call. */
dpf_status dpf_types_on_host(dpf_watch *watch, const dpf_atoms *atoms, const int **types,
                             dpf_error *error);
dpf_status dpf_note_origins(dpf_watch *watch, const dpf_atoms *atoms, dpf_error *error);
/* Whether an owned atom lies further than `distance` from its origin. */
dpf_status dpf_check_moves(dpf_watch *watch, const dpf_atoms *atoms, double distance,
                           bool *moved_past, dpf_error *error);
void dpf_watch_free(dpf_watch *watch);

#endif
