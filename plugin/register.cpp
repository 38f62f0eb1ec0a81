// The plugin's entry point.
#include "lammpsplugin.h"
#include "pair_dpforce.h"
#include "version.h"

static void *create_pair(void *lammps) {
  LAMMPS_NS::Pair *pair = new LAMMPS_NS::PairDPForce(static_cast<LAMMPS_NS::LAMMPS *>(lammps));
  return pair;
}

extern "C" void lammpsplugin_init(void *lammps, void *handle, void *register_function) {
  lammpsplugin_t plugin{};
  plugin.version = LAMMPS_VERSION;
  plugin.style = "pair";
  plugin.author = "the dpforce authors";
  plugin.creator.v1 = create_pair;
  plugin.handle = handle;
  const auto add_style = [&](const char *name, const char *info) {
    plugin.name = name;
    plugin.info = info;
    reinterpret_cast<lammpsplugin_regfunc>(register_function)(&plugin, lammps);
  };
  add_style("deepmd", "pair style deepmd, from dpforce " DPFORCE_VERSION);
  add_style("dpforce", "pair style dpforce " DPFORCE_VERSION);
}
