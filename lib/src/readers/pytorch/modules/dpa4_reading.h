/* What the readers of DPA-4's descriptor and fitting net share. Every setting and every tensor must
 * be accounted for. After a failure these give zeros and NULL, so a caller need only look at the
 * file's status before it uses their values. */
#ifndef DPF_READERS_PYTORCH_MODULES_DPA4_READING_H
#define DPF_READERS_PYTORCH_MODULES_DPA4_READING_H

#include "graph/models/dpa4.h"
#include "readers/pytorch/modules/pytorch.h"

typedef struct {
  dpf_pytorch *pytorch;
  const dpf_view *view;
  dpf_dpa4 *model;
  const dpf_py *settings; /* of the part that is being read */
} dpf_dpa4_reader;

static inline bool dpf_has_failed(const dpf_dpa4_reader *self) {
  return self->view->file->status != DPF_OK;
}

static inline void *dpf_keep_for(const dpf_dpa4_reader *self, int count, size_t size) {
  return dpf_keep(self->view->file, count, size);
}

/* Refuses a setting that is in neither list, or in `unset` and turned on. */
bool dpf_check_dpa4_settings(const dpf_dpa4_reader *self, const char *known, const char *unset);
/* Refuses the setting by name unless it is `supported`. */
bool dpf_require(const dpf_dpa4_reader *self, const char *key, bool supported);

/* `usual` is the constructor's default. A flag is 0 or 1. */
int dpf_count_setting(const dpf_dpa4_reader *self, const char *key, int usual);
/* Entry `index` of a list of `length` counts. A lone count stands for all of them. */
int dpf_listed_setting(const dpf_dpa4_reader *self, const char *key, int index, int length,
                       int usual);
typedef enum { DPF_RADIAL_NORM, DPF_FILM_NORM, DPF_FOCUS_NORM, DPF_EDGE_NORMS } dpf_edge_norm;
static inline bool dpf_has_edge_norm(const dpf_dpa4_reader *self, dpf_edge_norm place) {
  return dpf_listed_setting(self, "edge_norm", place, DPF_EDGE_NORMS, 1);
}
double dpf_real_setting(const dpf_dpa4_reader *self, const char *key, double usual);
/* The place of its text among `choices`, which end in NULL. The first is the default. */
int dpf_choice_setting(const dpf_dpa4_reader *self, const char *key, const char *const *choices);
/* The length of a list of widths that is [0] by default. */
int dpf_width_count(const dpf_dpa4_reader *self, const char *key);
/* What DeePMD-kit makes of a gated layer's width of 0. */
static inline int dpf_usual_gated_width(int inputs) { return (inputs + 11) / 12 * 32; }

dpf_matrix dpf_take_matrix(const dpf_dpa4_reader *self, const dpf_py *module, const char *path,
                           int64_t rows, int64_t columns);
double *dpf_take_vector(const dpf_dpa4_reader *self, const dpf_py *module, const char *path,
                        int64_t count);
/* A module's tensor `weights`, which is `parts` matrices in turn, plus the product of its LoRA
 * adapters `first` and `second` if it has them. */
typedef struct {
  const char *weights, *first, *second;
} dpf_lora_paths;
dpf_matrix dpf_take_adapted(const dpf_dpa4_reader *self, const dpf_py *module, dpf_lora_paths paths,
                            int parts, int64_t part_rows, int64_t columns);
/* Refuses a tensor that has not been taken, unless it only repeats the settings. */
bool dpf_check_all_taken(const dpf_dpa4_reader *self, const dpf_py *module);

/* dpa4_blocks.c */
void dpf_read_dpa4_blocks(const dpf_dpa4_reader *self, const dpf_py *module);

/* dpa4_fitting.c */
bool dpf_read_dpa4_fitting(const dpf_dpa4_reader *self, const dpf_py *module, int *entry_count);

#endif
