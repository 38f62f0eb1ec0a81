#include "tables/piecewise_poly.h"

#include <stdlib.h>
#include <string.h>

enum { TERMS = DPF_POLY_TERMS };

void dpf_piecewise_poly_free(dpf_piecewise_poly *poly) {
  free(poly->pieces);
  free(poly->terms);
  *poly = (dpf_piecewise_poly){0};
}

/* Some of the places between the nodes where the error peaks. */
static const double peaks[] = {-0.924, -0.383, 0, 0.707, 0.924};

/* Places closer than this are one place. */
static double resolution(const dpf_poly_target *target, double x) {
  return 1e-13 * (fabs(x) + target->scale);
}

/* Where the stretch that holds `begin` stops, or `end` if that comes first. */
static double end_of_stretch(const dpf_poly_target *target, double begin, double end) {
  const uint64_t own = target->stretch(target->context, begin);
  double inside = begin, outside = end;
  for (int step = 1; step <= TERMS; step++) {
    outside = begin + (end - begin) * step / TERMS;
    if (target->stretch(target->context, outside) != own) break;
    if (step == TERMS) return end;
    inside = outside;
  }
  while (outside - inside > resolution(target, outside)) {
    const double middle = (inside + outside) / 2;
    *(target->stretch(target->context, middle) == own ? &inside : &outside) = middle;
  }
  return outside;
}

static double squared_size(const double *value, int width) {
  double sum = 0;
  for (int m = 0; m < width; m++) sum += value[m] * value[m];
  return sum;
}

/* Sizes below this count as this. */
static const double least_size2 = 0.01;

/* How many times the terms outweigh the smallest value. Summing them loses that much of float32's
 * precision. A compressed se_e3 has a row that grows a millionfold. */
static double cancellation(const double *terms, int width, double smallest2) {
  double sum = 0;
  for (int power = 0; power < TERMS; power++)
    sum += sqrt(squared_size(terms + power * width, width));
  return sum / sqrt(smallest2 + least_size2);
}

/* Returns the error over the tolerance. Too much cancellation counts as an error. */
static double fit_piece(const dpf_poly_target *target, const dpf_poly_piece *piece, double *terms) {
  const int width = target->width;
  double at[TERMS], worst2 = 0, size2 = least_size2, smallest2 = INFINITY;
  for (int n = 0; n < TERMS; n++) {
    const double x = piece->middle + dpf_poly_nodes[n] / piece->per_half_width;
    at[n] = (x - piece->middle) * piece->per_half_width;
    memcpy(terms + (size_t)n * width, target->value(target->context, x), width * sizeof *terms);
    smallest2 = fmin(smallest2, squared_size(terms + (size_t)n * width, width));
  }
  dpf_interpolate(at, terms, width);
  for (size_t p = 0; p < sizeof peaks / sizeof *peaks; p++) {
    const double x = piece->middle + peaks[p] / piece->per_half_width;
    const double u = (x - piece->middle) * piece->per_half_width;
    const double *exact = target->value(target->context, x);
    double error2 = 0;
    size2 += squared_size(exact, width) * sizeof *peaks / sizeof peaks;
    for (int m = 0; m < width; m++) {
      double value = 0;
      for (int power = TERMS - 1; power >= 0; power--) value = value * u + terms[power * width + m];
      error2 += (value - exact[m]) * (value - exact[m]);
    }
    if (!(error2 <= worst2)) worst2 = error2;
  }
  return sqrt(worst2 / size2) / target->tolerance +
         pow(cancellation(terms, width, smallest2) / 6, 4);
}

static bool ensure_capacity(const dpf_poly_target *target, dpf_piecewise_poly *poly) {
  const size_t count = poly->piece_count, capacity = count ? 2 * count : 1;
  if (count & (count - 1)) return true;
  dpf_poly_piece *pieces = realloc(poly->pieces, capacity * sizeof *pieces);
  if (pieces) poly->pieces = pieces;
  double *terms = realloc(poly->terms, capacity * TERMS * target->width * sizeof *terms);
  if (terms) poly->terms = terms;
  return pieces && terms;
}

dpf_status dpf_piecewise_poly_fit(const dpf_poly_target *target, dpf_piecewise_poly *poly,
                                  dpf_error *error) {
  /* In asinh(x / scale). Wider pieces could step over a feature; in narrower ones, the error is
   * the target's own rounding. */
  const double widest = 0.5, narrowest = 1e-5;
  *poly = (dpf_piecewise_poly){0};
  double begin = target->begin, span = widest;
  for (int tries = 0; begin < target->end; tries++) {
    if (tries > 4 * target->most_pieces || poly->piece_count == target->most_pieces)
      return DPF_ERROR_UNSUPPORTED;
    const double reach = target->scale * sinh(asinh(begin / target->scale) + span);
    const double end = end_of_stretch(target, begin, fmin(reach, target->end));
    if (end - begin > 1e3 * resolution(target, end)) {
      if (!ensure_capacity(target, poly)) return DPF_OUT_OF_MEMORY(error);
      dpf_poly_piece *piece = &poly->pieces[poly->piece_count];
      *piece = (dpf_poly_piece){end, (begin + end) / 2, 2 / (end - begin)};
      const double miss =
          fit_piece(target, piece, poly->terms + (size_t)poly->piece_count * TERMS * target->width);
      if (!isfinite(miss)) return DPF_ERROR_UNSUPPORTED;
      const double taken = asinh(end / target->scale) - asinh(begin / target->scale);
      const bool accepted = miss <= 1 || taken <= narrowest;
      const double wanted = taken * fmin(fmax(pow(0.3 / miss, 1.0 / TERMS), 0.3), 2);
      /* A piece that a kink has cut short says nothing of how long the next may be. */
      span =
          fmin(fmax(accepted && end < reach ? fmax(span, wanted) : wanted, narrowest / 2), widest);
      if (!accepted) continue;
      poly->piece_count++;
    }
    begin = end;
  }
  return DPF_OK;
}
