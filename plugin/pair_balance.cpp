// `balance` and `fix balance` with `weight neigh` sum the row lengths of the pair style's list.
// Where that list is not built, it gets lengths and no rows, and only while weights are in use.
#include <algorithm>
#include <cstring>

#include "atom.h"
#include "fix.h"
#include "modify.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair_dpforce.h"
#include "update.h"

using namespace LAMMPS_NS;

// A rank's weight is a mean over its atoms, which this many give to a percent or two.
constexpr int most_samples = 256;

static int count_neighbors(const Atom &atom, int center, double reach) {
  const double *from = atom.x[center], *to = atom.x[0];
  int count = 0;
  for (int j = 0; j < atom.nlocal + atom.nghost; j++, to += 3) {
    const double x = to[0] - from[0], y = to[1] - from[1], z = to[2] - from[2];
    count += j != center && x * x + y * y + z * z <= reach * reach;
  }
  return count;
}

void PairDPForce::count_for_balancing() {
  if (!balancing_has_weights || !list || list_is_built || list->copy) return;
  const int owned = atom->nlocal, stride = (owned + most_samples - 1) / most_samples;
  list->grow(owned, owned + atom->nghost);
  list->inum = owned;
  for (int i = 0; i < owned; i++) {
    list->ilist[i] = i;
    list->firstneigh[i] = nullptr;
    list->numneigh[i] =
        i % stride ? list->numneigh[i - 1] : count_neighbors(*atom, i, cutoff + neighbor->skin);
  }
}

// Both commands make a fix to hold the weights, then initialise LAMMPS, and then read the list.
void PairDPForce::prepare_balancing() {
  const std::vector<Fix *> &fixes = modify->get_fix_list();
  balancing_has_weights = std::any_of(fixes.begin(), fixes.end(), [](const Fix *fix) {
    return utils::strmatch(fix->id, "IMBALANCE_WEIGHTS$");
  });
  count_for_balancing();
}

// A fix with no step of its own balances whenever LAMMPS reneighbors.
void PairDPForce::count_if_balancing_is_next(bool reneighbored) {
  if (!balancing_has_weights) return;
  for (const Fix *fix : modify->get_fix_list())
    if (strcmp(fix->style, "balance") == 0 &&
        (fix->force_reneighbor ? fix->next_reneighbor == update->ntimestep + 1 : reneighbored))
      count_for_balancing();
}
