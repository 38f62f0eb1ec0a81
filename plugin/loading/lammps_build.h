/* Whether the LAMMPS that loads the plugin is the one that it was compiled for. */
#ifndef DPP_LOADING_LAMMPS_BUILD_H
#define DPP_LOADING_LAMMPS_BUILD_H

#include <stdbool.h>

/* What decides the layout of LAMMPS's classes. */
typedef struct {
  const char *release;          /* such as "4 Feb 2025" */
  int bigint_size, tagint_size; /* bytes */
  int communicator_size;        /* of MPI_Comm, in bytes; 0 without MPI */
} dpp_lammps_build;

/* Uses LAMMPS's C interface alone. If the answer is no, the first rank says why on stderr. */
bool dpp_fits_lammps(dpp_lammps_build compiled_for, void *lammps);

#endif
