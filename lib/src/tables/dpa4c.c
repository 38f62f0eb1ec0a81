#include "tables/dpa4c.h"

typedef struct {
  const dpf_dpa4c *descriptor;
  double least_r;
  double *scratch;
} sampler;

/* The pieces are even in t, which is r / rcut times its stretch. */
static void sample(void *context, double t, double *values, double *slopes) {
  const sampler *self = context;
  const dpf_dpa4c *descriptor = self->descriptor;
  const double s = DPF_DPA4C_UNSTRETCHED(t);
  dpf_dpa4c_radial(descriptor, s * descriptor->rcut, values, slopes, self->scratch);
  for (int c = 0; c < descriptor->channels + descriptor->mode_count; c++)
    slopes[c] *= descriptor->rcut / DPF_DPA4C_STRETCHED_SLOPE(s);
}

/* A slope by r counts as much as the envelope, or a hundredth. */
static double weight(void *context, double begin, double end) {
  const sampler *self = context;
  const double s = DPF_DPA4C_UNSTRETCHED(begin);
  if (DPF_DPA4C_UNSTRETCHED(end) * self->descriptor->rcut < self->least_r) return 0;
  return fmax(DPF_DPA4C_ENVELOPE(s), 0.01) * DPF_DPA4C_STRETCHED_SLOPE(s);
}

static dpf_status fit_radial(const dpf_model *model, double tolerance, double least_r,
                             dpf_dpa4c_tables *tables, dpf_pool *pool, dpf_error *error) {
  const dpf_dpa4c *descriptor = model->dpa4c;
  sampler self = {descriptor, least_r,
                  dpf_pool_take(pool, dpf_dpa4c_scratch_size(descriptor), sizeof(double))};
  const double densest =
      DPF_DPA4C_STRETCH(0); /* an RMS over t is at most its root times one over r */
  const dpf_even_target target = {descriptor->channels + descriptor->mode_count,
                                  1,
                                  tolerance / sqrt(densest),
                                  &self,
                                  sample,
                                  weight};
  if (self.scratch) tables->terms = dpf_fit_even_pieces(&target, pool, &tables->piece_count);
  if (pool->exhausted) return DPF_OUT_OF_MEMORY(error);
  if (tables->terms) return DPF_OK;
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
