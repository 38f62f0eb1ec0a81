#include "support/host.h"

#include <string.h>

bool dpp_any_failed(const dpp_host *host, bool ok, dpf_error *error) {
  double ranks_from_last = ok ? 0 : host->rank_count - host->rank;
  host->max(host->context, &ranks_from_last, 1);
  if (ranks_from_last == 0) return false;
  host->broadcast(host->context, error, sizeof *error, host->rank_count - (int)ranks_from_last);
  return true;
}

static double *block_of(const dpp_atom_blocks *blocks, int block) {
  return blocks->values + (size_t)block * blocks->atom_count * blocks->width;
}

int dpp_pack_ghosts(const dpp_atom_blocks *blocks, int first, int count, double *message) {
  const size_t length = (size_t)count * blocks->width;
  for (int block = 0; length && block < blocks->block_count; block++)
    memcpy(message + block * length, block_of(blocks, block) + (size_t)first * blocks->width,
           length * sizeof *message);
  return (int)length * blocks->block_count;
}

void dpp_add_to_owners(const dpp_atom_blocks *blocks, const int *owners, int count,
                       const double *message) {
  const size_t width = blocks->width;
  for (int block = 0; count && block < blocks->block_count; block++) {
    double *values = block_of(blocks, block);
    for (int i = 0; i < count; i++, message += width) {
      double *restrict owner = values + owners[i] * width;
      for (size_t k = 0; k < width; k += 3)
        for (size_t c = 0; c < 3; c++) owner[k + c] += message[k + c];
    }
  }
}
