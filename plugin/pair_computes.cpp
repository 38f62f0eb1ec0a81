// LAMMPS's computes that would give wrong values with a many-body model.
#include <cstring>

#include "compute.h"
#include "modify.h"
#include "pair_dpforce.h"

using namespace LAMMPS_NS;

namespace {

// The members of compute heat/flux, which are private, and whose header is not installed.
struct HeatFluxMembers {
  const char *ids[3];
  const Compute *kinetic, *potential, *stress;
};

// The members are only compared, never followed. If they have moved in some LAMMPS, so that they
// name no centroid/stress/atom, every stress/atom is suspect.
const Compute *symmetric_stress_of(const Compute *flux, const std::vector<Compute *> &computes) {
  enum { SIX_COMPONENTS = 1, NINE_COMPONENTS = 2 };
  HeatFluxMembers members{};
  memcpy(&members, reinterpret_cast<const char *>(flux) + sizeof(Compute), sizeof members);
  const Compute *suspect = nullptr;
  for (const Compute *compute : computes) {
    if (compute->pressatomflag == SIX_COMPONENTS) suspect = compute;
    if (compute == members.stress && compute->pressatomflag)
      return compute->pressatomflag == NINE_COMPONENTS ? nullptr : compute;
  }
  return suspect;
}

}  // namespace

// Computes are initialised after the pair style, so this waits for a run's first force call.
void PairDPForce::refuse_wrong_computes() {
  const std::vector<Compute *> &computes = modify->get_compute_list();
  const bool passes_messages = style.committee.info.passes_messages;
  for (const Compute *compute : computes) {
    if (strcmp(compute->style, "heat/flux") != 0) continue;
    if (passes_messages)
      fail_everywhere(std::string("compute ") + compute->id +
                      " is of style heat/flux, which is wrong for a model that passes messages: no "
                      "per-atom virial holds the energy that they carry past the cutoff");
    if (const Compute *stress = symmetric_stress_of(compute, computes))
      fail_everywhere(std::string("compute ") + compute->id + " takes its heat flux from compute " +
                      stress->id + ", of style " + stress->style +
                      ", which is wrong for a many-body model; use centroid/stress/atom there");
  }
  if (num_tally_compute > 0)
    fail_everywhere(std::string("compute ") + list_tally_compute[0]->style +
                    " needs pairwise terms, which the model does not have. " +
                    (passes_messages
                         ? ""
                         : "For a heat flux, use compute heat/flux with centroid/stress/atom. ") +
                    "To tally only the other sub-styles of a hybrid, use pair_modify pair " +
                    (named_deepmd ? "deepmd" : "dpforce") + " compute/tally no");
}
