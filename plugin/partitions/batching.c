#include "partitions/batching.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/hash.h"
#include "support/host.h"
#include "support/text.h"

/* Partitions in step come within the first of each other. The last outlasts building tables. */
static const dpp_patience patience = {.least = 1e-4, .most = 2e-2, .stall = 20};

/* MPICH's launcher gives each rank a socket. It need not be the parent: PyPI's lmp is a script that
 * starts the program as its child. */
static pid_t find_launcher(void) {
  const char *socket = getenv("PMI_FD");
  struct ucred peer;
  socklen_t size = sizeof peer;
  const bool told = socket && getsockopt((int)strtol(socket, NULL, 10), SOL_SOCKET, SO_PEERCRED,
                                         &peer, &size) == 0;
  return told ? peer.pid : getppid();
}

/* A launcher's name for the job, or else the launcher itself. */
static uint64_t hash_job(uint64_t hash) {
  const char *name = getenv("PMIX_NAMESPACE");
  return name ? dpp_hash_text(hash, name) : dpp_hash(hash, find_launcher());
}

static uint64_t key_of(const dpp_batching *batching, uint64_t models) {
  const dpp_request_form *form = &batching->form;
  uint64_t key = DPP_HASH_ALL(dpp_hash_text(hash_job(models), DPFORCE_VERSION), form->fparam_count,
                              form->aparam_count, form->charge_spin_count);
  for (int m = 0; m < form->model_count; m++) {
    const dpf_engine_info engine = dpf_engine_describe(batching->engine, m);
    key =
        DPP_HASH_ALL(key, engine.device, engine.precision, engine.gpu_uuid[0], engine.gpu_uuid[1]);
  }
  return key;
}

void dpp_batching_start(dpp_batching *batching, dpf_engine *engine, dpp_request_form form,
                        uint64_t models) {
  batching->engine = engine;
  batching->form = form;
  batching->order = malloc(DPP_MOST_BATCHED_ATOMS * sizeof(int));
  if (!batching->order) (void)DPP_OUT_OF_MEMORY(&batching->obstacle);
  else
    (void)dpp_rounds_join(&batching->rounds, key_of(batching, models),
                          dpp_request_bytes(&form, DPP_MOST_BATCHED_ATOMS), patience,
                          &batching->obstacle);
}

static int64_t id_at(const dpf_atoms *atoms, int atom) {
  return dpp_id_of(atoms->ids, atoms->id_size, atom);
}

static int compare_ids(const void *a, const void *b, void *atoms) {
  const int64_t first = id_at(atoms, *(const int *)a), second = id_at(atoms, *(const int *)b);
  return (first > second) - (first < second);
}

static void order_by_id(dpp_batching *batching, dpf_atoms atoms) {
  int *order = batching->order;
  if (batching->order_count != atoms.owned_count)
    for (int i = 0; i < atoms.owned_count; i++) order[i] = i;
  batching->order_count = atoms.owned_count;
  int sorted = 1;
  while (sorted < atoms.owned_count && compare_ids(order + sorted - 1, order + sorted, &atoms) <= 0)
    sorted++;
  if (sorted < atoms.owned_count)
    qsort_r(order, atoms.owned_count, sizeof *order, compare_ids, &atoms);
}

static bool serve(void *context, void *const *requests, int count) {
  dpp_batching *batching = context;
  return dpp_requests_serve(requests, count, &batching->form, batching->engine, &batching->joined);
}

int dpp_batching_evaluate(dpp_batching *batching, const dpp_job *job) {
  const dpf_atoms *atoms = &job->frame->atoms;
  batching->request =
      dpp_rounds_request(&batching->rounds, dpp_request_bytes(&batching->form, atoms->owned_count),
                         &batching->obstacle);
  if (!batching->request) return 0;
  order_by_id(batching, *atoms);
  dpp_request_write(batching->request, &batching->form, job, batching->order);
  const int frame_count = dpp_rounds_post(&batching->rounds, serve, batching);
  dpp_batch_counts *counts = &batching->counts;
  counts->calls += frame_count > 0;
  counts->frames += frame_count;
  const int partitions = dpp_rounds_count(&batching->rounds);
  if (partitions > counts->partitions) counts->partitions = partitions;
  return frame_count;
}

void dpp_batching_read(const dpp_batching *batching, int model, const dpf_atoms *atoms,
                       dpf_result *result) {
  dpp_request_read(batching->request, &batching->form, model, atoms, batching->order, result);
}

void dpp_batching_stop(dpp_batching *batching) {
  dpp_rounds_leave(&batching->rounds);
  free(batching->order);
  dpp_buffer_free(&batching->joined);
  *batching = (dpp_batching){.counts = batching->counts};
}
