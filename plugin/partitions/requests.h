/* A partition's frame and its results, in one block of memory that holds no pointers, and the batch
 * that serves several of them. */
#ifndef DPP_PARTITIONS_REQUESTS_H
#define DPP_PARTITIONS_REQUESTS_H

#include "support/buffer.h"

/* What all requests of a batch have in common. A count is 0 for an input that they do not give. */
typedef struct {
  int model_count, fparam_count, aparam_count, charge_spin_count;
} dpp_request_form;

/* One force call. */
typedef struct {
  const dpf_frame *frame; /* its ghosts are not read */
  double vectors[3][3];   /* as in dpf_cell */
  int model_count;
  bool wants_atom_energies, wants_atom_virials; /* of the first model */
} dpp_job;

typedef struct dpp_request dpp_request;

size_t dpp_request_bytes(const dpp_request_form *form, int atom_count);
/* `order` lists the owned atoms, as the request is to have them. */
void dpp_request_write(dpp_request *request, const dpp_request_form *form, const dpp_job *job,
                       const int *order);
/* Fills `result` as dpf_evaluate would, but the ghosts' shares are already with their owners, and
 * the needs for sel are those of the whole batch. */
void dpp_request_read(const dpp_request *request, const dpp_request_form *form, int model,
                      const dpf_atoms *atoms, const int *order, dpf_result *result);

/* False if a frame is bad or has a close pair, so that each must be evaluated alone to learn whose
 * it is. `joined` is working memory. */
bool dpp_requests_serve(void *const *requests, int count, const dpp_request_form *form,
                        dpf_engine *engine, dpp_buffer *joined);

#endif
