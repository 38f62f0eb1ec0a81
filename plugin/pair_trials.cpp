// Which force calls may be trials, and which of those need no forces.
#include <algorithm>
#include <cstring>
#include <utility>

#include "fix.h"
#include "modify.h"
#include "pair_dpforce.h"
#include "update.h"

using namespace LAMMPS_NS;

// These two fixes make their moves before LAMMPS clears the forces for the step's own call. After
// an error in a move, their flag stays up for good, so it counts only on a step when they are due.
bool PairDPForce::is_in_monte_carlo() const {
  const bigint step = update->ntimestep;
  if (step == setup_step) return false;
  return std::any_of(modify->fix, modify->fix + modify->nfix, [step](Fix *fix) {
    if (strcmp(fix->style, "atom/swap") != 0 && strcmp(fix->style, "gcmc") != 0) return false;
    int dimension = 0;
    const auto *is_active = static_cast<const int *>(fix->extract("mc_active", dimension));
    return is_active && *is_active && fix->next_reneighbor == step;
  });
}

// Other Monte Carlo fixes and finite differences call again within a step, and so may the next
// step. A minimizer does too, but moves every atom.
void PairDPForce::recognize_trial(dpp_force_call &call, bool same_step) {
  constexpr int minimizing = 2;
  if (first_of_run) setup_step = update->ntimestep;
  const bool repeats = same_step && !first_of_run && update->whichflag != minimizing;
  const bool in_monte_carlo = is_in_monte_carlo();
  call.may_be_trial = std::exchange(step_had_trials, repeats) || repeats || in_monte_carlo;
  // A fix that adds to the energy could read the forces for that.
  call.energy_only = in_monte_carlo && !call.want_virial && modify->n_energy_global == 0;
}
