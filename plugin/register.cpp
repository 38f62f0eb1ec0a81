// The plugin's entry point.
#include <cstdlib>

#include "comm.h"
#include "error.h"
#include "force.h"
#include "pair_dpforce.h"

extern "C" {
#include "loading/lammps_build.h"
}

using namespace LAMMPS_NS;

namespace {

// The layout of lammpsplugin_t, whose header an installed LAMMPS leaves out.
struct Plugin {
  const char *version, *style, *name, *info, *author;
  Force::PairCreator create;
  void *handle;
};

#ifdef MPI_STUBS
constexpr int communicator_size = 0;
#else
constexpr int communicator_size = sizeof(MPI_Comm);
#endif

Pair *create_deepmd(LAMMPS *lmp) { return new PairDPForce(lmp, true); }
Pair *create_dpforce(LAMMPS *lmp) { return new PairDPForce(lmp, false); }

bool claims_deepmd(LAMMPS *lmp) {
  const char *set = std::getenv("DPFORCE_CLAIM_DEEPMD");
  const std::string claim = set && *set ? set : "1";
  if (claim != "0" && claim != "1")
    lmp->error->all(FLERR, "dpforce: DPFORCE_CLAIM_DEEPMD must be 0 or 1, not '" + claim + "'");
  return claim == "1";
}

bool is_taken(LAMMPS *lmp, const char *name, Force::PairCreator ours) {
  const auto owner = lmp->force->pair_map->find(name);
  return owner != lmp->force->pair_map->end() && owner->second != ours;
}

// Whatever has taken both names is another copy of dpforce.
void warn_if_deepmd_is_taken(LAMMPS *lmp) {
  if (lmp->comm->me != 0 || !is_taken(lmp, "deepmd", create_deepmd) ||
      is_taken(lmp, "dpforce", create_dpforce))
    return;
  lmp->error->warning(FLERR,
                      "dpforce: pair_style deepmd belongs to a plugin that was loaded earlier. To "
                      "run dpforce, use pair_style dpforce, or put `plugin unload pair deepmd` "
                      "before `plugin load`, or put dpforce first on LAMMPS_PLUGIN_PATH. "
                      "DPFORCE_CLAIM_DEEPMD=0 silences this.");
}

}  // namespace

extern "C" void lammpsplugin_init(void *lammps, void *handle, void *register_function) {
  if (!dpp_fits_lammps({LAMMPS_RELEASE, sizeof(bigint), sizeof(tagint), communicator_size}, lammps))
    return;
  const auto add_style = [&](const char *name, const char *info, Force::PairCreator create) {
    Plugin plugin{LAMMPS_RELEASE, "pair", name, info, "the dpforce authors", create, handle};
    reinterpret_cast<void (*)(Plugin *, void *)>(register_function)(&plugin, lammps);
  };
  auto *lmp = static_cast<LAMMPS *>(lammps);
  if (claims_deepmd(lmp)) {
    add_style("deepmd", "pair style deepmd, from dpforce " DPFORCE_VERSION, create_deepmd);
    warn_if_deepmd_is_taken(lmp);
  }
  add_style("dpforce", "pair style dpforce " DPFORCE_VERSION, create_dpforce);
}
