// kspace_style pppm/dplr: the reciprocal sum alone. It holds one of LAMMPS's own PPPM, which
// chooses the mesh and does the sum wherever the GPU does not. So it needs no header or symbol of
// KSPACE.
#include <algorithm>
#include <array>
#include <memory>

#include "atom.h"
#include "comm.h"
#include "domain.h"
#include "force.h"
#include "kspace.h"
#include "lammps_host.h"
#include "neighbor.h"
#include "tensor_styles.h"
#include "tensors/tensor_runner.h"

extern "C" {
#include "tensors/ewald_terms.h"
}

using namespace LAMMPS_NS;

namespace {

class PPPMDPLR : public KSpace {
 public:
  explicit PPPMDPLR(LAMMPS *lammps);
  LAMMPS *lammps() const { return lmp; }

  void settings(int count, char **arguments) override { pppm->settings(count, arguments); }
  void init() override;
  void setup() override {}  // each sum looks at the box
  void reset_grid() override { with_room_for_sites(&KSpace::reset_grid); }
  void compute(int eflag, int vflag) override;
  int timing_1d(int count, double &time) override { return pppm->timing_1d(count, time); }
  int timing_3d(int count, double &time) override { return pppm->timing_3d(count, time); }
  double memory_usage() override { return pppm->memory_usage(); }

 private:
  std::unique_ptr<KSpace> pppm;
  std::array<double, 6> pppm_box{};  // the one that it is set up for
  std::unique_ptr<dpf_mesh, void (*)(dpf_mesh *)> mesh{nullptr, dpf_mesh_free};
  std::array<int, 5> mesh_choices{};
  dpp_host host = host_of(this);
  std::string logged_place;
  bool has_chosen_place = false;

