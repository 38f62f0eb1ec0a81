/* Rows times a matrix of weights. */
#ifndef DPF_CPU_GRAPH_WEIGHTS_H
#define DPF_CPU_GRAPH_WEIGHTS_H

#include "cpu/graph/rows.h"
#include "cpu/simd/gemm.h"

/* Some of a matrix's columns, in the order in which a GEMM reads them. */
typedef struct {
  range vectors;
  range rows; /* its others are zero */
  simd *entries;
} strip;

typedef struct {
  int vectors, strip_count;
  strip strips[];
} weight_matrix;

static range nonzero_rows(const dpf_constant *constant, range vectors) {
  range rows = {0, 0};
  for (int r = 0; r < constant->rows; r++)
    for (int c = vectors.begin * LANES; c < smaller(vectors.end * LANES, constant->columns); c++)
      if (dpf_entry_of(constant, r, c) != 0) rows = (range){rows.end ? rows.begin : r, r + 1};
  return rows;
}

static bool add_strip(weight_matrix *packed, const dpf_constant *constant, range vectors,
                      dpf_pool *pool) {
  const range rows = nonzero_rows(constant, vectors);
  const size_t width = (size_t)(vectors.end - vectors.begin) * LANES, first = vectors.begin * LANES;
  real *entries = dpf_pool_take(pool, (rows.end - rows.begin) * width, sizeof *entries);
  for (int r = rows.begin; entries && r < rows.end; r++)
    for (size_t c = 0; c < width && first + c < (size_t)constant->columns; c++)
      entries[(r - rows.begin) * width + c] = (real)dpf_entry_of(constant, r, first + c);
  packed->strips[packed->strip_count++] = (strip){vectors, rows, (simd *)entries};
  return entries;
}

/* Cuts the vectors into strips of like widths. */
static bool add_strips(weight_matrix *packed, const dpf_constant *constant, range vectors,
                       dpf_pool *pool) {
  for (int left = divide_up(vectors.end - vectors.begin, TILE_VECTORS); left > 0; left--) {
    const range own = {vectors.begin, vectors.begin + divide_up(vectors.end - vectors.begin, left)};
    if (!add_strip(packed, constant, own, pool)) return false;
    vectors.begin = own.end;
  }
  return true;
}

/* DPA-3's angles read only the first columns of edges and nodes, so many weights are zero. */
static const weight_matrix *pack_weights(const dpf_constant *constant, dpf_pool *pool) {
  const int vectors = vectors_for(constant->columns);
  weight_matrix *packed = dpf_pool_take(pool, 1, sizeof *packed + vectors * sizeof(strip));
  if (!packed) return NULL;
  packed->vectors = vectors;
  int used = vectors;
  while (used > 0 && nonzero_rows(constant, (range){used - 1, used}).end == 0) used--;
  const bool ok = add_strips(packed, constant, (range){0, used}, pool) &&
                  add_strips(packed, constant, (range){used, vectors}, pool);
  return ok ? packed : NULL;
}

/* How many rows of a narrow layer go side by side, to fill a vector. */
static inline int fold_for(int inputs, int outputs) {
  return inputs <= LANES && LANES % outputs == 0 ? LANES / outputs : 1;
}

/* For rows that are folded, it has a copy of the weights for each along its diagonal. */
static const weight_matrix *prepare_weights(const dpf_constant *constant, dpf_pool *pool) {
  const int rows = constant->rows, columns = constant->columns, fold = fold_for(rows, columns);
  if (fold == 1) return pack_weights(constant, pool);
  double copies[LANES * LANES][LANES] = {0};
  for (int r = 0; r < fold * rows; r++)
    for (int c = 0; c < columns; c++)
      copies[r][r / rows * columns + c] = dpf_entry_of(constant, r % rows, c);
  return pack_weights(&(dpf_constant){DPF_MATRIX, (double *)copies, fold * rows, LANES, false},
                      pool);
}

