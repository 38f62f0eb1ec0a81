#include "loading/lammps_build.h"

#include <stdio.h>
#include <string.h>

#include "library.h"
#include "loading/missing_symbol.h"
#include "support/text.h"

/* Of the two families of MPI, one has integers for handles and the other has pointers. */
static const char *mpi_name(int communicator_size) {
  if (communicator_size == 0) return "no MPI";
  return communicator_size == sizeof(int) ? "MPICH or a derivative" : "Open MPI";
}

static dpp_text describe(dpp_lammps_build build) {
  dpp_text text = {0};
  dpp_append(&text, "LAMMPS %s, %s%s, %s", build.release, build.tagint_size == 8 ? "big" : "small",
             build.bigint_size == 8 ? "big" : "small", mpi_name(build.communicator_size));
  return text;
}

bool dpp_fits_lammps(dpp_lammps_build compiled_for, void *lammps) {
  const char *release = lammps_extract_global(lammps, "lammps_version");
  const dpp_text ours = describe(compiled_for);
  const dpp_text theirs = describe((dpp_lammps_build){
      release ? release : "of an old release", lammps_extract_setting(lammps, "bigint"),
      lammps_extract_setting(lammps, "tagint"), lammps_config_has_mpi_support()});
  const bool same = strcmp(ours.chars, theirs.chars) == 0;
  const char *missing = same ? dpp_missing_symbol() : NULL;
  if (same && !missing) return true;
  if (lammps_extract_setting(lammps, "universe_rank") > 0) return false;
  (void)fprintf(stderr,
                "dpforce: no pair style was added, because the plugin does not fit this LAMMPS.\n"
                "  compiled for: %s\n"
                "  loaded into:  %s%s%s\n"
                "  Build dpforce again, with this LAMMPS's headers, MPI and C++ library.\n",
                ours.chars, theirs.chars, missing ? ", which lacks " : "", missing ? missing : "");
  return false;
}
