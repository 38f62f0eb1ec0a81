/* Brings a file's fitting nets into the form that model.h asks for. */
#ifndef DPF_READERS_COMMON_FITTINGS_H
#define DPF_READERS_COMMON_FITTINGS_H

#include "readers/common/reading.h"

/* From DeePMD-kit's name, in any case, such as "gelu_tf" or "silut:10.0". For any net. */
bool dpf_name_activation(dpf_reading *file, const char *name, dpf_activation *activation);

/* Rewrites each hidden layer that doubles the width and is residual, but a first one, as plain
 * residual layers. The layers before it then hold their outputs twice. */
bool dpf_undo_doubling(dpf_reading *file, dpf_net *net);

/* Inputs of a fitting net that depend on nothing but the center's type. */
typedef struct {
  int first, count;
  const double *values; /* type t's start at t * stride */
  int stride;
} dpf_constant_inputs;

/* Fills model->fittings from one net for each type, or from one net for all. The `constants`, which
 * are in rising order and lie within the inputs, go into the first bias and stop being inputs.
 * Afterwards a type owns its first and last bias. It may share all else, so change weights, as
 * dpf_fold_normalisation does, before this call. */
bool dpf_make_fittings(dpf_reading *file, const dpf_net *nets, int net_count,
                       const dpf_constant_inputs *constants, int constant_count, dpf_model *model);

/* Each of these changes a net's last bias, and nothing that types share. */
void dpf_add_energy(dpf_net *net, double energy);
/* What the net gives for `inputs`. */
bool dpf_subtract_energy_of(dpf_reading *file, dpf_net *net, const double *inputs);

/* Gives the net last weights of its own, unless the factor is 1. */
bool dpf_scale_outputs(dpf_reading *file, dpf_net *net, double factor);

/* Makes a net that gives a square matrix A give A + A'. It changes the last layer in place. */
bool dpf_add_transpose(dpf_reading *file, dpf_net *net);

/* Makes the model a tensor model, with no type selected and no shift. */
bool dpf_begin_tensor(dpf_reading *file, dpf_tensor_form form, dpf_model *model);
/* Adds a multiple of the unit matrix to a type's polarizability. */
void dpf_shift_diagonal(dpf_model *model, int type, double shift);

/* Makes the net give 0 whatever its inputs. */
bool dpf_silence(dpf_reading *file, dpf_net *net);

#endif
