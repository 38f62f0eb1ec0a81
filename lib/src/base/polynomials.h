/* Polynomials in u, from -1 to 1, that stand for a vector function of one number. */
#ifndef DPF_BASE_POLYNOMIALS_H
#define DPF_BASE_POLYNOMIALS_H

#include "base/pool.h"

DPF_BEGIN_C

enum { DPF_POLY_TERMS = 8 };

/* Chebyshev's, from -1 to 1. */
extern const double dpf_poly_nodes[DPF_POLY_TERMS];

/* Turns `width` polynomials' values at the nodes, [node][width], into their terms by power. */
void dpf_interpolate(const double nodes[DPF_POLY_TERMS], double *values, int width);

/* A smooth function from 0 to `end`. */
typedef struct {
  int width;
  double end;
  double tolerance; /* of the largest error of the slopes, relative to their RMS */
  void *context;
  void (*sample)(void *context, double x, double *values, double *slopes);
  double (*weight)(void *context, double begin, double end); /* how much a piece counts */
} dpf_even_target;

/* The terms of `count` even pieces, as [piece][power][width]. NULL if the function is too rough, or
 * the pool is exhausted. */
double *dpf_fit_even_pieces(const dpf_even_target *target, dpf_pool *pool, int *count);

DPF_END_C

#endif
