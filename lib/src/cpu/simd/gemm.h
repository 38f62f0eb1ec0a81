/* The GEMM: a matrix times rows of vectors. */
#ifndef DPF_CPU_SIMD_GEMM_H
#define DPF_CPU_SIMD_GEMM_H

#include "cpu/simd/gemm_tail.h"
#include "cpu/simd/vectors.h"
#include "model/model.h"

/* A tile of sums, PANEL_ROWS by TILE_VECTORS, stays in registers beside its operands. */
#if defined(__AVX512F__)
enum { PANEL_ROWS = 6, TILE_VECTORS = 4 };
#elif defined(__aarch64__)
enum { PANEL_ROWS = 4, TILE_VECTORS = 4 };
#else
enum { PANEL_ROWS = 6, TILE_VECTORS = 2 };
#endif

/* A model's weights outgrow a core's caches, so GEMMs ask for them this many entries early. */
enum { PREFETCH_DISTANCE = 4096 / sizeof(real) };

/* In the order in which a GEMM reads it. The last panel is padded with zeros, so an array that
 * takes a GEMM needs whole_panels(rows) lines. */
typedef struct {
  int rows, columns;
  real (*panels)[PANEL_ROWS]; /* [panel][column] */
  range *spans;               /* by panel: its other columns are zero */
} matrix;

/* y = forward x, and the gradient by x is backward times the gradient by y. */
typedef struct {
  matrix forward, backward;
} linear_map;

static inline int whole_panels(int rows) { return round_up(rows, PANEL_ROWS); }

static bool is_zero(const real column[PANEL_ROWS]) {
  for (int r = 0; r < PANEL_ROWS; r++)
    if (column[r] != 0) return false;
  return true;
}

static range find_span(real (*panel)[PANEL_ROWS], int columns) {
  range span = {0, columns};
  while (span.begin < span.end && is_zero(panel[span.begin])) span.begin++;
  while (span.begin < span.end && is_zero(panel[span.end - 1])) span.end--;
  return span;
}

static bool pack(matrix *packed, const double *entries, size_t row_stride, size_t column_stride,
                 dpf_pool *pool) {
  const size_t columns = packed->columns;
  packed->panels =
      dpf_pool_take(pool, whole_panels(packed->rows) * columns + PREFETCH_DISTANCE, sizeof(real));
  packed->spans = dpf_pool_take(pool, divide_up(packed->rows, PANEL_ROWS), sizeof(range));
  if (pool->exhausted) return false;
  for (int r = 0; r < packed->rows; r++)
    for (size_t c = 0; c < columns; c++)
      packed->panels[r / PANEL_ROWS * columns + c][r % PANEL_ROWS] =
          (real)entries[r * row_stride + c * column_stride];
  for (int p = 0; p < divide_up(packed->rows, PANEL_ROWS); p++)
    packed->spans[p] = find_span(packed->panels + p * columns, packed->columns);
  return true;
}

/* `weights` is [inputs][outputs]. */
static bool plan_linear_map(linear_map *map, const double *weights, int inputs, int outputs,
                            dpf_pool *pool) {
  *map = (linear_map){{.rows = outputs, .columns = inputs}, {.rows = inputs, .columns = outputs}};
  return pack(&map->forward, weights, 1, outputs, pool) &&
         pack(&map->backward, weights, outputs, 1, pool);
}

static inline bool plan_layer(linear_map *map, const dpf_layer *layer, dpf_pool *pool) {
  return plan_linear_map(map, layer->weights, layer->inputs, layer->outputs, pool);
}

typedef enum { OVERWRITE, ADD } gemm_mode;

/* A GEMM's left side. Its rows are read in whole panels. */
typedef struct {
  const real *entries;
  int rows, columns;
  size_t panel_stride, row_stride, column_stride;
  const range *spans; /* as in a matrix, or NULL */
} operand;

static inline operand packed_operand(const matrix *packed) {
  return (operand){
      *packed->panels, packed->rows, packed->columns, (size_t)packed->columns * PANEL_ROWS, 1,
      PANEL_ROWS,      packed->spans};
}

static inline operand strided_operand(const void *entries, int rows, int columns, size_t row_stride,
                                      size_t column_stride) {
  return (operand){entries,    rows,          columns, PANEL_ROWS * row_stride,
                   row_stride, column_stride, NULL};
}