  template <typename... Members>
  static void copy(const KSpace &from, KSpace &to, Members... members) {
    ((to.*members = from.*members), ...);
  }
  void with_room_for_sites(void (KSpace::*lay_out_mesh)());
  const char *why_not_on_gpu() const;
  std::string start_mesh(int gpu);
  void choose_place();
  dpf_charges charges() const;
  void sum_on_gpu();
  void sum_on_host(int eflag, int vflag);
};

PPPMDPLR::PPPMDPLR(LAMMPS *lammps) : KSpace(lammps) {
  const auto creator = force->kspace_map->find("pppm");
  if (creator == force->kspace_map->end())
    fail_everywhere(*lmp, "kspace_style pppm/dplr needs a LAMMPS with the KSPACE package");
  pppm.reset(creator->second(lmp));
  pppmflag = 1;
  warn_nonneutral = 2;  // the other one warns
}

// PPPM lets a charge lie half a skin outside its rank's domain, and a site lies beyond its owner.
void PPPMDPLR::with_room_for_sites(void (KSpace::*lay_out_mesh)()) {
  constexpr double longest_dipole = 1;  // A
  const auto restore = [skin = neighbor->skin](Neighbor *lists) { lists->skin = skin; };
  const std::unique_ptr<Neighbor, decltype(restore)> even_after_an_error(neighbor, restore);
  neighbor->skin += 2 * longest_dipole * force->angstrom;
  (pppm.get()->*lay_out_mesh)();
}

void PPPMDPLR::init() {
  using Own = PPPMDPLR;  // through which the protected members can be named
  copy(*this, *pppm, &Own::order, &Own::minorder, &Own::overlap_allowed, &Own::gridflag,
       &Own::nx_pppm, &Own::ny_pppm, &Own::nz_pppm, &Own::gewaldflag, &Own::g_ewald, &Own::slabflag,
       &Own::slab_volfactor, &Own::differentiation_flag, &Own::accuracy_absolute,
       &Own::collective_flag);
  if (!gewaldflag && has_fix_dplr(*lmp)) {
    pppm->g_ewald = gewald_of_fix_dplr(*lmp);
    (*pppm).*&Own::gewaldflag = 1;
  }
  with_room_for_sites(&KSpace::init);
  copy(*pppm, *this, &Own::order, &Own::nx_pppm, &Own::ny_pppm, &Own::nz_pppm, &Own::g_ewald,
       &Own::accuracy, &Own::two_charge_force, &Own::scale, &Own::qqrd2e, &Own::qsum, &Own::qsqsum);
  pppm_box = {};
  has_chosen_place = false;
}

const char *PPPMDPLR::why_not_on_gpu() const {
  if (comm->nprocs > 1) return "there are several ranks";
  if (differentiation_flag) return "of diff ad";
  if (slabflag > 1 || (slabflag && domain->triclinic)) return "of this kind of slab";
  return nullptr;
}

// Returns where the sum runs.
std::string PPPMDPLR::start_mesh(int gpu) {
  const std::array<int, 5> choices = {gpu, nx_pppm, ny_pppm, nz_pppm, order};
  if (mesh && choices == mesh_choices) return "on the GPU";
  mesh.reset();
  mesh_choices = choices;
  const dpf_mesh_options options = {gpu, {nx_pppm, ny_pppm, nz_pppm}, order, {}};
  dpf_mesh *created = nullptr;
  dpf_error failure{};
  const dpf_status status = dpf_mesh_create(&options, &created, &failure);
  mesh.reset(created);
  if (status == DPF_OK) return "on the GPU";
  if (status != DPF_ERROR_UNSUPPORTED)
    fail_everywhere(*lmp, std::string("kspace_style pppm/dplr: ") + failure.message);
  return std::string("LAMMPS's PPPM, which is far slower than the GPU (") + failure.message + ")";
}

// It follows the pair style, which starts after this style does.
void PPPMDPLR::choose_place() {
  const std::vector<const dpp_style *> pairs = pair_styles_of(*lmp);
  const dpf_engine_info engine =
      pairs.empty() ? dpf_engine_info{} : dpf_engine_describe(pairs[0]->engine, 0);
  const bool has_gpu = engine.device == DPF_DEVICE_GPU;
  const char *obstacle = why_not_on_gpu();
  std::string place = "LAMMPS's PPPM";
  if (has_gpu && !obstacle) place = start_mesh(engine.gpu);
  else mesh.reset();
  if (has_gpu && obstacle) place += std::string(", because ") + obstacle;
  if (place != logged_place) host.log(this, ("mesh sum: " + place).c_str());
  logged_place = place;
  has_chosen_place = true;
}

dpf_charges PPPMDPLR::charges() const {
  const double *low = domain->boxlo;
  dpf_charges all = {atom->nlocal, flat(atom->x), atom->q,        {low[0], low[1], low[2]},
                     {},           g_ewald,       qqrd2e * scale, {}};
  read_box(*domain, all.vectors);
  all.vectors[2][2] *= slab_volfactor;
  return all;
}

void PPPMDPLR::sum_on_gpu() {
  const dpf_charges all = charges();
  dpf_mesh_result result{};
  result.forces = flat(atom->f);
  dpf_error failure;
  if (dpf_mesh_sum(mesh.get(), &all, &result, &failure) != DPF_OK)
    fail_in_step(*lmp, std::string("kspace_style pppm/dplr: ") + failure.message, true);
  if (slabflag) dpp_correct_for_slab(&all, &result);
  if (eflag_global) energy = result.energy;
  const auto &w = result.virial;
  const double components[6] = {w[0][0], w[1][1], w[2][2], w[0][1], w[0][2], w[1][2]};
  if (vflag_global) std::copy_n(components, 6, virial);
}

void PPPMDPLR::sum_on_host(int eflag, int vflag) {
  if (!std::equal(pppm_box.begin(), pppm_box.end(), domain->h)) pppm->setup();
  std::copy_n(domain->h, 6, pppm_box.begin());
  copy(*this, *pppm, &PPPMDPLR::scale);
  pppm->qsum_qsq(0);  // what changes charges tells only this object
  pppm->compute(eflag, vflag);
  if (vflag_global) std::copy_n(pppm->virial, 6, virial);
  if (vflag_atom) std::copy_n(flat(pppm->vatom), 6 * size_t(atom->nlocal), flat(vatom));
  if (!eflag_either) return;
  const dpf_charges own = charges();
  double total = 0;
  for (int i = 0; i < own.count; i++) {
    const double self = dpp_self_energy(&own, i, (*pppm).*&PPPMDPLR::qsum);
    total += self;
    if (eflag_atom) eatom[i] = pppm->eatom[i] + self;
  }
  host.sum(this, &total, 1);
  if (eflag_global) energy = pppm->energy + total;
}

void PPPMDPLR::compute(int eflag, int vflag) {
  ev_init(eflag, vflag);
  if (!has_chosen_place) choose_place();
  if (mesh && !evflag_atom) sum_on_gpu();
  else sum_on_host(eflag, vflag);
}

}  // namespace

KSpace *LAMMPS_NS::create_pppm_dplr(LAMMPS *lmp) { return new PPPMDPLR(lmp); }
