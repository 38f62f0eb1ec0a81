/* Transposing an array whose rows are whole vectors. */
#ifndef DPF_CPU_SIMD_TRANSPOSE_H
#define DPF_CPU_SIMD_TRANSPOSE_H

#include "cpu/simd/vectors.h"

/* Each round deals the lanes of rows r and r + LANES / 2 in turn into rows 2 r and 2 r + 1. */
ALWAYS_INLINE void transpose_square(split_vector rows[LANES]) {
  UNROLL_FULLY
  for (int round = 1; round < LANES; round *= 2) {
    union {
      simd wholes[2];
      real lanes[2 * LANES];
    } dealt[LANES / 2];
    UNROLL_FULLY
    for (int r = 0; r < LANES / 2; r++) {
      INDEPENDENT_LANES
      for (int l = 0; l < LANES; l++) {
        dealt[r].lanes[2 * l] = rows[r].lanes[l];
        dealt[r].lanes[2 * l + 1] = rows[r + LANES / 2].lanes[l];
      }
    }
    UNROLL_FULLY
    for (int r = 0; r < LANES; r++) rows[r].whole = dealt[r / 2].wholes[r % 2];
  }
}

/* Spare lanes become zero. */
static void transpose(const simd *from, int rows, int columns, simd *to) {
  const size_t from_stride = divide_up(columns, LANES), to_stride = divide_up(rows, LANES);
  for (int row = 0; row < rows; row += LANES)
    for (int column = 0; column < columns; column += LANES) {
      split_vector square[LANES];
      UNROLL_FULLY
      for (int r = 0; r < LANES; r++)
        square[r].whole =
            row + r < rows ? from[(row + r) * from_stride + column / LANES] : broadcast(0);
      transpose_square(square);
      UNROLL_FULLY
      for (int c = 0; c < LANES; c++)
        if (column + c < columns) to[(column + c) * to_stride + row / LANES] = square[c].whole;
    }
}

#endif
