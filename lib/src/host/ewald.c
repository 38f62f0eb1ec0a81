#include "host/ewald.h"

#include <string.h>

#include "base/arguments.h"

#define COULOMB 14.399645354756970 /* eV A / e^2 */
#define MOST_WAVES 1e8

typedef struct {
  double re, im;
} phasor;

/* Wave (a, b, c) is the sum of those multiples of the reciprocal vectors. Only a >= 0 is kept, as
 * the other half mirrors it. */
typedef struct {
  int most[3];
  phasor *waves;   /* [a][b][c] the structure factor, and later that times its wave's weight */
  phasor *axes[3]; /* one charge's phase along each axis, from -most to most */
} grid;

static phasor times(phasor a, phasor b) {
  return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static double dot(const double a[3], const double b[3]) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static dpf_status make_grid(const dpf_ewald_sum *sum, dpf_buffer *scratch, grid *fresh,
                            dpf_error *error) {
  double waves = 1, phases = 0;
  for (int v = 0; v < 3; v++) {
    const double length = sqrt(dot(sum->lattice->vectors[v], sum->lattice->vectors[v]));
    double points = floor(length / sum->h);
    if (points * sum->h < length) points++;
    const double most = ceil(points / 2);
    waves *= (v == 0 ? 1 : 2) * most + 1;
    phases += 2 * most + 1;
    DPF_REQUIRE(waves <= MOST_WAVES, error,
                "the cell is too large for DPLR's Ewald sum: it needs over 1e8 wave vectors");
    fresh->most[v] = (int)most;
  }
  DPF_TRY(dpf_reserve(scratch, (size_t)(waves + phases), sizeof(phasor), error));
  fresh->waves = memset(scratch->data, 0, (size_t)waves * sizeof(phasor));
  phasor *next = fresh->waves + (size_t)waves;
  for (int v = 0; v < 3; next += 2 * fresh->most[v++] + 1) fresh->axes[v] = next + fresh->most[v];
  return DPF_OK;
}

static void find_phases(const grid *on, const dpf_lattice *lattice, const double x[3]) {
  for (int v = 0; v < 3; v++) {
    const double cells = dot(lattice->reciprocals[v], x), angle = 2 * M_PI * (cells - floor(cells));
    const phasor step = {cos(angle), sin(angle)};
    phasor *axis = on->axes[v];
    axis[0] = (phasor){1, 0};
    for (int m = 1; m <= on->most[v]; m++) {
      axis[m] = times(axis[m - 1], step);
      axis[-m] = (phasor){axis[m].re, -axis[m].im};
    }
  }
}

static void add_charge(const grid *on, double charge) {
  phasor *wave = on->waves;
  for (int a = 0; a <= on->most[0]; a++)
    for (int b = -on->most[1]; b <= on->most[1]; b++) {
      const phasor row = times((phasor){charge, 0}, times(on->axes[0][a], on->axes[1][b]));
      for (int c = -on->most[2]; c <= on->most[2]; c++, wave++) {
        const phasor term = times(row, on->axes[2][c]);
        *wave = (phasor){wave->re + term.re, wave->im + term.im};
      }
    }
}

static void combine(const dpf_lattice *lattice, const double multiples[3], double vector[3]) {
  for (int c = 0; c < 3; c++) {
    vector[c] = 0;
    for (int v = 0; v < 3; v++) vector[c] += multiples[v] * lattice->reciprocals[v][c];
  }
}

/* The wave's energy is its weight times the square of its structure factor. */
static void weigh_wave(dpf_ewald_sum *sum, const double multiples[3], double scale, phasor *wave) {
  double m[3];
  combine(sum->lattice, multiples, m);
  const double m2 = dot(m, m), decay = M_PI * M_PI * m2 / (sum->beta * sum->beta);
  const double weight = m2 > 0 ? scale * exp(-decay) / m2 : 0;
  const double energy = weight * (wave->re * wave->re + wave->im * wave->im);
  *wave = (phasor){weight * wave->re, weight * wave->im};
  sum->energy += energy;
  for (int i = 0; m2 > 0 && i < 3; i++)
    for (int j = 0; j < 3; j++)
      sum->virial[i][j] += energy * ((i == j) - 2 * (1 + decay) * m[i] * m[j] / m2);
}

static double volume_of(const double rows[3][3]) {
  double volume = 0;
  for (int c = 0; c < 3; c++)
    volume += rows[0][c] * (rows[1][(c + 1) % 3] * rows[2][(c + 2) % 3] -
                            rows[1][(c + 2) % 3] * rows[2][(c + 1) % 3]);
  return fabs(volume);
}

static void weigh_waves(dpf_ewald_sum *sum, const grid *on) {
  const double scale = COULOMB / (2 * M_PI * volume_of(sum->lattice->vectors));
  sum->energy = 0;
  memset(sum->virial, 0, sizeof sum->virial);
  phasor *wave = on->waves;
  for (int a = 0; a <= on->most[0]; a++)
    for (int b = -on->most[1]; b <= on->most[1]; b++)
      for (int c = -on->most[2]; c <= on->most[2]; c++)
        weigh_wave(sum, (const double[]){a, b, c}, a > 0 ? 2 * scale : scale, wave++);
}

static void find_force(const grid *on, const dpf_lattice *lattice, dpf_point_charge *point) {
  double multiples[3] = {0};
  const phasor *wave = on->waves;
  for (int a = 0; a <= on->most[0]; a++)
    for (int b = -on->most[1]; b <= on->most[1]; b++) {
      const phasor row = times(on->axes[0][a], on->axes[1][b]);
      double row_push = 0;
      for (int c = -on->most[2]; c <= on->most[2]; c++, wave++) {
        const phasor own = times(row, on->axes[2][c]);
        const double push = wave->re * own.im - wave->im * own.re;
        row_push += push;
        multiples[2] += c * push;
      }
      multiples[0] += a * row_push;
      multiples[1] += b * row_push;
    }
  for (int v = 0; v < 3; v++) multiples[v] *= 4 * M_PI * point->charge;
  combine(lattice, multiples, point->force);
}

dpf_status dpf_sum_ewald(dpf_ewald_sum *sum, dpf_buffer *scratch, dpf_error *error) {
  grid on;
  DPF_TRY(make_grid(sum, scratch, &on, error));
  for (size_t i = 0; i < sum->count; i++) {
    find_phases(&on, sum->lattice, sum->charges[i].x);
    add_charge(&on, sum->charges[i].charge);
  }
  weigh_waves(sum, &on);
  for (size_t i = 0; i < sum->count; i++) {
    find_phases(&on, sum->lattice, sum->charges[i].x);
    find_force(&on, sum->lattice, &sum->charges[i]);
  }
  return DPF_OK;
}
