/* The warning about atoms that nearly touch, which is how a model's collapse begins. A rank tells
 * stderr at once, because LAMMPS may lose atoms and stop before the ranks next compare findings. */
#ifndef DPP_OUTPUT_CLOSE_PAIR_H
#define DPP_OUTPUT_CLOSE_PAIR_H

#include "setup/type_map.h"

/* This rank's closest pair in this run. Start from {0}. */
typedef struct {
  double distance; /* A; 0 if none was close */
  dpf_error description;
  bool told;
} dpp_close_pair;

void dpp_close_pair_note(dpp_close_pair *pair, const dpf_result *result, const dpf_atoms *atoms,
                         const dpp_type_map *map, int64_t step);
/* Every rank must call, after each run. */
void dpp_close_pair_summarise(dpp_close_pair *pair, const dpp_host *host);

#endif
