#include "setup/placement.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

int dpp_node_rank(int universe_rank) {
  /* MPI launchers come before batch systems: under sbatch, mpirun's ranks share a SLURM_LOCALID. */
  static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK",
                                          "MV2_COMM_WORLD_LOCAL_RANK",
                                          "MVP_COMM_WORLD_LOCAL_RANK",
                                          "MPI_LOCALRANKID",
                                          "MPT_LRANK",
                                          "PALS_LOCAL_RANKID",
                                          "PMI_LOCAL_RANK",
                                          "FLUX_TASK_LOCAL_ID",
                                          "SLURM_LOCALID"};
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
    const char *word = getenv(variables[i]);
    if (!word) continue;
    char *end = NULL;
    const long rank = strtol(word, &end, 10);
    if (end != word && !*end && rank >= 0 && rank <= INT_MAX) return (int)rank;
  }
  return universe_rank;
}

/* The driver is asked, because each copy of the CUDA runtime in a process shares its context. */
int dpp_current_gpu(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!driver) return -1;
  const void *symbol = dlsym(driver, "cuCtxGetDevice");
  int (*get_device)(int *), gpu;
  memcpy(&get_device, &symbol, sizeof get_device);
  if (!get_device || get_device(&gpu) != 0) gpu = -1;
  dlclose(driver);
  return gpu;
}

dpp_text dpp_describe_gpus(const double gpus[DPP_SHOWN_RANKS], int rank_count, int gpu_count) {
  dpp_text line = {0};
  dpp_append(&line, "GPU of each rank:");
  for (int rank = 0; rank < rank_count && rank < DPP_SHOWN_RANKS; rank++) {
    if (gpus[rank] < 0) dpp_append(&line, " none");
    else dpp_append(&line, " %.0f", gpus[rank]);
  }
  dpp_append(&line, "%s, of %d", rank_count > DPP_SHOWN_RANKS ? " ..." : "", gpu_count);
  if (rank_count < gpu_count)
    dpp_append(&line, "; a rank drives one GPU, so it takes %d ranks to use them all", gpu_count);
  return line;
}

dpp_text dpp_advise_precision(const dpf_engine_info *engine) {
  enum { SLOW_RATIO = 16 }; /* cards that are made for FP64 have 2, and the others 32 or more */
  dpp_text line = {0};
  if (engine->precision == DPF_PRECISION_DOUBLE && engine->fp32_to_fp64_ratio >= SLOW_RATIO)
    dpp_append(&line,
               "speed: this GPU runs FP64 at 1/%d of its FP32 rate, so `precision mixed` or "
               "DPFORCE_PRECISION=mixed should be many times faster",
               engine->fp32_to_fp64_ratio);
  return line;
}

#define NO_LIST "; LAMMPS has no list of them unless DPFORCE_NEIGHBORS=lammps"

dpp_neighbor_source dpp_choose_neighbor_source(dpp_list_facts facts, dpp_neighbors wish,
                                               dpf_device device) {
  if (facts.weighs_exclusions)
    return (dpp_neighbor_source){true,
                                 "LAMMPS's list, because fix balance weighs what is not excluded"};
  if (facts.edited_by_bonds)
    return (dpp_neighbor_source){true, "LAMMPS's list, because a bond style edits it"};
  if (facts.excludes_dynamic)
    return (dpp_neighbor_source){true, "LAMMPS's list, because an exclusion has a dynamic group"};
  if (wish == DPP_NEIGHBORS_LAMMPS)
    return (dpp_neighbor_source){true, "LAMMPS's list, because of DPFORCE_NEIGHBORS"};
  if (device == DPF_DEVICE_GPU) return (dpp_neighbor_source){false, "found on the GPU" NO_LIST};
  if (device == DPF_DEVICE_CPU || wish == DPP_NEIGHBORS_OWN)
    return (dpp_neighbor_source){false, "found by dpforce" NO_LIST};
  return (dpp_neighbor_source){true, "LAMMPS's list, because of device reference"};
}
