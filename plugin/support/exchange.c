#include "support/exchange.h"

#include <string.h>

static void send_in_pieces(const dpp_host *host, const dpf_features *features,
                           void (*send)(void *context, const dpp_columns *columns)) {
  const size_t stride = features->width * (features->float32 ? sizeof(float) : sizeof(double));
  const size_t most = DPP_MESSAGE_WIDTH * sizeof(double);
  for (size_t offset = 0; offset < stride; offset += most)
    send(host->context, &(dpp_columns){.array = features->values,
                                       .stride = stride,
                                       .offset = offset,
                                       .bytes = stride - offset < most ? stride - offset : most,
                                       .float32 = features->float32});
}

static void forward(void *context, const dpf_features *features) {
  const dpp_host *host = context;
  send_in_pieces(host, features, host->copy_to_ghosts);
}

static void reverse(void *context, const dpf_features *features) {
  const dpp_host *host = context;
  send_in_pieces(host, features, host->add_to_owners);
}

static int maximum(void *context, int value) {
  const dpp_host *host = context;
  double most = value;
  host->max(host->context, &most, 1);
  return (int)most;
}

dpf_exchange dpp_exchange_through(dpp_host *host) {
  return (dpf_exchange){host, forward, reverse, maximum};
}

static void *row_of(const dpp_columns *columns, int atom) {
  return (char *)columns->array + atom * columns->stride + columns->offset;
}

/* Returns the length in doubles. An odd number of floats does not fill the last. */
static int start_message(const dpp_columns *columns, int count, double *message) {
  const size_t length = (count * columns->bytes + sizeof *message - 1) / sizeof *message;
  if (length > 0) message[length - 1] = 0;
  return (int)length;
}

int dpp_pack_owner_rows(const dpp_columns *columns, const int *owners, int count, double *message) {
  const int length = start_message(columns, count, message);
  for (int i = 0; i < count; i++)
    memcpy((char *)message + i * columns->bytes, row_of(columns, owners[i]), columns->bytes);
  return length;
}

void dpp_set_ghost_rows(const dpp_columns *columns, int first, int count, const double *message) {
  for (int i = 0; i < count; i++)
    memcpy(row_of(columns, first + i), (const char *)message + i * columns->bytes, columns->bytes);
}

int dpp_pack_ghost_rows(const dpp_columns *columns, int first, int count, double *message) {
  const int length = start_message(columns, count, message);
  for (int i = 0; i < count; i++)
    memcpy((char *)message + i * columns->bytes, row_of(columns, first + i), columns->bytes);
  return length;
}

static void add_floats(float *restrict to, const float *restrict from, size_t count) {
  for (size_t k = 0; k < count; k++) to[k] += from[k];
}

static void add_doubles(double *restrict to, const double *restrict from, size_t count) {
  for (size_t k = 0; k < count; k++) to[k] += from[k];
}

void dpp_add_to_owner_rows(const dpp_columns *columns, const int *owners, int count,
                           const double *message) {
  for (int i = 0; i < count; i++) {
    void *owner = row_of(columns, owners[i]);
    const void *ghost = (const char *)message + i * columns->bytes;
    if (columns->float32) add_floats(owner, ghost, columns->bytes / sizeof(float));
    else add_doubles(owner, ghost, columns->bytes / sizeof(double));
  }
}
