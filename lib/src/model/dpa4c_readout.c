/* Writes DPA4C's readout as terms. Its levels are: the moments; their aligned and their probed
 * channels; couplings of two probes; and the entries. Those are degree 0, each degree's Gram
 * matrix, the bispectrum, the quartic terms and the divisors. */
#include <stdlib.h>

#include "model/dpa4c.h"

enum { MOST_TRIPLES = 9, MOST_ORDERS = 2 * DPF_MAX_DEGREE + 1 };

/* Variables as [m][channel]. */
typedef struct {
  int first, width;
} block;

typedef struct {
  int degrees[3];
  int first; /* of its couplings, as [second probe][third probe][m of the first degree] */
} triple;

typedef struct {
  const dpf_dpa4c *model;
  dpf_readout *readout; /* with no array of terms, they are only counted */
  int next;             /* the variable in hand */
  block aligned[DPF_MAX_DEGREE + 1], probed[DPF_MAX_DEGREE + 1];
  int triple_count;
  triple triples[MOST_TRIPLES];
} builder;

static int at(block variables, int m, int channel) {
  return variables.first + m * variables.width + channel;
}

static void add(builder *self, double factor, int a, int b) {
  dpf_readout *readout = self->readout;
  if (readout->terms)
    readout->terms[readout->term_count] = (dpf_readout_term){self->next, a, b, factor};
  readout->term_count++;
}

/* `probes` may be NULL. */
static block mix_channels(builder *self, int degree, block moments, const double *alignment,
                          const double *probes, int width) {
  const block mixed = {self->next, width};
  for (int m = 0; m <= 2 * degree; m++)
    for (int n = 0; n < width; n++, self->next++)
      for (int c = 0; c < moments.width; c++) {
        double weight = 0;
        for (int k = 0; k < moments.width; k++)
          weight += ((c == k) + alignment[c * moments.width + k]) *
                    (probes ? probes[k * width + n] : k == n);
        add(self, weight, at(moments, m, c), DPF_ONE);
      }
  return mixed;
}

static void align_and_probe(builder *self, const dpf_readout_weights *weights) {
  for (int l = 1; l <= 2; l++) {
    const block moments = self->aligned[l];
    const double *alignment = weights->alignments[l - 1], *probes = weights->probes[l - 1];
    self->aligned[l] = mix_channels(self, l, moments, alignment, NULL, moments.width);
    self->probed[l] =
        probes ? mix_channels(self, l, moments, alignment, probes, dpf_probe_rank(self->model, l))
               : self->aligned[l];
  }
}

typedef struct {
  double values[MOST_ORDERS * MOST_ORDERS * MOST_ORDERS]; /* by the three orders m */
} coupling;

/* Integrals of three harmonics. Fejer's rule in z, with even steps in the azimuth, is exact. */
static coupling integrate(const int degrees[3]) {
  enum { NODES = 3 * DPF_MAX_DEGREE + 1 };
  coupling sums = {0};
  for (int node = 0; node < NODES * NODES; node++) {
    const int ring = node / NODES;
    const double polar = M_PI * (ring + 0.5) / NODES, azimuth = 2 * M_PI * (node % NODES) / NODES;
    const double u[] = {sin(polar) * cos(azimuth), sin(polar) * sin(azimuth), cos(polar)};
    double weight = 1, y[3][MOST_ORDERS] = {0};
    for (int k = 1; k <= NODES / 2; k++) weight -= 2 * cos(2 * k * polar) / (4 * k * k - 1);
    for (int d = 0; d < 3; d++) dpf_harmonics(degrees[d], u, y[d]);
    for (int i = 0; i < MOST_ORDERS * MOST_ORDERS * MOST_ORDERS; i++)
      sums.values[i] += weight * y[0][i / MOST_ORDERS / MOST_ORDERS] *
                        y[1][i / MOST_ORDERS % MOST_ORDERS] * y[2][i % MOST_ORDERS];
  }
  return sums;
}

/* It has a norm of 1, and its first value that is not 0 is positive. */
static coupling coupling_of(const int degrees[3]) {
  const double rounding = 1e-10;
  coupling found = integrate(degrees);
  double *end = found.values + sizeof found.values / sizeof *found.values, norm2 = 0, first = 0;
  for (double *value = found.values; value < end; value++) {
    if (fabs(*value) < rounding) *value = 0;
    if (first == 0) first = *value;
    norm2 += *value * *value;
  }
  for (double *value = found.values; value < end; value++) *value /= copysign(sqrt(norm2), first);
  return found;
}

static void couple(builder *self, triple *own) {
  const coupling weights = coupling_of(own->degrees);
  const block second = self->probed[own->degrees[1]], third = self->probed[own->degrees[2]];
  own->first = self->next;
  for (int pair = 0; pair < second.width * third.width; pair++)
    for (int m = 0; m <= 2 * own->degrees[0]; m++, self->next++)
      for (int i = 0; i < MOST_ORDERS * MOST_ORDERS; i++) {
        const double weight = weights.values[m * MOST_ORDERS * MOST_ORDERS + i];
        if (weight != 0)
          add(self, weight, at(second, i / MOST_ORDERS, pair / third.width),
              at(third, i % MOST_ORDERS, pair % third.width));
      }
}

