/* The host's search for neighbor candidates, where the caller gives no list. */
#ifndef DPF_HOST_CANDIDATES_H
#define DPF_HOST_CANDIDATES_H

#include "base/buffer.h"
#include "formulas/joined.h"
#include "formulas/keys.h"

/* All zeros is empty. */
typedef struct {
  int thread_count;  /* 0 counts as 1. Set it before the first search. */
  dpf_joined joined; /* set it before a search among several frames */
  dpf_list list;     /* lies in the buffers */
  dpf_buffer centers, row_lengths, rows;
  dpf_buffer *entries; /* by thread */
  dpf_buffer columns;  /* the atoms in column order */
} dpf_candidates;

/* Lists, for each owned atom, all others of its frame within `reach`, whatever their types. */
dpf_status dpf_find_candidates(dpf_candidates *candidates, const dpf_site *sites, int owned_count,
                               int count, double reach, dpf_error *error);
void dpf_candidates_free(dpf_candidates *candidates);

#endif
