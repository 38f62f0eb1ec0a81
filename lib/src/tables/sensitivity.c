#include "tables/sensitivity.h"

#include "reference/center.h"

enum { PROBES = 8, DISTINCT = 48 /* about; further neighbors are copies, which cost nothing */ };

static int neighbors_of_type(const dpf_model *model, const dpf_descriptor *part, int type,
                             double fraction) {
  if (!part->shares_slots) return (int)(fraction * part->sel[type] + 0.5);
  const double each = fraction * fmin(part->slot_count, part->divisor) / model->type_count;
  return (int)(each * (type + 1) + 0.5) - (int)(each * type + 0.5);
}

/* Where there are too few slots for a dense liquid, only near neighbors get one. */
static double radius_of_slots(const dpf_descriptor *part) {
  const double density = 0.1; /* atoms per A^3 */
  return fmin(cbrt(part->slot_count / (4 * M_PI / 3 * density)),
              part->cutoff.start + part->cutoff.width);
}

/* Fills a fraction of the slots, from a low-discrepancy sequence. */
static bool make_up(const dpf_model *model, const dpf_descriptor *part, double fraction,
                    dpf_descriptor_work *description, dpf_pool *pool) {
  const double irrational[3] = {0.8191725134, 0.6710436067, 0.5497004779};
  const double closest_cubed = 0.3 * 0.3 * 0.3, radius = radius_of_slots(part);
  description->neighbors = dpf_pool_take(pool, DISTINCT + model->type_count, sizeof(dpf_neighbor));
  if (!description->neighbors) return false;
  for (int type = 0, drawn = (int)(1000 * fraction); type < model->type_count; type++) {
    int left = neighbors_of_type(model, part, type, fraction);
    for (int distinct = 1 + DISTINCT / model->type_count; left > 0; distinct--, drawn++) {
      double u[3];
      for (int c = 0; c < 3; c++) u[c] = fmod(0.5 + drawn * irrational[c], 1);
      const double r = radius * cbrt(closest_cubed + (1 - closest_cubed) * u[0]);
      const double z = 2 * u[1] - 1, ring = r * sqrt(1 - z * z), angle = 2 * M_PI * u[2];
      const int copies = (left + distinct - 1) / distinct;
      description->neighbors[description->count++] = (dpf_neighbor){
          .type = type, .copies = copies, .d = {ring * cos(angle), ring * sin(angle), r * z}};
      left -= copies;
    }
  }
  return true;
}

/* Adds the squares of dE/dT to `sums`. */
static bool probe(const dpf_model *model, int center_type, double fraction, dpf_sensitivity *sums,
                  dpf_pool *pool) {
  dpf_center center = {.model = model, .type = center_type};
  for (int p = 0; p < model->part_count; p++)
    if (!make_up(model, &model->parts[p], fraction, &center.parts[p], pool)) return false;
  if (!dpf_evaluate_center(&center, pool)) return false;
  for (int p = 0; p < model->part_count; p++)
    for (int i = 0; i < 4 * model->parts[p].width; i++)
      *(i % 4 ? &sums[p].angular : &sums[p].radial) += pow(center.parts[p].grad_t[i], 2);
  return true;
}

bool dpf_estimate_sensitivity(const dpf_model *model, int center_type, dpf_sensitivity *by_part) {
  dpf_sensitivity sums[DPF_MAX_PARTS] = {0};
  bool ok = true;
  for (int p = 1; ok && p <= PROBES; p++) {
    dpf_pool pool = {0};
    ok = probe(model, center_type, (double)(p * p) / (PROBES * PROBES), sums, &pool);
    dpf_pool_free(&pool);
  }
  /* Should every probe saturate the fitting net, real atoms still may not. */
  const double least = 0.01;
  for (int p = 0; p < model->part_count; p++) {
    const double count = PROBES * model->parts[p].width, divisor = model->parts[p].divisor;
    by_part[p] = (dpf_sensitivity){fmax(sqrt(sums[p].radial / count), least) / divisor,
                                   fmax(sqrt(sums[p].angular / (3 * count)), least) / divisor};
  }
  return ok;
}
