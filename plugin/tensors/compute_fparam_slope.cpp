// compute deepmd/fparam/dedn: the energy's derivative by the model's one frame parameter.
#include "compute.h"
#include "fix.h"
#include "force.h"
#include "input.h"
#include "lammps_host.h"
#include "modify.h"
#include "pair_dpforce.h"
#include "tensor_styles.h"
#include "update.h"
#include "variable.h"

using namespace LAMMPS_NS;

namespace {

class ComputeFparamSlope : public Compute {
 public:
  ComputeFparamSlope(LAMMPS *lammps, int count, char **arguments);
  void init() override { find_pair(); }
  double compute_scalar() override;

 private:
  std::string source, name;  // such as c_ID[2], and its ID
  int index = 0;             // from 1, or 0 for a scalar

  void require(bool ok, const std::string &otherwise) const {
    if (!ok) fail(otherwise);
  }
  [[noreturn]] void fail(const std::string &cause) const {
    fail_everywhere(*lmp, "compute deepmd/fparam/dedn: " + cause);
  }
  PairDPForce &find_pair() const;
  template <typename Style>
  Style &check_source(Style *found) const;
  double read_variable() const;
  double read_compute() const;
  double read_fix() const;
};

ComputeFparamSlope::ComputeFparamSlope(LAMMPS *lammps, int count, char **arguments)
    : Compute(lammps, count, arguments) {
  require(count == 4 || count == 5, "it takes a source, and then at most a delta");
  source = arguments[3];
  const bool indexed = utils::strmatch(source, R"(^[cf]_\w+\[[1-9]\d*\]$)");
  require(indexed || utils::strmatch(source, R"(^[vcf]_\w+$)"),
          "'" + source + "' is not v_NAME, c_ID, f_ID, c_ID[I] or f_ID[I], with I from 1");
  const size_t bracket = std::min(source.find('['), source.size());
  name = source.substr(2, bracket - 2);
  if (indexed)
    index =
        utils::inumeric(FLERR, source.substr(bracket + 1, source.size() - bracket - 2), false, lmp);
  // It is DeePMD-kit's step for a finite difference.
  require(count == 4 || utils::numeric(FLERR, arguments[4], false, lmp) > 0,
          "delta must be positive");
  scalar_flag = extscalar = 1;
}

PairDPForce &ComputeFparamSlope::find_pair() const {
  auto *pair = dynamic_cast<PairDPForce *>(force->pair);
  if (!pair) fail("it needs pair_style deepmd, and not within a hybrid style");
  const int count = pair->state().committee.info.fparam_count;
  require(count == 1, "the model must take one fparam, but takes " + std::to_string(count));
  return *pair;
}

double ComputeFparamSlope::read_variable() const {
  const int variable = input->variable->find(name.c_str());
  require(variable >= 0 && input->variable->equalstyle(variable),
          source + " is not an equal-style variable");
  return input->variable->compute_equal(variable);
}

template <typename Style>
Style &ComputeFparamSlope::check_source(Style *found) const {
  if (!found) fail(source + " does not exist");
  require(index ? found->vector_flag : found->scalar_flag,
          source + (index ? " is not of a vector" : " is not a scalar"));
  require(!index || found->size_vector_variable || index <= found->size_vector,
          source + " is past the end of the vector");
  return *found;
}

double ComputeFparamSlope::read_compute() const {
  Compute &compute = check_source(modify->get_compute_by_id(name));
  require(&compute != this, "it cannot be its own source");
  const int mark = index ? INVOKED_VECTOR : INVOKED_SCALAR;
  if (!(compute.invoked_flag & mark)) {
    if (index) compute.compute_vector();
    else compute.compute_scalar();
    compute.invoked_flag |= mark;
  }
  require(!index || index <= compute.size_vector, source + " is past the end of the vector");
  return index ? compute.vector[index - 1] : compute.scalar;
}

double ComputeFparamSlope::read_fix() const {
  Fix &fix = check_source(modify->get_fix_by_id(name));
  return index ? fix.compute_vector(index - 1) : fix.compute_scalar();
}

double ComputeFparamSlope::compute_scalar() {
  invoked_scalar = update->ntimestep;
  const double fparam = source[0] == 'v'   ? read_variable()
                        : source[0] == 'c' ? read_compute()
                                           : read_fix();
  move_ghosts_after_atoms(*lmp);
  return scalar = find_pair().slope_by_fparam(fparam);
}

}  // namespace

Compute *LAMMPS_NS::create_compute_fparam_slope(LAMMPS *lmp, int count, char **arguments) {
  return new ComputeFparamSlope(lmp, count, arguments);
}