/* A GEMM reads whole panels, but what follows the `size` reals may be another thread's. */
static inline const real *in_whole_panels(const real *rows, size_t size, size_t width,
                                          real *spare) {
  const size_t past = size % (PANEL_ROWS * width);
  if (past == 0) return rows;
  if (rows != spare) memcpy(spare, rows, size * sizeof *rows);
  memset(spare + size, 0, (PANEL_ROWS * width - past) * sizeof *rows);
  return spare;
}

/* How many strips hold the first `vectors`. */
static inline int strips_within(const weight_matrix *weights, int vectors) {
  int count = weights->strip_count;
  while (count > 0 && weights->strips[count - 1].vectors.begin >= vectors) count--;
  return count;
}

/* out = x weights + the terms, for a block of rows. Each row of `out` and of a term is whole
 * vectors. A term may be absent, may be `out` itself, and has a width of 0 if it is one row. */
typedef struct {
  const real *x; /* whole panels */
  size_t width;  /* of x */
  range rows;    /* as the terms number them; x and out start at the first */
  const weight_matrix *weights;
  input_rows terms[2];
  real *out;
  size_t out_vectors; /* where a strip ends; those past it are left out */
} block_product;

/* `vectors` and `term_count` must be constants. Terms are added here since the sums leave the
 * processor's adders and loads idle. */
ALWAYS_INLINE void multiply_panel(const block_product *by, const strip *own, int panel, int vectors,
                                  int term_count) {
  const operand left = strided_operand(by->x, 0, 0, by->width, 1);
  const int first = by->rows.begin + panel * PANEL_ROWS, count = by->rows.end - first;
  const size_t stride = by->out_vectors, begin = own->vectors.begin;
  simd sums[PANEL_ROWS][TILE_VECTORS] = {0};
  sum_tile(cut(left, panel, own->rows), own->entries, vectors, 2 * vectors, false, sums);
  UNROLL_FULLY
  for (int t = 0; t < term_count; t++) {
    UNROLL_FULLY
    for (int r = 0; r < PANEL_ROWS; r++) {
      const loose_simd *term =
          (const loose_simd *)row_at(by->terms[t], first + smaller(r, count - 1)) + begin;
      UNROLL_FULLY
      for (int v = 0; v < vectors; v++) sums[r][v] += term[v];
    }
  }
  loose_simd *out = (loose_simd *)by->out + (size_t)panel * PANEL_ROWS * stride + begin;
  UNROLL_FULLY
  for (int r = 0; r < PANEL_ROWS; r++, out += stride) {
    UNROLL_FULLY
    for (int v = 0; v < vectors; v++)
      if (r < count) out[v] = sums[r][v];
  }
}

/* Out of line, each keeps its addresses in registers. */
#define MULTIPLY_PANEL(vectors)                                                                    \
  static __attribute__((noinline)) void multiply_panel_##vectors(const block_product *by,          \
                                                                 const strip *own, int panel) {    \
    if ((vectors) > TILE_VECTORS) return;                                                          \
    if (by->terms[1].data) multiply_panel(by, own, panel, smaller(vectors, TILE_VECTORS), 2);      \
    else if (by->terms[0].data) multiply_panel(by, own, panel, smaller(vectors, TILE_VECTORS), 1); \
    else multiply_panel(by, own, panel, smaller(vectors, TILE_VECTORS), 0);                        \
  }
MULTIPLY_PANEL(1)
MULTIPLY_PANEL(2)
MULTIPLY_PANEL(3)
MULTIPLY_PANEL(4)

/* A lone term must be the first. */
static void multiply_block(const block_product *by, lookahead *ahead) {
  static void (*const by_width[])(const block_product *, const strip *, int) = {
      multiply_panel_1, multiply_panel_2, multiply_panel_3, multiply_panel_4};
  const int panels = divide_up(by->rows.end - by->rows.begin, PANEL_ROWS);
  const strip *own = by->weights->strips;
  for (int left = strips_within(by->weights, (int)by->out_vectors); left > 0; left--, own++)
    for (int p = 0; p < panels; p++) {
      prefetch_share(ahead, left * panels - p);
      by_width[own->vectors.end - own->vectors.begin - 1](by, own, p);
    }
}

#endif
