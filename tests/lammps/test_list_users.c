/* Whatever else uses the pair style's neighbor list must work as with one of LAMMPS's own. */
#include <math.h>

#include "library.h"
#include "support/session.h"

#define BONDS "include " PARTS "bonds.in\n"
#define ORTHOGONAL "variable triclinic index 0\n"
#define WATER_OVER_MANY_BODY                \
  "pair_style hybrid/overlay deepmd " WATER \
  " sw\npair_coeff * * deepmd O H\n"        \
  "pair_coeff * * sw " MANY_BODY_FILE " X X"

/* `deck` has PAIR where it sets the pair style, and `formula` is what must agree. */
typedef struct {
  const char *deck, *formula;
} scenario;

static double outcome(const scenario *played, const char *style, const char *elements) {
  session_start();
  const bool ok =
      session_run("variable style_and_file string \"%s\"\nvariable names string \"%s\"\n%s", style,
                  elements, played->deck);
  return ok ? session_value(played->formula) : NAN;
}

#define PAIR "pair_style ${style_and_file}\npair_coeff * * ${names}\n"

TEST is_as_with_a_stock_style(const char *source, const scenario *played) {
  const double expected = outcome(played, "sw", MANY_BODY_FILE " X X");
  if (strstr(session_error(), "Pair style does not support compute property/local"))
    SKIPm("this LAMMPS refuses that compute with its own many-body styles too");
  ASSERTm(session_error(), expected > 0);
  setenv("DPFORCE_NEIGHBORS", source, 1);
  const double actual = outcome(played, "deepmd " WATER, "O H");
  ASSERTm(session_error(), !isnan(actual));
  ASSERT_NEAR(expected, actual, 1e-10 * expected);
  PASS();
}

#define SUM_OF(compute)                                                 \
  CELL PAIR "compute each all " compute                                 \
            "\ncompute sum all reduce sum c_each\nthermo_style custom " \
            "c_sum\nrun 0\n"
#define GROWN "replicate 3 2 1\n"

static const scenario after_new_bins[] = {
    {SUM_OF("coord/atom cutoff 4") GROWN "run 2", "c_sum"},
    {SUM_OF("coord/atom cutoff 4") "change_box all x scale 1.5 y scale 2 remap\nrun 0", "c_sum"},
    {SUM_OF("centro/atom 8") GROWN "run 0", "c_sum"},
    {SUM_OF("cluster/atom 2.2") GROWN "run 0", "c_sum"},
    {"units metal\nlattice fcc 3.63\nregion cell block 0 2 0 2 0 2\ncreate_box 2 cell\n"
     "create_atoms 1 box\nmass * 16\n" PAIR
     "compute each all cna/atom 3.1\ncompute sum all reduce sum c_each\n"
     "thermo_style custom c_sum\nrun 0\n" GROWN "run 0",
     "c_sum"},
    {CELL PAIR "compute g all rdf 4\nthermo_style custom c_g[4][3]\nrun 0\n" GROWN "run 0",
     "c_g[4][3]"},
    {CELL PAIR "delete_atoms overlap 0.1 all all\n" GROWN
               "group o type 1\ngroup h type 2\ndelete_atoms overlap 1.2 h o",
     "atoms"},
    {"variable box_options index \"bond/types 1 extra/bond/per/atom 8 extra/special/per/atom "
     "200\"\n" BONDS PAIR "create_bonds many oxygen oxygen 1 0 0.1\n" GROWN
     "create_bonds many oxygen oxygen 1 2 2.8",
     "bonds"},
    {CELL PAIR "compute types all property/local ntype1 ntype2\n"
               "compute both all reduce sum c_types[1] c_types[2] inputs local\n"
               "thermo_style custom c_both[*]\nrun 0\n" GROWN "run 0",
     "c_both[1]+c_both[2]"},
};

/* A dense slab beside a thin one, with vacuum above them. */
#define SLABS                                                                              \
  "processors 1 1 *\n" ORTHOGONAL CELL                                                     \
  "replicate 1 1 4\nregion upper block INF INF INF INF 13 INF\ngroup upper region upper\n" \
  "group h type 2\ngroup gone intersect upper h\ndelete_atoms group gone\n"                \
  "change_box all z final 0 50\n" PAIR                                                     \
  "compute rank all property/atom proc\nvariable mark atom id*(c_rank+1)\n"                \
  "compute marks all reduce sum v_mark\nthermo_style custom c_marks\n"
#define SHIFT "0.9 shift z 10 1.0 weight neigh 1.0\n"

/* f_even[1] is the largest weight of a rank. */
static const scenario balancing[] = {
    {SLABS "run 0\nbalance " SHIFT "run 0", "c_marks"},
    {SLABS "run 0\ncomm_style tiled\nbalance 0.9 rcb weight neigh 1.0\nrun 0", "c_marks"},
    {SLABS "run 1\nfix even all balance 5 " SHIFT "run 0", "f_even[1]"},
    {SLABS "fix even all balance 2 " SHIFT "run 5", "f_even[1]"},
    {SLABS "neigh_modify every 2 delay 0 check no\nfix even all balance 0 " SHIFT "run 5",
     "f_even[1]"},
};

/* A new compute makes LAMMPS start all lists anew, and empty. */
TEST weights_outlast_a_change_of_lists(void) {
  const scenario plain = balancing[2];
  const scenario changed = {
      SLABS "run 1\ncompute near all coord/atom cutoff 3\nfix even all balance 5 " SHIFT "run 0",
      plain.formula};
  const double expected = outcome(&plain, "sw", MANY_BODY_FILE " X X");
  ASSERT_NEAR(expected, outcome(&changed, "deepmd " WATER, "O H"), 1e-10 * expected);
  PASS();
}

