/* Processes post requests in shared memory, and one of them serves all that are there in a round.
 *
 * None is special, so any may come late, stop posting or leave. A round waits for those that were
 * in one of the last two, but no longer than a round takes. The last round's server serves again if
 * it has posted, since a GPU loses time when it changes between processes. */
#ifndef DPP_PARTITIONS_ROUNDS_H
#define DPP_PARTITIONS_ROUNDS_H

#include "partitions/shared_memory.h"

enum { DPP_MOST_POSTERS = 64 };

/* In seconds. */
typedef struct {
  double least, most; /* for those that a round expects */
  double stall;       /* for an answer; after that, no process gets one again */
} dpp_patience;

/* Start from {0}. */
typedef struct {
  dpp_shared_memory memory;
  dpp_patience patience;
  int place;                         /* among the processes */
  size_t most_bytes, reserved_bytes; /* of a request */
} dpp_rounds;

/* Writes the answers into the requests, or returns false. */
typedef bool dpp_serve(void *context, void *const *requests, int count);

/* All who give one key must give one size, and serve alike. */
bool dpp_rounds_join(dpp_rounds *rounds, uint64_t key, size_t most_bytes, dpp_patience patience,
                     dpf_error *error);
/* Where to write this process's request, or NULL if it can post no more. */
void *dpp_rounds_request(dpp_rounds *rounds, size_t bytes, dpf_error *error);
/* Posts that, and waits. Returns how many requests its round answered, or 0 if it has no answer. */
int dpp_rounds_post(const dpp_rounds *rounds, dpp_serve *serve, void *context);
/* Of the processes that have joined and not left. */
int dpp_rounds_count(const dpp_rounds *rounds);
void dpp_rounds_leave(dpp_rounds *rounds);

#endif
