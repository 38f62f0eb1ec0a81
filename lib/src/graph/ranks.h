/* How ranks that exchange features stay in step. They vote before each exchange, and at the end of
 * a call. A rank that fails casts one vote more, which ends the call for all of them. */
#ifndef DPF_GRAPH_RANKS_H
#define DPF_GRAPH_RANKS_H

#include "base/error.h"

/* The highest vote wins. */
typedef enum { DPF_GO_ON, DPF_REDO_IN_DOUBLE, DPF_GIVE_UP } dpf_vote;

/* With no `exchange`, a rank is alone. */
static inline dpf_status dpf_cast_vote(const dpf_exchange *exchange, dpf_vote *vote,
                                       dpf_error *error) {
  if (exchange) *vote = (dpf_vote)exchange->maximum(exchange->context, (int)*vote);
  if (*vote == DPF_GIVE_UP) return DPF_FAIL(error, DPF_ERROR_OTHER_RANK, "another rank has failed");
  return DPF_OK;
}

static inline dpf_status dpf_all_go_on(const dpf_exchange *exchange, dpf_error *error) {
  dpf_vote vote = DPF_GO_ON;
  return dpf_cast_vote(exchange, &vote, error);
}

/* The last thing in a call. Returns its status. */
static inline dpf_status dpf_end_together(const dpf_exchange *exchange, dpf_status status,
                                          dpf_error *error) {
  if (status == DPF_OK) return dpf_all_go_on(exchange, error);
  if (exchange && status != DPF_ERROR_OTHER_RANK) exchange->maximum(exchange->context, DPF_GIVE_UP);
  return status;
}

#endif
