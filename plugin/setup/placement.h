/* Which GPU a rank takes, and who finds its neighbor candidates. */
#ifndef DPP_SETUP_PLACEMENT_H
#define DPP_SETUP_PLACEMENT_H

#include "setup/keywords.h"

/* This process's place on its node, among all partitions. It takes no MPI call, because partitions
 * reach pair_style at different times or never. */
int dpp_node_rank(int universe_rank);

/* The GPU that other code has made current on this thread, or -1. It starts nothing. */
int dpp_current_gpu(void);

enum { DPP_SHOWN_RANKS = 32 };

/* The banner's line for a node with several GPUs. `gpus` is by rank, with -1 for none. */
dpp_text dpp_describe_gpus(const double gpus[DPP_SHOWN_RANKS], int rank_count, int gpu_count);

/* The banner's line for double precision on a GPU that is slow at it. Otherwise it is empty. */
dpp_text dpp_advise_precision(const dpf_engine_info *engine);

/* Who else needs LAMMPS's list. */
typedef struct {
  bool weighs_exclusions; /* the counts that are made for balancing know only distances */
  bool edited_by_bonds;   /* BPM's bond styles walk the rows of every list, built or not */
  bool excludes_dynamic;  /* such a group may change between reneighboring and a search */
} dpp_list_facts;

typedef struct {
  bool lammps_list;
  const char *description; /* a literal: which source, and why */
} dpp_neighbor_source;

dpp_neighbor_source dpp_choose_neighbor_source(dpp_list_facts facts, dpp_neighbors wish,
                                               dpf_device device);

#endif
