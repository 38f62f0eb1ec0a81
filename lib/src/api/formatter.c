/* The public formatter calls, and the formatter for the CPU. */
#include <limits.h>

#include "base/arguments.h"
#include "base/float_traps.h"
#include "host/neighbors.h"

typedef struct {
  dpf_formatter base;
  dpf_selection selection;
  dpf_cutoff cutoff;
  bool float32;
  dpf_host_frame host_frame;
  dpf_neighbors neighbors;
} cpu_formatter;

/* `array` may be NULL. */
static void store(const cpu_formatter *self, void *array, size_t slot, const double *values,
                  size_t width) {
  for (size_t v = 0; array && v < width; v++) {
    if (self->float32) ((float *)array)[slot * width + v] = (float)values[v];
    else ((double *)array)[slot * width + v] = values[v];
  }
}

static void fill_slot(const cpu_formatter *self, int center, dpf_key key, size_t slot,
                      const dpf_formatted *out) {
  double row[4] = {0}, derivative[12] = {0};
  if (key != DPF_KEY_EMPTY && (out->environment || out->derivative)) {
    double d[3];
    dpf_separation(&self->host_frame.sites[center], &self->host_frame.sites[DPF_KEY_INDEX(key)], d);
    dpf_environment_slot(&self->cutoff, d, row, out->derivative ? derivative : NULL);
  }
  out->keys[slot] = key;
  store(self, out->environment, slot, row, 4);
  store(self, out->derivative, slot, derivative, 12);
}

static dpf_status format_on_cpu(dpf_formatter *base, const dpf_atoms *atoms,
                                const dpf_formatted *out, dpf_error *error) {
  cpu_formatter *self = (cpu_formatter *)base;
  const dpf_selection *selection = &self->selection;
  DPF_TRY(dpf_check_on_host(atoms, error));
  DPF_TRY(dpf_host_frame_from_atoms(&self->host_frame, atoms, self->float32, selection->type_count,
                                    error));
  size_t slot = 0;
  for (int c = 0; c < atoms->list->centre_count; c++) {
    const int center = atoms->list->centres[c];
    DPF_TRY(dpf_select_neighbors(&self->host_frame, selection, center, &self->neighbors, error));
    for (int type = 0; type < selection->type_count; type++) {
      const dpf_key *keys = self->neighbors.of_type[type].keys;
      const int count = self->neighbors.of_type[type].count;
      for (int n = 0; n < selection->sel[type]; n++)
        fill_slot(self, center, n < count ? keys[n] : DPF_KEY_EMPTY, slot++, out);
    }
  }
  return DPF_OK;
}

static void destroy_on_cpu(dpf_formatter *base) {
  cpu_formatter *self = (cpu_formatter *)base;
  dpf_host_frame_free(&self->host_frame);
  free(self->neighbors.buffer.data);
  free(self);
}

static dpf_status create_on_cpu(const dpf_formatter_options *options, dpf_formatter **formatter,
                                dpf_error *error) {
  cpu_formatter *self = calloc(1, sizeof *self);
  if (!self) return DPF_OUT_OF_MEMORY(error);
  self->base = (dpf_formatter){format_on_cpu, destroy_on_cpu};
  self->selection = (dpf_selection){.type_count = options->type_count, .rcut = options->rcut};
  for (int t = 0; t < options->type_count; t++) self->selection.sel[t] = options->sel[t];
  self->cutoff =
      (dpf_cutoff){options->rcut, options->rcut_smth, options->rcut - options->rcut_smth, 0};
  self->float32 = options->float32;
  *formatter = &self->base;
  return DPF_OK;
}

static dpf_status check_options(const dpf_formatter_options *options, dpf_error *error) {
  DPF_REQUIRE(options->device == DPF_DEVICE_CPU || options->device == DPF_DEVICE_GPU, error,
              "a formatter's device must be the CPU or the GPU");
  DPF_REQUIRE(options->gpu_slot >= 0, error, "gpu_slot is %d", options->gpu_slot);
  DPF_REQUIRE(options->type_count > 0 && options->type_count <= DPF_MAX_TYPES, error,
              "type_count is %d, not 1 to %d", options->type_count, DPF_MAX_TYPES);
  DPF_REQUIRE(options->sel, error, "sel is a null pointer");
  int slot_count = 0;
  for (int t = 0; t < options->type_count; t++) {
    DPF_REQUIRE(options->sel[t] >= 0 && options->sel[t] <= INT_MAX - slot_count, error,
                "sel holds %d", options->sel[t]);
    slot_count += options->sel[t];
  }
  DPF_REQUIRE(slot_count > 0, error, "sel is all zeros");
  DPF_REQUIRE(options->rcut > 0 && options->rcut_smth < options->rcut &&
                  isfinite(options->rcut - options->rcut_smth),
              error, "rcut is %g: it must be positive, and above rcut_smth, which is %g",
              options->rcut, options->rcut_smth);
  return DPF_OK;
}

static dpf_status create(const dpf_formatter_options *options, dpf_formatter **formatter,
                         dpf_error *error) {
  DPF_REQUIRE_KNOWN_FIELDS(dpf_formatter_options, options, error);
  DPF_TRY(check_options(options, error));
  return options->device == DPF_DEVICE_GPU ? dpf_gpu_formatter_create(options, formatter, error)
                                           : create_on_cpu(options, formatter, error);
}

dpf_status dpf_formatter_create(const dpf_formatter_options *options, dpf_formatter **formatter,
                                dpf_error *error) {
  DPF_REQUIRE(options && formatter, error, "dpf_formatter_create was given a null pointer");
  *formatter = NULL;
  const fenv_t traps = dpf_suspend_traps();
  const dpf_status status = create(options, formatter, error);
  dpf_restore_traps(&traps);
  return status;
}

dpf_status dpf_format(dpf_formatter *formatter, const dpf_atoms *atoms, const dpf_formatted *out,
                      dpf_error *error) {
  DPF_REQUIRE(formatter && atoms && out, error, "dpf_format was given a null pointer");
  DPF_REQUIRE(atoms->list, error, "dpf_format needs a list");
  DPF_TRY(dpf_check_atoms(atoms, error));
  DPF_REQUIRE(out->keys || atoms->list->centre_count == 0, error, "there is no array for the keys");
  const fenv_t traps = dpf_suspend_traps();
  const dpf_status status = formatter->format(formatter, atoms, out, error);
  dpf_restore_traps(&traps);
  return status;
}

void dpf_formatter_free(dpf_formatter *formatter) {
  if (formatter) formatter->destroy(formatter);
}
