/* How far a committee's forces and virials spread, in DeePMD-kit's definitions. */
#ifndef DPP_OUTPUT_DEVIATION_H
#define DPP_OUTPUT_DEVIATION_H

#include "setup/keywords.h"
#include "support/buffer.h"
#include "support/host.h"
#include "support/units.h"

/* One rank's share of a frame, in eV and angstrom. */
typedef struct {
  dpp_atom_blocks forces; /* a block for each model, with ghosts folded onto their owners */
  const double *virials;  /* [models][9] */
  int owned_count;
  const void *ids; /* [owned_count] of id_size bytes, if `atomic` is on */
  int id_size;
  bool failed; /* some model gave nothing of use */
} dpp_predictions;

typedef struct {
  double id, deviation;
} dpp_atom_deviation;

/* In the deck's units. Whatever could not be computed is infinite, and never NaN. */
typedef struct {
  double columns[6];               /* max, min and RMS for the virial; max, min and mean force */
  const dpp_atom_deviation *atoms; /* by rising ID; only on rank 0, and only for `atomic` */
  size_t atom_count;
} dpp_deviation;

/* Start from {0}. */
typedef struct {
  dpp_buffer sums, own_atoms, all_atoms;
} dpp_deviation_memory;

/* Every rank must call. A failure is this rank's alone. */
bool dpp_deviation_measure(const dpp_predictions *predictions, const dpp_keywords *keywords,
                           const dpp_units *units, const dpp_host *host,
                           dpp_deviation_memory *memory, dpp_deviation *deviation,
                           dpf_error *error);
void dpp_deviation_memory_free(dpp_deviation_memory *memory);

#endif