/* Some columns of one panel. */
ALWAYS_INLINE operand cut(operand whole, int panel, range columns) {
  whole.entries += panel * whole.panel_stride + columns.begin * whole.column_stride;
  whole.columns = columns.end - columns.begin;
  return whole;
}

/* For the first panel of `left`, and the first `halves` half vectors of the rows of `in`. `halves`
 * must be a constant, so that the sums stay in registers. Only a packed operand can have an odd
 * number. The sums start as zeros. */
ALWAYS_INLINE void sum_tile(operand left, const simd *in, size_t stride, int halves, bool prefetch,
                            simd sums[PANEL_ROWS][TILE_VECTORS]) {
  const int width = halves / 2;
  simd paired_sums[PANEL_ROWS / 2] = {0};
  for (int k = 0; k < left.columns; k++, left.entries += left.column_stride, in += stride) {
    if (prefetch) __builtin_prefetch(left.entries + PREFETCH_DISTANCE);
    UNROLL_FULLY
    for (int r = 0; r < PANEL_ROWS; r++) {
      UNROLL_FULLY
      for (int v = 0; v < width; v++) sums[r][v] += left.entries[r * left.row_stride] * in[v];
      if (halves % 2 && r % 2 == 0)
        paired_sums[r / 2] += alternate(left.entries + r) * each_twice(in[width]);
    }
  }
  UNROLL_FULLY
  for (int r = 0; r < PANEL_ROWS; r++)
    if (halves % 2) sums[r][width] = every_second(paired_sums[r / 2], r % 2);
}

/* The rows of `in` and `out` are `stride` apart. */
ALWAYS_INLINE void multiply_tile(operand left, const simd *in, simd *out, size_t stride, int halves,
                                 gemm_mode mode, bool prefetch) {
  simd sums[PANEL_ROWS][TILE_VECTORS] = {0};
  sum_tile(left, in, stride, halves, prefetch, sums);
  UNROLL_FULLY
  for (int r = 0; r < PANEL_ROWS; r++, out += stride) {
    UNROLL_FULLY
    for (int v = 0; v < divide_up(halves, 2); v++)
      out[v] = mode == ADD ? out[v] + sums[r][v] : sums[r][v];
  }
}

ALWAYS_INLINE void multiply_any_tile(operand left, const simd *in, simd *out, size_t stride,
                                     int halves, gemm_mode mode, bool prefetch) {
  UNROLL_FULLY
  for (int constant = 1; constant <= 2 * TILE_VECTORS; constant++)
    if (halves == constant) multiply_tile(left, in, out, stride, constant, mode, prefetch);
}

/* out[r] takes the sum of entry [r][c] times in[c], where a row of either is `vectors` long. */
static void multiply_rows(operand left, const simd *in, simd *out, int vectors, gemm_mode mode) {
  for (int v = 0, tiles = divide_up(vectors, TILE_VECTORS); tiles > 0; tiles--) {
    const int width = divide_up(vectors - v, tiles);
    for (int p = 0; p * PANEL_ROWS < left.rows; p++) {
      const range columns = left.spans ? left.spans[p] : (range){0, left.columns};
      multiply_any_tile(cut(left, p, columns), in + (size_t)columns.begin * vectors + v,
                        out + (size_t)p * PANEL_ROWS * vectors + v, vectors, 2 * width, mode,
                        false);
    }
    v += width;
  }
}

/* The same for the first `rows` and some columns of a matrix, in the first `lanes` of lines. */
static void multiply_part(const matrix *by, int rows, range columns, const line *in, line *out,
                          int lanes, gemm_mode mode) {
  const int halves = halves_for(lanes);
  for (int p = 0; p * PANEL_ROWS < rows; p++)
    for (int v = 0; 2 * v < halves; v += TILE_VECTORS)
      multiply_any_tile(cut(packed_operand(by), p, columns), (const simd *)(in + columns.begin) + v,
                        (simd *)(out + p * PANEL_ROWS) + v, LINE_VECTORS,
                        smaller(halves - 2 * v, 2 * TILE_VECTORS), mode, true);
}

static inline void multiply(const matrix *by, const line *in, line *out, int lanes,
                            gemm_mode mode) {
  multiply_part(by, by->rows, (range){0, by->columns}, in, out, lanes, mode);
}

#endif
