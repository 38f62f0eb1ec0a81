/* Long runs: the same bits twice, and flat memory. */
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <math.h>
#include <unistd.h>

#include "../shortening.h"
#include "support/session.h"

#define KIB 1024.0

/* The fixtures' weights are random, so a repulsion keeps their atoms a liquid. */
#define LIQUID                                                                                     \
  CELL                                                                                             \
      "pair_style hybrid/overlay deepmd " TWO_WATERS                                               \
      " out_freq 50 atomic "                                                                       \
      "out_file /dev/null lj/cut 2.5\npair_coeff * * deepmd O H\npair_coeff * * lj/cut 0.02 0.8\n" \
      "pair_coeff 1 1 lj/cut 0.02 2.6\nvelocity all create 330 1\ntimestep 0.0002\n"

static int length(int full) { return full / shortening(); }

/* Bytes, or a count. NaN if it could not be measured. */
typedef struct {
  double heap, resident, open_files, on_gpu;
} usage;

static double resident_bytes(void) {
  const char *pages = strchr(read_file("/proc/self/statm", NULL), ' ');
  return pages ? strtod(pages, NULL) * (double)sysconf(_SC_PAGESIZE) : NAN;
}

static double open_file_count(void) {
  DIR *folder = opendir("/proc/self/fd");
  if (!folder) return NAN;
  int count = 0;
  while (readdir(folder)) count++;
  (void)closedir(folder);
  return count;
}

/* From the driver that the plugin has loaded, in the context that it has made. */
static double gpu_bytes(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (!driver) return NAN;
  int (*get_info)(size_t *, size_t *) = NULL;
  *(void **)&get_info = dlsym(driver, "cuMemGetInfo_v2");
  size_t free_bytes = 0, total = 0;
  const bool ok = get_info && get_info(&free_bytes, &total) == 0;
  (void)dlclose(driver);
  return ok ? (double)(total - free_bytes) : NAN;
}

static usage usage_now(void) {
  const struct mallinfo2 heap = mallinfo2();
  return (usage){(double)(heap.uordblks + heap.hblkhd), resident_bytes(), open_file_count(),
                 device_is("gpu") ? gpu_bytes() : 0};
}

/* malloc and the GPU's driver keep caches, and pages come and go in lumps. */
static enum greatest_test_res check_flat_since(usage before) {
  const usage after = usage_now();
  printf("\ngrowth in KiB: heap %.0f, resident %.0f, GPU %.0f\n", (after.heap - before.heap) / KIB,
         (after.resident - before.resident) / KIB, (after.on_gpu - before.on_gpu) / KIB);
  ASSERT(after.heap - before.heap <= (device_is("gpu") ? 1024 : 128) * KIB);
  ASSERT(after.resident - before.resident <= 8192 * KIB);
  ASSERT(after.on_gpu - before.on_gpu <= 4096 * KIB);
  ASSERT_NEAR(before.open_files, after.open_files, 0);
  PASS();
}

TEST memory_is_flat_under_npt(void) {
  session_start();
  RUN(LIQUID "fix move all npt temp 330 330 0.05 iso 30000 30000 0.5");
  ASSERTm(session_error(), session_run_capturing_stderr("run 2000"));
  const usage before = usage_now();
  const double volume = session_value("vol");
  ASSERTm(session_error(), session_run_capturing_stderr(text_of("run %d", length(100000))));
  ASSERT(session_value("vol") != volume && session_value("nbuild") >= 10);
  return check_flat_since(before);
}

static bool reload(int rounds) {
  setenv("LAMMPS_PLUGIN_PATH", folder_of(session_plugin()), 1);
  bool ok = true;
  for (int round = 0; ok && round < rounds; round++)
    ok = session_run(
        "clear\nunits metal\nregion cell block 0 6 0 6 0 6\ncreate_box 1 cell\nmass 1 63.5\n"
        "create_atoms 1 single 1 1 1\ncreate_atoms 1 single 3 2.5 2\n"
        "pair_style deepmd " MODELS "wide-axis.pb\npair_coeff * * Cu\nminimize 0 0 2 4");
  unsetenv("LAMMPS_PLUGIN_PATH");
  return ok;
}

TEST memory_is_flat_over_reloads(void) {
  session_start();
  ASSERTm(session_error(), reload(10));
  const usage before = usage_now();
  ASSERTm(session_error(), reload(length(1000)));
  return check_flat_since(before);
}

TEST rerun_gives_the_same_bits(void) {
  const char *states[2];
  for (int k = 0; k < 2; k++) {
    session_start();
    RUN(LIQUID "fix move all npt temp 900 900 0.05 iso 30000 30000 0.5");
    ASSERTm(session_error(), session_run_capturing_stderr(text_of("run %d", length(10000))));
    RUN("write_dump all custom ${out} id x y z vx vy vz fx fy fz modify sort id format float %%a");
    states[k] = session_text("out");
  }
  ASSERT_EQ_FMT(24 * 9, count_in(states[0], "0x"), "%d");
  ASSERT_STR_EQ(states[0], states[1]);
  PASS();
}

/* Verlet's own ripple at this step is about 0.1 meV per atom. */
TEST energy_is_conserved(void) {
  session_start();
  RUN("include " PARTS
      "liquid.in\npair_style deepmd examples/water/water.pb\npair_coeff * * O H\n"
      "thermo_style one\nfix move all nve\nvariable total equal etotal/atoms\nfix totals all "
      "vector 10 v_total\n"
      "run 1000");
  const double start = session_value("f_totals[1]");
  ASSERT_NEAR(start, session_value("min(f_totals)"), 3e-4);
  ASSERT_NEAR(start, session_value("max(f_totals)"), 3e-4);
  PASS();
}

SUITE(endurance) {
  RUN_TEST(memory_is_flat_under_npt);
  RUN_TEST(memory_is_flat_over_reloads);
  RUN_TEST(rerun_gives_the_same_bits);
  RUN_TEST(energy_is_conserved);
}
