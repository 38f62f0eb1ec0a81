#include "base/polynomials.h"

#include <string.h>

enum { TERMS = DPF_POLY_TERMS, FEWEST_PIECES = 16, MOST_PIECES = 4096 };

const double dpf_poly_nodes[TERMS] = {-0.981, 0.981, -0.556, 0.556, -0.195, 0.195, -0.831, 0.831};

/* By way of Newton's form. */
void dpf_interpolate(const double nodes[TERMS], double *values, int width) {
  double(*rows)[width] = (double(*)[width])values;
  for (int level = 1; level < TERMS; level++)
    for (int n = TERMS - 1; n >= level; n--)
      for (int m = 0; m < width; m++)
        rows[n][m] = (rows[n][m] - rows[n - 1][m]) / (nodes[n] - nodes[n - level]);
  for (int level = TERMS - 2; level >= 0; level--)
    for (int n = level; n < TERMS - 1; n++)
      for (int m = 0; m < width; m++) rows[n][m] -= nodes[level] * rows[n + 1][m];
}

typedef struct {
  const dpf_even_target *target;
  double half_step;
  double *values, *slopes;
} sampler;

static void sample(const sampler *self, int piece, double u) {
  self->target->sample(self->target->context, (2 * piece + 1 + u) * self->half_step, self->values,
                       self->slopes);
}

/* The slope is interpolated and then integrated, so that it is as good as the value. Its last term
 * is spread over the lower ones as Chebyshev's polynomial does. */
static void fit_piece(const sampler *self, int piece, double *terms) {
  const size_t width = self->target->width;
  for (int n = 0; n < TERMS; n++) {
    sample(self, piece, dpf_poly_nodes[n]);
    memcpy(terms + n * width, self->slopes, width * sizeof *terms);
  }
  dpf_interpolate(dpf_poly_nodes, terms, self->target->width);
  sample(self, piece, 0);
  static const double economy[TERMS] = {0, 7.0 / 64, 0, -56.0 / 64, 0, 112.0 / 64};
  for (size_t c = 0; c < width; c++) {
    const double last = terms[(TERMS - 1) * width + c];
    for (int n = TERMS - 1; n > 0; n--)
      terms[n * width + c] =
          (terms[(n - 1) * width + c] + economy[n - 1] * last) * self->half_step / n;
    terms[c] = self->values[c];
  }
}

/* Adds the squares of the slopes at the piece's end, where their error peaks, and of that error. */
static void check_piece(const sampler *self, int piece, const double *terms, double *size2,
                        double *worst2) {
  const dpf_even_target *target = self->target;
  const double step = 2 * self->half_step;
  const double weight = target->weight(target->context, piece * step, (piece + 1) * step);
  if (weight == 0) return;
  double error2 = 0;
  sample(self, piece, 1);
  for (int c = 0; c < target->width; c++) {
    double error = -self->slopes[c];
    for (int n = 1; n < TERMS; n++) error += n * terms[n * target->width + c] / self->half_step;
    error2 += weight * weight * error * error;
    *size2 += weight * weight * self->slopes[c] * self->slopes[c];
  }
  if (!(error2 <= *worst2)) *worst2 = error2;
}

double *dpf_fit_even_pieces(const dpf_even_target *target, dpf_pool *pool, int *count) {
  const size_t width = target->width;
  double *room = dpf_pool_take(pool, 2 * width, sizeof *room);
  for (*count = FEWEST_PIECES; room && *count <= MOST_PIECES;) {
    double *all = dpf_pool_take(pool, (size_t)*count * TERMS * width, sizeof *all);
    if (!all) break;
    const sampler self = {target, target->end / (2 * *count), room, room + width};
    double size2 = 0, worst2 = 0;
    for (int piece = 0; piece < *count; piece++) {
      double *terms = all + (size_t)piece * TERMS * width;
      fit_piece(&self, piece, terms);
      check_piece(&self, piece, terms, &size2, &worst2);
    }
    const double allowed2 = target->tolerance * target->tolerance * size2 / *count;
    if (worst2 <= allowed2) return all;
    *count = (int)(*count * fmin(1.05 * pow(worst2 / allowed2, 0.5 / (TERMS - 1)), 2)) + 1;
  }
  return NULL;
}
