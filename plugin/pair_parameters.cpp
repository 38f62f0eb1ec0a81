// fparam and aparam from LAMMPS's computes and fixes, which are looked up at every force call.
#include <algorithm>
#include <cstring>

#include "atom.h"
#include "compute.h"
#include "domain.h"
#include "error.h"
#include "fix.h"
#include "modify.h"
#include "pair_dpforce.h"

#ifdef LAMMPS_HAS_TTM_HEADER
#include "EXTRA-FIX/fix_ttm.h"
#endif

extern "C" {
#include "electron_grid.h"
}

using namespace LAMMPS_NS;

namespace {

#ifdef LAMMPS_HAS_TTM_HEADER
// fix ttm keeps its grid protected, but a subclass may form pointers to those members.
struct TTMMembers : FixTTM {
  static dpp_electron_grid grid_of(const FixTTM &fix, const Domain &box) {
    return {(fix.*&TTMMembers::T_electron)[0][0],
            {fix.*&TTMMembers::nxgrid, fix.*&TTMMembers::nygrid, fix.*&TTMMembers::nzgrid},
            box.boxlo,
            box.prd};
  }
};

dpp_electron_grid electron_grid_of(const Fix &ttm, LAMMPS &lmp) {
  return TTMMembers::grid_of(static_cast<const FixTTM &>(ttm), *lmp.domain);
}
#else
dpp_electron_grid electron_grid_of(const Fix &, LAMMPS &lmp) {
  lmp.error->all(FLERR,
                 "dpforce: the keyword ttm needs a plugin that was built with LAMMPS's source, "
                 "because its installed headers lack fix_ttm.h");
}
#endif

// A compute or fix that a keyword names.
class Source {
 public:
  Source(LAMMPS *lammps, const dpp_source &keyword) : lmp(lammps), source(keyword) {}

  void read_compute(double *values) const {
    Compute *compute = find_compute();
    const bool scalar = source.count == 1;
    require(scalar ? compute->scalar_flag : compute->vector_flag,
            scalar ? "has no scalar" : "has no vector");
    invoke_afresh(compute, [&] {
      if (scalar) values[0] = compute->compute_scalar();
      else compute->compute_vector();
    });
    if (scalar) return;
    require(compute->size_vector >= source.count, "has too short a vector");
    std::copy_n(compute->vector, source.count, values);
  }

  void read_compute_per_atom(double *values) const {
    Compute *compute = find_compute();
    const bool vector = source.count == 1;
    require(compute->peratom_flag, "has no per-atom values");
    require(vector ? compute->size_peratom_cols == 0 : compute->size_peratom_cols >= source.count,
            vector ? "has no per-atom vector" : "has too few per-atom columns");
    invoke_afresh(compute, [&] { compute->compute_peratom(); });
    for (int i = 0; i < lmp->atom->nlocal; i++)
      values = std::copy_n(vector ? &compute->vector_atom[i] : compute->array_atom[i], source.count,
                           values);
  }

  void read_fix(double *values) const {
    Fix *fix = find_fix();
    if (source.index == 0) {
      require(fix->scalar_flag, "has no scalar");
      std::fill_n(values, source.count, fix->compute_scalar());
      return;
    }
    require(fix->vector_flag, "has no vector");
    require(source.index - 1 <= fix->size_vector - source.count, "has too short a vector");
    for (int k = 0; k < source.count; k++) values[k] = fix->compute_vector(source.index - 1 + k);
  }

  void read_ttm(double *value) const {
    const dpp_electron_grid grid = electron_grid_of(find_ttm(), *lmp);
    *value = dpp_mean_electron_temperature(&grid);
  }

  void read_ttm_per_atom(double *values) const {
    const Fix &fix = find_ttm();
    const dpp_electron_grid grid = electron_grid_of(fix, *lmp);
    const Atom &atom = *lmp->atom;
    for (int i = 0; i < atom.nlocal; i++)
      values[i] = atom.mask[i] & fix.groupbit ? dpp_electron_temperature_at(&grid, atom.x[i]) : 0;
  }

 private:
  LAMMPS *lmp;
  const dpp_source &source;

  void require(bool ok, const char *otherwise) const {
    if (!ok) fail(otherwise);
  }

  [[noreturn]] void fail(const char *cause) const {
    lmp->error->all(FLERR, std::string("dpforce: ") + source.keyword + " needs " +
                               std::to_string(source.count) + " value(s), but '" + source.id +
                               "' " + cause);
  }

  Compute *find_compute() const {
    Compute *compute = lmp->modify->get_compute_by_id(source.id);
    if (!compute) fail("is not the ID of a compute");
    return compute;
  }

  Fix *find_fix() const {
    Fix *fix = lmp->modify->get_fix_by_id(source.id);
    if (!fix) fail("is not the ID of a fix");
    return fix;
  }

  const Fix &find_ttm() const {
    const Fix *fix = find_fix();
    require(strcmp(fix->style, "ttm") == 0, "is not a fix of style ttm");
    return *fix;
  }

  // LAMMPS clears the marks of invoked computes only at output, so values cached under them can be
  // many steps old. The marks are put back, as this may run amid output, under compute fep.
  template <typename Action>
  void invoke_afresh(Compute *compute, Action invoke) const {
    const std::vector<Compute *> &computes = lmp->modify->get_compute_list();
    std::vector<int> marks(computes.size());
    for (size_t k = 0; k < computes.size(); k++) marks[k] = computes[k]->invoked_flag;
    lmp->modify->clearstep_compute();
    invoke();
    for (size_t k = 0; k < computes.size(); k++) computes[k]->invoked_flag = marks[k];
    // A value from the middle of a step must not pass for the one at its end.
    compute->invoked_scalar = compute->invoked_vector = compute->invoked_peratom = -1;
  }
};

}  // namespace

// LAMMPS counts a temperature's degrees of freedom only after a run's first force call.
void PairDPForce::set_up_temperatures() {
  if (style.keywords.fparam.kind != DPP_FROM_COMPUTE &&
      style.keywords.aparam.kind != DPP_FROM_COMPUTE)
    return;
  for (Compute *compute : modify->get_compute_list())
    if (compute->tempflag) compute->setup();
}

void PairDPForce::read_fparam() {
  const dpp_source &source = style.keywords.fparam;
  fparam.resize(source.count);
  if (source.kind == DPP_FROM_VALUES) std::copy_n(source.given.values, source.count, fparam.data());
  if (source.kind == DPP_FROM_COMPUTE) Source(lmp, source).read_compute(fparam.data());
  if (source.kind == DPP_FROM_FIX) Source(lmp, source).read_fix(fparam.data());
  if (source.kind == DPP_FROM_TTM) Source(lmp, source).read_ttm(fparam.data());
}

void PairDPForce::read_aparam() {
  const dpp_source &source = style.keywords.aparam;
  aparam.resize(static_cast<size_t>(source.count) * atom->nlocal);
  if (source.kind == DPP_FROM_VALUES)
    for (size_t at = 0; at < aparam.size(); at += source.count)
      std::copy_n(source.given.values, source.count, &aparam[at]);
  if (source.kind == DPP_FROM_COMPUTE) Source(lmp, source).read_compute_per_atom(aparam.data());
  if (source.kind == DPP_FROM_TTM) Source(lmp, source).read_ttm_per_atom(aparam.data());
}
