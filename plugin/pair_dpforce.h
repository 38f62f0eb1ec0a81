// The Pair subclass. It moves data between LAMMPS's objects and the plugin's C code.
#ifndef DPP_PAIR_DPFORCE_H
#define DPP_PAIR_DPFORCE_H

#include <memory>
#include <string>
#include <vector>

#include "dpforce.h"
#include "pair.h"

extern "C" {
#include "force_call.h"
#include "setup/placement.h"
#include "support/exchange.h"
}

namespace LAMMPS_NS {

class PairDPForce : public Pair {
 public:
  PairDPForce(LAMMPS *lammps, bool as_deepmd);
  ~PairDPForce() override;

  void settings(int count, char **arguments) override;
  void coeff(int count, char **arguments) override;
  void init_style() override;
  void init_list(int id, NeighList *new_list) override;
  void setup() override { withhold_list(); }
  double init_one(int i, int j) override;
  void compute(int eflag, int vflag) override;
  void finish() override;
  void *extract(const char *name, int &dimension) override;
  // DeePMD-kit stores no bytes, so restart files pass between the two.
  void write_restart(FILE *) override {}
  void read_restart(FILE *) override { restarted = true; }
  int pack_forward_comm(int count, int *owners, double *message, int, int *) override;
  void unpack_forward_comm(int count, int first, double *message) override;
  int pack_reverse_comm(int count, int first, double *message) override;
  void unpack_reverse_comm(int count, int *owners, double *message) override;

  // For the styles in tensors/.
  LAMMPS *lammps() const { return lmp; }
  const dpp_style &state() const { return style; }
  double slope_by_fparam(double value);

 private:
  const bool named_deepmd;
  dpp_style style{};
  dpf_error failure{};
  double cutoff = 0;
  double **scale = nullptr;
  bool restarted = false, first_of_run = true;
  dpp_force_call last_call{};
  bigint builds_by_last_call = -1;
  bigint last_step = -1;

  void check_layout();
  void require(bool ok);
  [[noreturn]] void fail_everywhere(const std::string &cause);
  [[noreturn]] void fail_in_step(const std::string &cause, bool on_every_rank);
  void read_units();
  void start();
  void refuse_half_of_dplr();
  void prepare_tallies(int eflag, int vflag);

  // pair_host.cpp
  const dpp_atom_blocks *folding = nullptr;
  dpp_columns passing{};  // what travels, unless it is `folding`
  std::vector<int> ghost_owners;
  dpp_host make_host();
  void size_messages();
  void find_owners();

  // pair_neighbors.cpp
  dpp_neighbor_source neighbor_source{};
  const char *logged_source = nullptr;
  dpf_list rows{};
  std::vector<int> centers;
  bigint last_build = -1;
  bool list_is_built = false;
  void request_list();
  void withhold_list();
  bool list_lacks_bonded_pairs() const;
  void build_list();
  void read_list();
  void choose_neighbor_source();
  bool update_neighbors();

  // pair_exclusions.cpp
  dpf_exclusions exclusions{};
  std::unique_ptr<bool[]> type_pairs;
  std::vector<dpf_group_rule> group_rules;
  std::vector<int> visible_types;
  int required_groups = 0;
  bool rules_need_molecules = false, hides_atoms = false;
  bool skips_type(int type) const;
  void read_type_pairs();
  void read_group_rules();
  void read_exclusions();
  bool excludes_dynamic_group() const;
  bool leaves_atoms_out() const;
  const int *hide_atoms();
  void apply_exclusions(dpp_force_call &call);

  // pair_balance.cpp
  bool balancing_has_weights = false;
  void prepare_balancing();
  void count_for_balancing();
  void count_if_balancing_is_next(bool reneighbored);

  // pair_types.cpp
  bool between_runs = true;
  bool is_provided_for(int type) const;
  void meet_types(bool atoms_may_be_new);

  // pair_trials.cpp
  bool step_had_trials = false;
  bigint setup_step = -1;
  bool is_in_monte_carlo() const;
  void recognize_trial(dpp_force_call &call, bool same_step);

  // pair_partitions.cpp
  bool needs_ghosts = false;
  void prepare_batches();
  bool deck_needs_ghosts() const;

  // pair_computes.cpp
  void refuse_wrong_computes();

  // pair_phonons.cpp
  double users_ghost_cutoff = -1;  // while LAMMPS has a wider one
  void widen_ghosts_for_phonons();
  void restore_ghost_cutoff();
  void refuse_cut_off_phonons();

  // pair_parameters.cpp
  std::vector<double> fparam, aparam;
  void set_up_temperatures();
  void read_fparam();
  void read_aparam();
};

}  // namespace LAMMPS_NS

#endif
