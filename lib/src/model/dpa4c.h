/* The DPA4C descriptor. It is local, and keeps every neighbor within rcut. With the envelope x(r),
 * an edge has the amplitudes
 *   A[c] = x (g[c](r) scale[c] + shift[c] + sum over k of mix[c][k] mode[k](r)),
 * where scale, shift and mix (the FiLM) depend on the two types and on the charge and spin. Then
 *   divisors    sqrt(1/4 + sum of x^2) and sqrt(1/4 + sum of x^4)
 *   degree 0    sum of A[c], over the first divisor
 *   degree l    sum of x A[c] Y[l][m](d / r), over the second, for the first widths[l] channels
 * and the entries are polynomials of these moments: the readout. */
#ifndef DPF_MODEL_DPA4C_H
#define DPF_MODEL_DPA4C_H

#include "base/pool.h"
#include "formulas/harmonics.h"
#include "model/active_types.h"

DPF_BEGIN_C

/* (a sigmoid(a) b) last, where (a, b) = x first. */
typedef struct {
  int inputs, hidden, outputs;
  double *first; /* [inputs][2 hidden] */
  double *last;  /* [hidden][outputs] */
} dpf_swiglu;

/* The readout's first variables. After the channels of degree 0 come the angular moments, as
 * [l][m][c]. */
enum { DPF_ONE, DPF_FIRST_DIVISOR, DPF_SECOND_DIVISOR, DPF_FIRST_MOMENT = 4 };

/* variable[out] += factor variable[a] variable[b] */
typedef struct {
  int out, a, b;
  double factor;
} dpf_readout_term;

/* Level 0 is given. Each other level follows from those before it, and the last is the entries. */
enum { DPF_READOUT_LEVELS = 4 };

typedef struct {
  int starts[DPF_READOUT_LEVELS + 1]; /* each level's first variable, then the count of all */
  int term_count;
  dpf_readout_term *terms; /* level by level */
} dpf_readout;

/* The charges and spin multiplicities that have vectors. */
enum { DPF_DPA4C_LEAST_CHARGE = -100, DPF_DPA4C_CHARGES = 200, DPF_DPA4C_SPINS = 100 };

typedef struct dpf_dpa4c {
  double rcut;
  int channels, lmax, mode_count;
  int widths[DPF_MAX_DEGREE + 1]; /* channels by degree */
  int *sel;       /* [type_count]: only for dpf_model_info, since there is no limit */
  bool *excluded; /* [type_count][type_count]: such a pair has x = 0 */

  /* g = radial(basis), and the modes are its hidden values times mode_head. */
  bool gaussian;       /* or else the basis is sin(frequency r) / r */
  double *frequencies; /* [radial.inputs]; the centers of Gaussians */
  dpf_swiglu radial;
  double *mode_head; /* [radial.hidden][mode_count] */

  double *type_vectors; /* [type_count][channels] */
  dpf_swiglu film;      /* from the center's vector and the neighbor's */

  /* The net gives a shift of the center's vector, then a bias for the FiLM's first layer. */
  double *charge_vectors, *spin_vectors; /* NULL if the model takes no charge and spin */
  dpf_swiglu charge_net;
  double *default_charge_spin; /* [2] or NULL */

  dpf_readout readout;
  /* With charge and spin, the center's vector is the last entries. Otherwise it is constant. */
  int tail_count;
  double *tail_mean, *tail_stddev;
} dpf_dpa4c;

DPF_INLINE int dpf_degree_width(int channels, int degree) {
  if (degree == 0) return channels;
  if (degree == 1) return channels < 32 ? 4 : channels < 128 ? 8 : 16;
  return degree > 2 ? 1 : channels < 128 ? 4 : 8;
}

DPF_INLINE int dpf_readout_count(const dpf_readout *readout) {
  return readout->starts[DPF_READOUT_LEVELS] - readout->starts[DPF_READOUT_LEVELS - 1];
}

/* scale, shift and mix, in turn. */
DPF_INLINE int dpf_film_size(const dpf_dpa4c *self) {
  return (2 + self->mode_count) * self->channels;
}

/* Doubles of scratch that the calls below need. */
size_t dpf_dpa4c_scratch_size(const dpf_dpa4c *self);

/* g and then the modes, and their slopes. */
void dpf_dpa4c_radial(const dpf_dpa4c *self, double r, double *values, double *slopes,
                      double *scratch);

/* What a run's types and its charge and spin make of the model. */
typedef struct {
  int type_count;
  const int *types;
  double *films; /* [center][neighbor][dpf_film_size] */
  double *tails; /* [center][tail_count] */
  double *scratch;
  bool filled;
  double charge_spin[2]; /* what it was filled for */
} dpf_dpa4c_state;

/* Its arrays lie in the pool. False if memory has run out. */
bool dpf_make_dpa4c_state(const dpf_dpa4c *self, const dpf_active_types *active_types,
                          dpf_dpa4c_state *state, dpf_pool *pool);

/* Fills the state, and returns whether that changed it. `charge_spin` is read only if the model
 * takes it. */
bool dpf_dpa4c_condition(const dpf_dpa4c *self, const double *charge_spin, dpf_dpa4c_state *state);

/* The learned maps of degrees 1 and 2. */
typedef struct {
  const double *alignments[2]; /* [width][width]: the aligned moments are M + M alignment */
  const double *probes[2];     /* [width][rank] on the aligned ones; NULL if rank is the width */
} dpf_readout_weights;

DPF_INLINE int dpf_probe_rank(const dpf_dpa4c *self, int degree) {
  return degree == 1 ? self->widths[2] : degree == 2 ? 2 : 1;
}

/* Makes the readout's terms, with room for one more for each entry. False if memory has run out. */
bool dpf_build_readout(dpf_dpa4c *self, const dpf_readout_weights *weights, dpf_pool *pool);

/* Once: makes the readout give (entry - mean) / stddev. */
void dpf_standardize_readout(dpf_readout *readout, const double *mean, const double *stddev);

DPF_END_C

#endif
