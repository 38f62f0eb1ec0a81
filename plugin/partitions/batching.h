/* Lets the partitions of a job that share a device and a model go through it in one batch.
 *
 * They meet in shared memory and make no MPI call, because partitions reach pair_style at different
 * times or never. Whatever goes wrong here, a partition can still evaluate its frame alone. */
#ifndef DPP_PARTITIONS_BATCHING_H
#define DPP_PARTITIONS_BATCHING_H

#include "partitions/requests.h"
#include "partitions/rounds.h"

/* A larger frame keeps a GPU busy by itself, and would only pay for the copies. */
enum { DPP_MOST_BATCHED_ATOMS = 4096 };

typedef struct {
  int64_t calls, frames; /* that batches have answered, and in those batches */
  int partitions;        /* the most that had joined at one time */
} dpp_batch_counts;

/* Start from {0}. */
typedef struct {
  dpf_engine *engine; /* NULL until dpp_batching_start */
  dpp_request_form form;
  dpp_rounds rounds;
  dpf_error obstacle; /* why there are no more batches, if it has a message */

  dpp_request *request;
  int *order, order_count; /* the owned atoms by rising ID, which breaks ties at sel */
  dpp_buffer joined;

  dpp_batch_counts counts; /* the caller may reset them */
} dpp_batching;

/* `models` is a hash of all else that the engine's results depend on. */
void dpp_batching_start(dpp_batching *batching, dpf_engine *engine, dpp_request_form form,
                        uint64_t models);
/* Unless there is an obstacle. Returns the number of frames in the batch, or 0 if this one is to be
 * evaluated alone. Either way the engine may have served others, so its next call must be
 * DPF_ATOMS_NEW. */
int dpp_batching_evaluate(dpp_batching *batching, const dpp_job *job);
/* After a batch; see dpp_request_read. */
void dpp_batching_read(const dpp_batching *batching, int model, const dpf_atoms *atoms,
                       dpf_result *result);
/* Keeps the counts. */
void dpp_batching_stop(dpp_batching *batching);

#endif
