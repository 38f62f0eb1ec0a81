#include "tensors/tensor_runner.h"

#include <algorithm>
#include <utility>

#include "atom.h"
#include "comm.h"
#include "force.h"
#include "lammps_host.h"
#include "neighbor.h"
#include "tensor_styles.h"
#include "update.h"

extern "C" {
#include "tensors/elements.h"
}

using namespace LAMMPS_NS;

std::vector<const dpp_style *> LAMMPS_NS::pair_styles_of(LAMMPS &lmp) {
  if (auto *alone = dynamic_cast<PairDPForce *>(lmp.force->pair)) return {&alone->state()};
  std::vector<const dpp_style *> styles;
  for (const char *name : {"deepmd", "deepmd/kk", "dpforce"})
    for (int n = 1;; n++) {
      // A lone instance matches every n.
      const auto *pair = dynamic_cast<PairDPForce *>(lmp.force->pair_match(name, 1, n));
      if (!pair || (!styles.empty() && styles.back() == &pair->state())) break;
      styles.push_back(&pair->state());
    }
  return styles;
}

TensorRunner::TensorRunner(LAMMPS *lammps, const char *style) : Pointers(lammps) {
  model.host = host_of(this);
  model.style = style;
  require(dpp_units_of(update->unit_style, force->boltz, force->angstrom, &model.units, &failure));
}

void TensorRunner::fail(const std::string &cause) const {
  fail_everywhere(*lmp, model.style + (": " + cause));
}

void TensorRunner::require(bool ok, const std::string &advice) const {
  if (!ok) fail(failure.message + advice);
}

void TensorRunner::require_here(bool ok) const {
  if (!ok) fail_in_step(*lmp, std::string(model.style) + ": " + failure.message, false);
}

bool TensorRunner::find_elements(const std::vector<const dpp_style *> &pairs,
                                 const std::vector<std::string> &elements, dpp_words *names) {
  if (!elements.empty())
    return std::all_of(elements.begin(), elements.end(), [&](const std::string &element) {
      const char *name = element.c_str();
      return dpp_words_add(names, &name, 1, &failure);
    });
  if (!pairs.empty())
    return dpp_elements_of_styles(pairs.data(), static_cast<int>(pairs.size()), &model.info, names,
                                  &failure);
  struct Heir : Pair {
    using Pair::elements;
    using Pair::map;
    using Pair::nelements;
  };
  const Pair *pair = force->pair;
  if (!pair || !(pair->*&Heir::elements) || !(pair->*&Heir::map)) return true;
  return dpp_elements_of_stock_style(pair->*&Heir::elements, pair->*&Heir::nelements,
                                     pair->*&Heir::map, atom->ntypes, &model.info, names, &failure);
}

void TensorRunner::widen_ghosts() {
  if (comm->mode != Comm::SINGLE) fail("comm_modify mode multi is not supported");
  const double cutoff = model.info.rcut * model.units.length;
  if (force->pair && cutoff <= force->pair->cutforce) return;
  comm->cutghostuser = std::max(comm->cutghostuser, cutoff + neighbor->skin);
}

void TensorRunner::start(const std::vector<const dpp_style *> &pairs,
                         const std::vector<std::string> &elements) {
  dpf_engine_options options{};
  options.device =
      pairs.empty() ? model.keywords.device : dpf_engine_describe(pairs[0]->engine, 0).device;
  options.gpu_slot = gpu_slot(*lmp);
  options.threads = threads_of_package_omp(*lmp);
  dpp_words names{};
  const bool ok =
      dpp_all_ok(&model.host, find_elements(pairs, elements, &names), &failure) &&
      dpp_tensor_model_start(&model, &names, atom->ntypes, masses_of(*atom), options, &failure);
  dpp_words_clear(&names);
  require(ok, std::string(" (for ") + dpp_tensor_model_path(&model) + ")");
  widen_ghosts();
  last_build = -1;
}

// The pair style learns only in its own call that LAMMPS has grown its arrays. Until then, its page
// locks on the freed ones would misdirect this engine's copies.
void TensorRunner::unlock_freed_arrays() {
  if (std::exchange(known_capacity, atom->nmax) == atom->nmax) return;
  for (const dpp_style *pair : pair_styles_of(*lmp)) dpf_engine_unlock_arrays(pair->engine);
}

void TensorRunner::refuse_unnamed_types() const {
  for (int type = model.type_map.given_count + 1; type <= atom->ntypes; type++)
    if (model.census.present[type] != 0 && !is_site_type(*lmp, type))
      fail("the atoms of type " + std::to_string(type) + " have no element in " +
           dpp_tensor_model_path(&model) + ". Name one for each type, or NULL to ignore it.");
}

bool TensorRunner::follow_atoms() {
  const bool between_runs = update->whichflag == 0;
  unlock_freed_arrays();
  call.step = update->ntimestep;
  call.atoms = atoms_of(*atom);
  call.skin = neighbor->skin;
  call.just_built = neighbor->ago == 0 && !between_runs;
  call.reneighbored = between_runs || neighbor->ago == 0 || neighbor->lastcall != last_build ||
                      neighbor->ncalls != build_count;
  last_build = neighbor->lastcall;
  build_count = neighbor->ncalls;
  if (!call.reneighbored) return false;
  require(dpp_tensor_model_meet_types(&model, &call.atoms, &failure));
  refuse_unnamed_types();
  return true;
}

void TensorRunner::evaluate(double *tensors) {
  require_here(dpp_tensor_model_evaluate(&model, &call, tensors, &failure));
}
