// The plugin's entry point.
#include <cstdlib>
#include <type_traits>

#include "comm.h"
#include "error.h"
#include "force.h"
#include "modify.h"
#include "pair_dpforce.h"
#include "tensor_styles.h"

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
template <typename Creator>
struct Plugin {
  const char *version, *style, *name, *info, *author;
  Creator create;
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

void warn_if_pair_is_in_use(LAMMPS *lmp, const char *name) {
  if (lmp->comm->me == 0 && lmp->force->pair_match(name, 1, 1))
    lmp->error->warning(FLERR, std::string("dpforce: pair_style ") + name +
                                   " is in use, and stays with the plugin that was loaded earlier "
                                   "until another style replaces it. Load dpforce before "
                                   "pair_style and read_restart.");
}

struct Registry {
  LAMMPS *lmp;
  void *handle, *register_function;

  // LAMMPS gives a name to the first plugin that asks, so that one is erased. Unlike `plugin
  // unload`, this leaves its code and a style that is in use, without which a run would go on with
  // no forces.
  template <typename Creator>
  void add(const char *kind, std::map<std::string, Creator> *styles, const char *name,
           const char *info, Creator create) const {
    const auto owner = styles->find(name);
    if (owner != styles->end() && owner->second == create) return;
    plugin_erase(kind, name);
    if (styles->erase(name) > 0 && std::is_same_v<Creator, Force::PairCreator>)
      warn_if_pair_is_in_use(lmp, name);
    Plugin<Creator> plugin{LAMMPS_RELEASE, kind, name, info, "the dpforce authors", create, handle};
    reinterpret_cast<void (*)(void *, void *)>(register_function)(&plugin, lmp);
  }
};

}  // namespace

#define FROM_DPFORCE ", from dpforce " DPFORCE_VERSION

extern "C" void lammpsplugin_init(void *lammps, void *handle, void *register_function) {
  if (!dpp_fits_lammps({LAMMPS_RELEASE, sizeof(bigint), sizeof(tagint), communicator_size}, lammps))
    return;
  auto *lmp = static_cast<LAMMPS *>(lammps);
  const Registry registry{lmp, handle, register_function};
  auto *pairs = lmp->force->pair_map;
  auto *computes = lmp->modify->compute_map;
  if (claims_deepmd(lmp)) {
    registry.add("pair", pairs, "deepmd", "pair style deepmd" FROM_DPFORCE, create_deepmd);
    registry.add("pair", pairs, "deepmd/kk", "pair style deepmd/kk" FROM_DPFORCE, create_deepmd);
    registry.add("compute", computes, "deeptensor/atom", "compute deeptensor/atom" FROM_DPFORCE,
                 create_compute_deeptensor);
    registry.add("compute", computes, "deepmd/fparam/dedn",
                 "compute deepmd/fparam/dedn" FROM_DPFORCE, create_compute_fparam_slope);
    registry.add("fix", lmp->modify->fix_map, "dplr", "fix dplr" FROM_DPFORCE, create_fix_dplr);
    registry.add("kspace", lmp->force->kspace_map, "pppm/dplr",
                 "kspace style pppm/dplr" FROM_DPFORCE, create_pppm_dplr);
  }
  registry.add("pair", pairs, "dpforce", "pair style dpforce " DPFORCE_VERSION, create_dpforce);
}
