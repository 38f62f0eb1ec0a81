/* Products of a constant matrix and a column of lines. */
#ifndef DPF_CPU_PRODUCT_H
#define DPF_CPU_PRODUCT_H

#include "pool.h"
#include "vectors.h"

/* A tile of sums, PANEL_ROWS by TILE_VECTORS, stays in registers beside its operands. */
#if defined(__AVX512F__)
enum { PANEL_ROWS = 6, TILE_VECTORS = 4 };
#elif defined(__aarch64__)
enum { PANEL_ROWS = 4, TILE_VECTORS = 4 };
#else
enum { PANEL_ROWS = 6, TILE_VECTORS = 2 };
#endif

/* A model's weights outgrow a core's caches, so products ask for them this many entries early. */
enum { PREFETCH_DISTANCE = 4096 / sizeof(real) };

/* In the order in which a product reads it. The last panel is padded with zeros, so an array that
 * takes a product needs whole_panels(rows) lines. */
typedef struct {
  int rows, columns;
  real (*panels)[PANEL_ROWS]; /* [panel][column] */
} matrix;

/* y = forward x, and the gradient by x is backward times the gradient by y. */
typedef struct {
  matrix forward, backward;
} linear_map;

static inline int whole_panels(int rows) { return round_up(rows, PANEL_ROWS); }

static bool pack(matrix *packed, const double *entries, size_t row_stride, size_t column_stride,
                 dpf_pool *pool) {
  const size_t columns = packed->columns;
  packed->panels =
      dpf_pool_take(pool, whole_panels(packed->rows) * columns + PREFETCH_DISTANCE, sizeof(real));
  if (!packed->panels) return false;
  for (int r = 0; r < packed->rows; r++)
    for (size_t c = 0; c < columns; c++)
      packed->panels[r / PANEL_ROWS * columns + c][r % PANEL_ROWS] =
          (real)entries[r * row_stride + c * column_stride];
  return true;
}

/* `weights` is [inputs][outputs]. */
static bool plan_linear_map(linear_map *map, const double *weights, int inputs, int outputs,
                            dpf_pool *pool) {
  *map = (linear_map){{.rows = outputs, .columns = inputs}, {.rows = inputs, .columns = outputs}};
  return pack(&map->forward, weights, 1, outputs, pool) &&
         pack(&map->backward, weights, outputs, 1, pool);
}

typedef enum { OVERWRITE, ADD } product_mode;

/* `width` must be a constant, so that the sums stay in registers. */
ALWAYS_INLINE void multiply_tile(const real *panel, int depth, const line *in, line *out, int first,
                                 int width, product_mode mode) {
  simd sums[PANEL_ROWS][TILE_VECTORS] = {0};
  for (int k = 0; k < depth; k++, panel += PANEL_ROWS) {
    __builtin_prefetch(panel + PREFETCH_DISTANCE);
    DPF_UNROLL
    for (int r = 0; r < PANEL_ROWS; r++) {
      DPF_UNROLL
      for (int v = 0; v < width; v++) sums[r][v] += panel[r] * in[k].vectors[first + v];
    }
  }
  DPF_UNROLL
  for (int r = 0; r < PANEL_ROWS; r++) {
    DPF_UNROLL
    for (int v = 0; v < width; v++) {
      simd *target = &out[r].vectors[first + v];
      *target = mode == ADD ? *target + sums[r][v] : sums[r][v];
    }
  }
}

/* out[r] takes the sum of entry [r][c] times in[c], for the first `rows` and some columns, in
 * the first `vectors` of each line. */
static void multiply_part(const matrix *by, int rows, range columns, const line *in, line *out,
                          int vectors, product_mode mode) {
  const int depth = columns.end - columns.begin;
  in += columns.begin;
  for (int r = 0; r < rows; r += PANEL_ROWS) {
    const real *panel = by->panels[(size_t)(r / PANEL_ROWS) * by->columns + columns.begin];
    int v = 0;
    for (; v + TILE_VECTORS <= vectors; v += TILE_VECTORS)
      multiply_tile(panel, depth, in, out + r, v, TILE_VECTORS, mode);
    DPF_UNROLL
    for (int width = 1; width < TILE_VECTORS; width++)
      if (vectors - v == width) multiply_tile(panel, depth, in, out + r, v, width, mode);
  }
}

static void multiply(const matrix *by, const line *in, line *out, int vectors, product_mode mode) {
  multiply_part(by, by->rows, (range){0, by->columns}, in, out, vectors, mode);
}

#endif
