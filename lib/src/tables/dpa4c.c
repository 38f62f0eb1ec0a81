#include "tables/dpa4c.h"

#include <string.h>

enum { TERMS = DPF_POLY_TERMS, FEWEST_PIECES = 16, MOST_PIECES = 4096 };

typedef struct {
  const dpf_dpa4c *descriptor;
  int width;
  double half_step;
  double *values, *slopes, *scratch;
} sampler;

static void sample(const sampler *self, int piece, double u) {
  dpf_dpa4c_radial(self->descriptor, (2 * piece + 1 + u) * self->half_step, self->values,
                   self->slopes, self->scratch);
}

/* The slope is interpolated and then integrated, so that it is as good as the value. Its last term
 * is spread over the lower ones as Chebyshev's polynomial does. */
static void fit_piece(const sampler *self, int piece, double *terms) {
  const size_t width = self->width;
  for (int n = 0; n < TERMS; n++) {
    sample(self, piece, dpf_poly_nodes[n]);
    memcpy(terms + n * width, self->slopes, width * sizeof *terms);
  }
  dpf_interpolate(dpf_poly_nodes, terms, self->width);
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

/* Adds the squares of the slopes at the piece's end, where their error peaks, and of that error.
 * Both count as much as the envelope does, or a hundredth. */
static void check_piece(const sampler *self, int piece, const double *terms, double *size2,
                        double *worst2) {
  const double s = 2 * piece * self->half_step / self->descriptor->rcut;
  const double weight = fmax(DPF_DPA4C_ENVELOPE(s), 0.01);
  double error2 = 0;
  sample(self, piece, 1);
  for (int c = 0; c < self->width; c++) {
    double error = -self->slopes[c];
    for (int n = 1; n < TERMS; n++) error += n * terms[n * self->width + c] / self->half_step;
    error2 += weight * weight * error * error;
    *size2 += weight * weight * self->slopes[c] * self->slopes[c];
  }
  if (!(error2 <= *worst2)) *worst2 = error2;
}

static dpf_status fit_radial(const dpf_model *model, double tolerance, double least_r,
                             dpf_dpa4c_tables *tables, dpf_pool *pool, dpf_error *error) {
  const dpf_dpa4c *descriptor = model->dpa4c;
  const size_t width = (size_t)descriptor->channels + descriptor->mode_count;
  double *room = dpf_pool_take(pool, 2 * width + dpf_dpa4c_scratch_size(descriptor), sizeof *room);
  for (int count = FEWEST_PIECES; count <= MOST_PIECES;) {
    tables->piece_count = count;
    tables->terms = dpf_pool_take(pool, (size_t)count * TERMS * width, sizeof(double));
    if (!room || !tables->terms) return DPF_OUT_OF_MEMORY(error);
    const sampler self = {descriptor, (int)width,   descriptor->rcut / (2 * count),
                          room,       room + width, room + 2 * width};
    double size2 = 0, worst2 = 0;
    for (int piece = 0; piece < count; piece++) {
      double *terms = tables->terms + (size_t)piece * TERMS * width;
      fit_piece(&self, piece, terms);
      if (2 * (piece + 1) * self.half_step >= least_r)
        check_piece(&self, piece, terms, &size2, &worst2);
    }
    const double allowed2 = tolerance * tolerance * size2 / count;
    if (worst2 <= allowed2) return DPF_OK;
    count = (int)(count * fmin(1.05 * pow(worst2 / allowed2, 0.5 / (TERMS - 1)), 2)) + 1;
  }
  return DPF_FAIL(error, DPF_ERROR_UNSUPPORTED,
                  "%s: its radial functions are too rough to tabulate; use `device reference`",
                  model->name);
}

/* A term, and what it adds to the gradients by its two factors. Returns how many those are. */
static int with_adjoints(const dpf_readout_term *term, int n, dpf_readout_term all[3]) {
  const double factor = term->a == term->b ? 2 * term->factor : term->factor;
  int count = 0;
  all[count++] = *term;
  if (term->a != DPF_ONE)
    all[count++] = (dpf_readout_term){n + term->a, n + term->out, term->b, factor};
  if (term->b != DPF_ONE && term->b != term->a)
    all[count++] = (dpf_readout_term){n + term->b, n + term->out, term->a, factor};
  return count;
}

/* A counting sort. */
static bool sort_into_rows(const dpf_readout *readout, dpf_readout_rows *rows, dpf_pool *pool) {
  const int n = readout->starts[DPF_READOUT_LEVELS];
  rows->firsts = dpf_pool_take(pool, 2 * (size_t)n + 2, sizeof(int));
  rows->terms = dpf_pool_take(pool, 3 * (size_t)readout->term_count, sizeof(dpf_readout_term));
  if (!rows->firsts || !rows->terms) return false;
  dpf_readout_term all[3];
  for (int t = 0; t < readout->term_count; t++)
    for (int i = with_adjoints(&readout->terms[t], n, all) - 1; i >= 0; i--)
      rows->firsts[all[i].out + 2]++;
  for (int row = 0; row <= 2 * n; row++) rows->firsts[row + 1] += rows->firsts[row];
  for (int t = 0; t < readout->term_count; t++)
    for (int i = with_adjoints(&readout->terms[t], n, all) - 1; i >= 0; i--)
      rows->terms[rows->firsts[all[i].out + 1]++] = all[i];
  return true;
}

dpf_status dpf_tabulate_dpa4c(const dpf_model *model, dpf_precision precision, dpf_tables *tables,
                              dpf_error *error) {
  dpf_dpa4c_tables *own = dpf_pool_take(&tables->memory, 1, sizeof *own);
  if (!own || !sort_into_rows(&model->dpa4c->readout, &own->rows, &tables->memory))
    return DPF_OUT_OF_MEMORY(error);
  tables->dpa4c = own;
  /* Of the largest error of the slopes, relative to their RMS. */
  const double tolerance = precision == DPF_PRECISION_MIXED ? 5e-6 : 2e-10;
  return fit_radial(model, tolerance, 1 / tables->largest_inverse_r, own, &tables->memory, error);
}
