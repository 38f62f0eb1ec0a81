/* What the plugin's C code needs from the LAMMPS instance that it runs in. LAMMPS's serial MPI
 * stubs are C++, so C cannot call MPI itself. */
#ifndef DPP_SUPPORT_HOST_H
#define DPP_SUPPORT_HOST_H

#include "dpforce.h"

/* `block_count` arrays of [atom_count][width], one after another. The width is a multiple of 3. */
typedef struct {
  double *values;
  int block_count, atom_count, width;
} dpp_atom_blocks;

/* Some columns of an array that has a row for each atom, in bytes. */
typedef struct {
  void *array;
  size_t stride, offset, bytes;
  bool float32; /* they are float, not double; only sums depend on that */
} dpp_columns;

/* Every rank must make the same calls, `log` and `warn` aside. */
typedef struct {
  void *context;
  int rank, rank_count; /* in this partition */
  int partition_count;
  void (*log)(void *context, const char *text); /* both act on rank 0 alone */
  void (*warn)(void *context, const char *text);
  void (*sum)(void *context, double *values, int count); /* in place, for every rank */
  void (*max)(void *context, double *values, int count);
  void (*broadcast)(void *context, void *bytes, int size, int root);
  /* Rank 0's `all` must have room for the values of every rank. */
  void (*gather)(void *context, const double *values, int count, double *all);
  /* Adds each ghost's values to its owner's, and leaves the ghosts' undefined. */
  void (*fold_ghosts)(void *context, const dpp_atom_blocks *blocks);
  /* For the columns of exchange.h. The second is like fold_ghosts. */
  void (*copy_to_ghosts)(void *context, const dpp_columns *columns);
  void (*add_to_owners)(void *context, const dpp_columns *columns);
} dpp_host;

/* Without IDs, the index, as in the library's messages. */
static inline int64_t dpp_id_of(const void *ids, int id_size, int atom) {
  if (!ids) return atom;
  return id_size == sizeof(int64_t) ? ((const int64_t *)ids)[atom] : ((const int32_t *)ids)[atom];
}

/* If some rank is not `ok`, each gets the message of the first such. */
bool dpp_any_failed(const dpp_host *host, bool ok, dpf_error *error);
static inline bool dpp_all_ok(const dpp_host *host, bool ok, dpf_error *error) {
  return !dpp_any_failed(host, ok, error) && ok;
}

/* The two halves of one message of fold_ghosts. Packing returns the number of values. */
int dpp_pack_ghosts(const dpp_atom_blocks *blocks, int first, int count, double *message);
void dpp_add_to_owners(const dpp_atom_blocks *blocks, const int *owners, int count,
                       const double *message);

#endif
