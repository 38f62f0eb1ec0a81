/* Evaluates some frames of a batch as one system. */
#ifndef DPF_API_GROUP_H
#define DPF_API_GROUP_H

#include "api/cell.h"
#include "base/buffer.h"

/* A frame that has been checked. */
typedef struct {
  size_t frame, first_atom; /* in the batch */
  int count;
  dpf_lattice lattice; /* with no skin */
} dpf_member;

/* The members have the same charge and spin and, unless it goes by atom, the same fparam. */
typedef struct {
  const dpf_frame_batch *batch;
  int model_count;                   /* that run */
  size_t fparam_count, aparam_count; /* of the batch's arrays */
  bool fparam_by_atom;               /* the engine's models take it as the start of aparam */
  const dpf_member *members;
  int member_count;
} dpf_group;

/* All zeros is empty. It serves one engine. */
typedef struct {
  dpf_expansion expansion;
  int frame_count; /* the rest is of the last group whose images were found; 0 if there is none */
  double skin;
  dpf_buffer starts, lattices;
  dpf_buffer origins; /* with a skin: the positions */
} dpf_group_state;

/* Fills the members' rows of those models' results. */
dpf_status dpf_evaluate_group(dpf_engine *engine, dpf_group_state *state, const dpf_group *group,
                              dpf_batch_result *results, dpf_error *error);
void dpf_group_state_free(dpf_group_state *state);

/* A row of an array that may be NULL. */
static inline const double *dpf_row_of(const double *array, size_t row, size_t width) {
  return array ? array + row * width : NULL;
}

#endif
