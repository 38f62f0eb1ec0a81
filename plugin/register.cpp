// The plugin's entry point.
#include <cstdlib>

#include "comm.h"
#include "error.h"
#include "force.h"
#include "pair_dpforce.h"

extern "C" {
#include "loading/lammps_build.h"
}

// From plugin.h, which an installed LAMMPS leaves out.
namespace LAMMPS_NS {
void plugin_erase(const char *style, const char *name);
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

// LAMMPS gives a name to the first plugin that asks. Unlike `plugin unload`, this leaves that
// plugin's code and a style that is in use, without which a run would go on with no forces.
void vacate(LAMMPS *lmp, const char *name) {
  plugin_erase("pair", name);
  if (lmp->force->pair_map->erase(name) == 0 || lmp->comm->me != 0) return;
  if (lmp->force->pair_match(name, 1, 1))
    lmp->error->warning(FLERR, std::string("dpforce: pair_style ") + name +
                                   " is in use, and stays with the plugin that was loaded earlier "
                                   "until another style replaces it. Load dpforce before "
                                   "pair_style and read_restart.");
}

bool has_style(LAMMPS *lmp, const char *name, Force::PairCreator create) {
  const auto owner = lmp->force->pair_map->find(name);
  return owner != lmp->force->pair_map->end() && owner->second == create;
}

}  // namespace

extern "C" void lammpsplugin_init(void *lammps, void *handle, void *register_function) {
  if (!dpp_fits_lammps({LAMMPS_RELEASE, sizeof(bigint), sizeof(tagint), communicator_size}, lammps))
    return;
  auto *lmp = static_cast<LAMMPS *>(lammps);
  const auto add_style = [&](const char *name, const char *info, Force::PairCreator create) {
    if (has_style(lmp, name, create)) return;
    vacate(lmp, name);
    Plugin plugin{LAMMPS_RELEASE, "pair", name, info, "the dpforce authors", create, handle};
    reinterpret_cast<void (*)(Plugin *, void *)>(register_function)(&plugin, lammps);
  };
  if (claims_deepmd(lmp)) {
    add_style("deepmd", "pair style deepmd, from dpforce " DPFORCE_VERSION, create_deepmd);
    add_style("deepmd/kk", "pair style deepmd/kk, from dpforce " DPFORCE_VERSION, create_deepmd);
  }
  add_style("dpforce", "pair style dpforce " DPFORCE_VERSION, create_dpforce);
}
