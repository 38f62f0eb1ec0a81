/* An op's arrays as its kernel sees them. In this folder, lanes are the columns of a row. */
#ifndef DPF_CPU_GRAPH_ROWS_H
#define DPF_CPU_GRAPH_ROWS_H

#include "cpu/simd/partial.h"
#include "graph/plain_ops.h"

/* Rows go through a GEMM this many at a time, so that its results stay in the first cache. */
enum { BLOCK_ROWS = 24 };
/* A sum over rows keeps this many in registers. */
enum { SUMMED_VECTORS = 4 };
/* How far ahead rows are asked for, where they are read in order. */
enum { STREAM_BYTES = 4096 };

/* Moves the block on to the next `size` of the rows. Returns whether there are any. */
static inline bool next_block(range *block, int size, range rows) {
  *block = (range){block->end, block->end + smaller(size, rows.end - block->end)};
  return block->begin < block->end;
}

static inline int vectors_for(int width) { return divide_up(width, LANES); }

/* What is left of a thread's scratch. scratch_size in kernels.c must cover all that is taken. */
typedef struct {
  char *next;
} scratch_space;

static inline void *take(scratch_space *scratch, size_t count, size_t item_size) {
  char *start = scratch->next;
  scratch->next += (count * item_size / CACHE_LINE + 1) * CACHE_LINE;
  return start;
}

/* Kernels take these by value: a compiler must assume that any store changes the op's own. */
typedef struct {
  const real *data;
  const int *map;
  size_t width;
} input_rows;

typedef struct {
  real *data;
  const real *residual;
  size_t width;
} output_rows;

static inline input_rows input_of(const dpf_bound_op *op, int slot) {
  return (input_rows){op->in[slot].data, op->in[slot].rows, op->in[slot].width};
}

static inline output_rows output_of(const dpf_bound_op *op, int slot) {
  return (output_rows){op->out[slot].data, op->out[slot].residual, op->out[slot].width};
}

ALWAYS_INLINE const real *row_at(input_rows in, size_t row) {
  return in.data + (in.map ? (size_t)in.map[row] : row) * in.width;
}

ALWAYS_INLINE simd load_at(input_rows in, size_t row, int column) {
  return load_lanes(row_at(in, row) + column, (int)in.width - column);
}

/* For kernels with too little arithmetic to hide the wait for what the way forward has saved. */
ALWAYS_INLINE simd stream_at(input_rows in, size_t row, int column, int left) {
  const real *at = row_at(in, row) + column;
  __builtin_prefetch((const char *)at + (in.map ? 0 : STREAM_BYTES));
  return load_lanes(at, left);
}

ALWAYS_INLINE void prefetch_later(const real *values, size_t count) {
  for (size_t at = 0; at < count * sizeof(real); at += CACHE_LINE)
    __builtin_prefetch((const char *)values + at + STREAM_BYTES);
}

/* Calls function(..., column, left) for each vector of a row. For whole ones `left` is constant. */
#define FOR_EACH_VECTOR(width, function, ...)                                                      \
  do {                                                                                             \
    int column_ = 0;                                                                               \
    for (; (int)(width)-column_ >= LANES; column_ += LANES) function(__VA_ARGS__, column_, LANES); \
    if (column_ < (int)(width)) function(__VA_ARGS__, column_, (int)(width)-column_);              \
  } while (0)

/* Adds the residual. */
ALWAYS_INLINE void store_some(output_rows out, size_t row, int column, int left, simd x) {
  const size_t at = row * out.width + column;
  if (out.residual) x += load_lanes(out.residual + at, left);
  store_lanes(out.data + at, left, x);
}

ALWAYS_INLINE void store_at(output_rows out, size_t row, int column, simd x) {
  store_some(out, row, column, (int)out.width - column, x);
}

ALWAYS_INLINE void store_vector(output_rows out, size_t row, const simd *values, int column,
                                int left) {
  store_some(out, row, column, left, values[(unsigned)column / LANES]);
}

/* `values` has no gaps between its rows. */
static void store_flat(output_rows out, range rows, const simd *values) {
  if (!out.data) return;
  const size_t first = rows.begin * out.width;
  const int size = (rows.end - rows.begin) * (int)out.width;
  const output_rows all = {out.data + first, out.residual ? out.residual + first : NULL, size};
  FOR_EACH_VECTOR(size, store_vector, all, 0, values);
}

/* Each row of `values` is whole vectors. */
static void store_block(output_rows out, range rows, const simd *values) {
  if (out.width % LANES == 0) store_flat(out, rows, values);
  else
    for (int row = rows.begin; out.data && row < rows.end;
         row++, values += vectors_for((int)out.width))
      FOR_EACH_VECTOR(out.width, store_vector, out, row, values);
}

/* Rows that the next block will use. A GEMM asks for them bit by bit, as it leaves memory idle. */
typedef struct {
  int count;
  struct {
    const char *next, *end;
  } arrays[5];
} lookahead;

static inline void look_ahead(lookahead *ahead, const void *data, size_t width, range block) {
  const size_t row_bytes = width * sizeof(real);
  if (!data) return;
  ahead->arrays[ahead->count].next = (const char *)data + block.end * row_bytes;
  ahead->arrays[ahead->count++].end =
      (const char *)data + (2 * (size_t)block.end - block.begin) * row_bytes;
}

ALWAYS_INLINE void prefetch_share(lookahead *ahead, int shares_left) {
  for (int a = 0; a < ahead->count; a++) {
    const char *next = ahead->arrays[a].next;
    const char *end = next + (int)(ahead->arrays[a].end - next) / shares_left;
    for (; next < end; next += CACHE_LINE) __builtin_prefetch(next, 0, 2);
    ahead->arrays[a].next = next;
  }
}

/* Constants have spare lanes up to a whole vector. An absent one becomes `usual`, in scratch. */
static inline const simd *constant_or(const dpf_bound_op *op, int slot, real usual, int width,
                                      scratch_space *scratch) {
  if (op->constants[slot]) return op->constants[slot];
  simd *filled = take(scratch, vectors_for(width), sizeof(simd));
  for (int v = 0; v < vectors_for(width); v++) filled[v] = broadcast(usual);
  return filled;
}

#endif
