/* What the readers of DPA-2 and DPA-3 share. They check every shape that a program relies on. */
#ifndef DPF_READERS_PYTORCH_MODULES_MESSAGE_PASSING_H
#define DPF_READERS_PYTORCH_MODULES_MESSAGE_PASSING_H

#include "readers/pytorch/modules/pytorch.h"

/* Makes the model's message_passing, with its exclusions: the model's `absent_pairs`, and the
 * descriptor's at `mask_path`. NULL after a failure. */
dpf_message_passing *dpf_begin_message_passing(dpf_pytorch *self, const dpf_py *module,
                                               const char *mask_path, const bool *absent_pairs);

/* Paths from the descriptor's module. */
typedef struct {
  const char *kind, *rcut, *rcut_smth, *sel;
  const char *statistics; /* the module that has them, or NULL */
} dpf_edge_set_paths;

/* Adds the next set, and returns it; or NULL after a failure. */
dpf_edge_set *dpf_read_edge_set(dpf_pytorch *self, const dpf_py *module,
                                const dpf_edge_set_paths *paths, dpf_message_passing *descriptor);

/* A count that is at least 1. */
bool dpf_get_width(const dpf_view *view, const dpf_py *module, const char *path, int *width);
/* Refuses an axis_neuron over `width`. */
bool dpf_get_axis(const dpf_view *view, const dpf_py *settings, int width, int *axis);
/* Checks update_style, and the list of `layers` against nlayers. */
bool dpf_count_layers(const dpf_view *view, const dpf_py *settings, const dpf_py *layers,
                      int *count);

typedef enum { DPF_WITHOUT_BIAS, DPF_WITH_BIAS } dpf_bias;

bool dpf_read_linear(dpf_pytorch *self, const dpf_py *module, const char *key, int64_t inputs,
                     int64_t outputs, dpf_bias bias, dpf_layer *layer);
/* A list of `count` vectors. */
bool dpf_read_residuals(const dpf_view *view, const dpf_py *module, const char *key, int count,
                        int width, double **vectors);

#endif