TEST weights_of_many_atoms_are_close(void) {
  static const scenario large = {
      SLABS
      "replicate 4 4 1\nrun 1\nfix even all balance 5 9 shift z 1 1.0 weight neigh 1.0\nrun 0",
      "f_even[1]"};
  const double expected = outcome(&large, "sw", MANY_BODY_FILE " X X");
  setenv("DPFORCE_NEIGHBORS", "own", 1);
  ASSERT_NEAR(expected, outcome(&large, "deepmd " WATER, "O H"), 0.05 * expected);
  PASS();
}

TEST aparam_from_a_list_follows_new_bins(const char *source) {
  setenv("DPFORCE_NEIGHBORS", source, 1);
  session_start();
  RUN(CELL "compute near all coord/atom cutoff 2.5\npair_style deepmd " MODELS
           "aparam.pb aparam_from_compute near\npair_coeff * *\nrun 0");
  const double energy = session_value("pe/atoms");
  RUN(GROWN "run 0");
  ASSERT_NEAR(energy, session_value("pe/atoms"), energy_tolerance());
  PASS();
}

/* A sum over the IDs of this rank's pairs, or -1 if the style has no list. */
static double digest_of_list(const char *style) {
  void *lammps = session_lammps();
  const int list = lammps_find_pair_neighlist(lammps, style, 1, 0, 0);
  if (list < 0) return -1;
  const int *ids = lammps_extract_atom(lammps, "id");
  double digest = 0;
  for (int row = 0; row < lammps_neighlist_num_elements(lammps, list); row++) {
    int center = 0, count = 0, *neighbors = NULL;
    lammps_neighlist_element_neighbors(lammps, list, row, &center, &count, &neighbors);
    for (int k = 0; k < count; k++) digest += ids[center] * sqrt(ids[neighbors[k]]);
  }
  return digest;
}

static const char *logged_total(void) {
  const char *line = strstr(session_text("log"), "Total # of neighbors = ");
  return line ? text_of("%.*s", (int)strcspn(line, "\n"), line) : "no total";
}

TEST library_and_statistics_get_the_list(const char *source, const char *pair) {
  session_start();
  RUN(CELL "pair_style sw\npair_coeff * * " MANY_BODY_FILE " X X\nrun 0");
  const double expected = digest_of_list("sw");
  char total[64];
  (void)snprintf(total, sizeof total, "%s", logged_total());
  setenv("DPFORCE_NEIGHBORS", source, 1);
  session_start();
  RUN(CELL "%s\nrun 0", pair);
  ASSERT_STR_EQ(total, logged_total());
  ASSERT(expected > 0);
  ASSERT_NEAR(expected, digest_of_list("deepmd"), 1e-10 * expected);
  PASS();
}

/* A build would overflow `one`. */
TEST own_search_builds_no_list_and_offers_none(void) {
  setenv("DPFORCE_NEIGHBORS", "own", 1);
  session_start();
  RUN(BONDS WATER_PAIR "neigh_modify one 5 every 1 delay 0 check no\nfix move all nve\nrun 3");
  ASSERT_LOGGED("LAMMPS has no list of them unless DPFORCE_NEIGHBORS=lammps");
  ASSERT_NEAR(-1, digest_of_list("deepmd"), 0);
  RUN("compute near all coord/atom cutoff 1\nbalance " SHIFT);
  ASSERT_NEAR(-1, digest_of_list("deepmd"), 0);
  PASS();
}

TEST bond_style_that_edits_lists_gets_one(void) {
  if (!lammps_config_has_package("BPM")) SKIPm("this LAMMPS has no BPM package");
  setenv("DPFORCE_NEIGHBORS", "own", 1);
  session_start();
  RUN("newton on off\n" BONDS WATER_PAIR
      "comm_modify vel yes\nspecial_bonds lj 0 1 1 coul 1 1 1\nbond_style bpm/spring\nbond_coeff 1 "
      "1 0.01 0\n"
      "group mover id 2\nfix move mover move linear -50 0 0\n"
      "compute each all nbond/atom\ncompute ends all reduce sum c_each\n"
      "thermo_style custom c_ends\nrun 3");
  ASSERT_LOGGED("LAMMPS's list, because a bond style edits it");
  ASSERT_NEAR(15, session_value("c_ends/2"), 0); /* in 29 Aug 2024, `bonds` counts broken ones */
  PASS();
}

SUITE(list_users) {
  static const char *const sources[] = {"lammps", "own"};
  SET_TEARDOWN(session_forget_neighbor_source, NULL);
  for (int r = 0; r < COUNT(sources); r++) {
    for (int k = 0; k < COUNT(after_new_bins); k++)
      RUN_TESTp(is_as_with_a_stock_style, sources[r], &after_new_bins[k]);
    for (int k = 0; k < COUNT(balancing); k++)
      RUN_TESTp(is_as_with_a_stock_style, sources[r], &balancing[k]);
    RUN_TEST1(aparam_from_a_list_follows_new_bins, sources[r]);
  }
  RUN_TEST(weights_outlast_a_change_of_lists);
  RUN_TEST(weights_of_many_atoms_are_close);
  RUN_TESTp(library_and_statistics_get_the_list, "lammps", WATER_PAIR);
  RUN_TESTp(library_and_statistics_get_the_list, "own", WATER_OVER_MANY_BODY);
  RUN_TEST(own_search_builds_no_list_and_offers_none);
  RUN_TEST(bond_style_that_edits_lists_gets_one);
}