static void couple_all(builder *self) {
  for (int a = 1; a <= self->model->lmax; a++)
    for (int b = a; b <= self->model->lmax; b++)
      for (int c = b + a % 2; c <= self->model->lmax && c <= a + b; c += 2) {
        triple *next = &self->triples[self->triple_count++];
        *next = (triple){.degrees = {a, b, c}};
        couple(self, next);
      }
}

static void add_gram(builder *self, int degree) {
  const block moments = self->aligned[degree];
  for (int a = 0; a < moments.width; a++)
    for (int b = a; b < moments.width; b++, self->next++)
      for (int m = 0; m <= 2 * degree; m++)
        add(self, a == b ? 1 : M_SQRT2, at(moments, m, a), at(moments, m, b));
}

/* Probes of equal degrees come in rising order, and stand for all their distinct orders. */
static int count_orders(const int degrees[3], int p, int q, int r) {
  const bool first_two = degrees[0] == degrees[1], last_two = degrees[1] == degrees[2];
  if ((first_two && p > q) || (last_two && q > r)) return 0;
  if (first_two && last_two) return p == r ? 1 : p == q || q == r ? 3 : 6;
  return (first_two && p != q) || (last_two && q != r) ? 2 : 1;
}

static void add_bispectrum(builder *self, const triple *own) {
  const int *degrees = own->degrees, orders = 2 * degrees[0] + 1;
  const block first = self->probed[degrees[0]];
  const int third_rank = self->probed[degrees[2]].width;
  for (int p = 0; p < first.width; p++)
    for (int pair = 0; pair < self->probed[degrees[1]].width * third_rank; pair++) {
      const int count = count_orders(degrees, p, pair / third_rank, pair % third_rank);
      for (int m = 0; count > 0 && m < orders; m++)
        add(self, sqrt((double)count), at(first, m, p), own->first + pair * orders + m);
      self->next += count > 0;
    }
}

/* |Q v|^2 for each probe Q of degree 2 and v of degree 1. The first couplings are -Q v / sqrt(5).
 */
static void add_quartics(builder *self) {
  const int tensors = self->probed[2].width;
  for (int tensor = 0; tensor < tensors; tensor++)
    for (int vector = 0; vector < self->probed[1].width; vector++, self->next++)
      for (int m = 0; m < 3; m++) {
        const int product = self->triples[0].first + 3 * (vector * tensors + tensor) + m;
        add(self, 5, product, product);
      }
}

static void copy(builder *self, int first, int count) {
  for (int v = first; v < first + count; v++, self->next++) add(self, 1, v, DPF_ONE);
}

static void write_terms(dpf_dpa4c *model, const dpf_readout_weights *weights) {
  builder self = {model, &model->readout, .next = DPF_FIRST_MOMENT + model->channels};
  int *starts = model->readout.starts;
  model->readout.term_count = 0;
  for (int l = 1; l <= model->lmax; l++) {
    self.aligned[l] = self.probed[l] = (block){self.next, model->widths[l]};
    self.next += (2 * l + 1) * model->widths[l];
  }
  starts[1] = self.next;
  align_and_probe(&self, weights);
  starts[2] = self.next;
  couple_all(&self);
  starts[3] = self.next;
  copy(&self, DPF_FIRST_MOMENT, model->channels);
  for (int l = 1; l <= model->lmax; l++) add_gram(&self, l);
  for (int t = 0; t < self.triple_count; t++) add_bispectrum(&self, &self.triples[t]);
  add_quartics(&self);
  copy(&self, DPF_FIRST_DIVISOR, 2);
  starts[4] = self.next;
}

bool dpf_build_readout(dpf_dpa4c *self, const dpf_readout_weights *weights, dpf_pool *pool) {
  dpf_readout *readout = &self->readout;
  write_terms(self, weights);
  readout->terms = dpf_pool_take(pool, (size_t)readout->term_count + dpf_readout_count(readout),
                                 sizeof *readout->terms);
  if (readout->terms) write_terms(self, weights);
  return readout->terms;
}

/* The means' terms come last, where nothing reads their variables any more. */
void dpf_standardize_readout(dpf_readout *readout, const double *mean, const double *stddev) {
  const int first = readout->starts[DPF_READOUT_LEVELS - 1];
  for (dpf_readout_term *term = readout->terms; term < readout->terms + readout->term_count; term++)
    if (term->out >= first) term->factor /= stddev[term->out - first];
  for (int e = 0; e < dpf_readout_count(readout); e++)
    if (mean[e] != 0)
      readout->terms[readout->term_count++] =
          (dpf_readout_term){first + e, DPF_ONE, DPF_ONE, -mean[e] / stddev[e]};
}
