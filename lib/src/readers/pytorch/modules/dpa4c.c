/* Reads DPA4C from a checkpoint of `dp --pt-expt` or from a .pt2. A compressed file keeps its nets,
 * and those are read in place of its tables. */
#include "model/dpa4c.h"

#include <strings.h>

#include "readers/pytorch/modules/message_passing.h"

enum { MOST_MODES = 16, MOST_BASIS_FUNCTIONS = 256 };

static double *read_matrix(dpf_pytorch *self, const dpf_py *tensor, const char *name, int rows,
                           int columns) {
  const dpf_tensor shape = self->view.measure(tensor);
  self->model->float32 |= shape.float32;
  if (shape.rows == rows && shape.columns == columns)
    return dpf_read_array(&self->view, tensor, name, shape.size);
  (void)DPF_CORRUPT(self->view.file, "'%s' does not fit its settings", name);
  return NULL;
}

/* A .pt2 repeats the descriptor's settings in its modules. */
static bool agrees(const dpf_view *view, const dpf_py *module, const char *key, double expected) {
  const dpf_py *value = dpf_field(view, module, key);
  return value == &dpf_absent || value->number == expected ||
         DPF_REFUSE(view->file, DPF_ERROR_UNSUPPORTED,
                    "the model is not supported: its DPA4C has '%s' as %g, in place of %g", key,
                    value->number, expected);
}

/* A layer with no bias. */
static double *read_layer(dpf_pytorch *self, const dpf_py *layer, const char *name, int inputs,
                          int outputs, bool resnet) {
  const dpf_view *view = &self->view;
  const dpf_py *activation = dpf_field(view, layer, "activation_function");
  if (!dpf_check_class(view, layer, DPF_CLASS_BARE_LAYER) ||
      !agrees(view, layer, "resnet", resnet) ||
      !(activation->kind == DPF_PY_NONE || dpf_is_one_of(activation->text, "none linear") ||
        DPF_CORRUPT(view->file, "'%s' has an activation", name)))
    return NULL;
  return read_matrix(self, dpf_field(view, layer, "matrix|w"), name, inputs, outputs);
}

static int hidden_width(int width) { return (width + 2) / 3 * 8; }

/* `net` has its sizes. */
static bool read_swiglu(dpf_pytorch *self, const dpf_py *module, const char *name,
                        double output_scale, dpf_swiglu *net) {
  const dpf_view *view = &self->view;
  if (!dpf_check_class(view, module, DPF_CLASS_SWIGLU) ||
      !agrees(view, module, "output_scale", output_scale))
    return false;
  const int sizes[][2] = {{net->inputs, 2 * net->hidden}, {net->hidden, net->outputs}};
  double **matrices[] = {&net->first, &net->last};
  const dpf_py *layers = dpf_field(view, module, "layers");
  if (view->format == DPF_PTH && dpf_member_count(layers) != 2)
    return DPF_CORRUPT(view->file, "'%s' should have two layers", name);
  for (int l = 0; l < 2; l++)
    *matrices[l] =
        view->format == DPF_PTH
            ? read_layer(self, dpf_member(layers, l), name, sizes[l][0], sizes[l][1], false)
            : read_matrix(self, dpf_attribute(module, l ? "1.matrix" : "0.matrix"), name,
                          sizes[l][0], sizes[l][1]);
  return net->first && net->last;
}

static double *read_vectors(dpf_pytorch *self, const dpf_py *owner, const char *key, int count,
                            int channels) {
  const dpf_view *view = &self->view;
  const dpf_py *module = dpf_field(view, owner, key);
  if (!dpf_check_class(view, module, DPF_CLASS_VECTOR_TABLE) ||
      !dpf_check_class(view, dpf_field(view, module, "config"), DPF_CLASS_VECTOR_TABLE_SETTINGS))
    return NULL;
  return read_matrix(self, dpf_field(view, module, "adam_type_embedding"), key, count, channels);
}

static bool read_sizes(const dpf_view *view, const dpf_py *module, dpf_dpa4c *descriptor) {
  int basis_count;
  if (!dpf_get_number(view, module, "rcut", &descriptor->rcut) ||
      !dpf_check_cutoff(view->file, (dpf_cutoff){.radius = descriptor->rcut, .width = 1}) ||
      !dpf_get_count(view, module, "channels", &descriptor->channels) ||
      !dpf_get_count(view, module, "lmax", &descriptor->lmax) ||
      !dpf_get_count(view, module, "radial_modes", &descriptor->mode_count) ||
      !dpf_get_width(view, module, "n_radial", &basis_count))
    return false;
  const int channels = descriptor->channels;
  if (channels < 8 || channels > 128 || (channels & (channels - 1)))
    return DPF_UNSUPPORTED(view->file, "DPA4C with channels other than 8, 16, 32, 64 or 128");
  if (descriptor->lmax < 2 || descriptor->lmax > DPF_MAX_DEGREE)
    return DPF_UNSUPPORTED(view->file, "DPA4C with an lmax outside 2 to 4");
  if (descriptor->mode_count > MOST_MODES || basis_count > MOST_BASIS_FUNCTIONS)
    return DPF_UNSUPPORTED(view->file, "DPA4C with radial_modes over 16 or n_radial over 256");
  for (int l = 0; l <= DPF_MAX_DEGREE; l++) descriptor->widths[l] = dpf_degree_width(channels, l);
  descriptor->radial = (dpf_swiglu){basis_count, hidden_width(channels), .outputs = channels};
  descriptor->film =
      (dpf_swiglu){2 * channels, hidden_width(2 * channels), .outputs = dpf_film_size(descriptor)};
  return true;
}

static bool read_radial(dpf_pytorch *self, const dpf_py *module, dpf_dpa4c *descriptor) {
  const dpf_view *view = &self->view;
  const dpf_py *basis = dpf_field(view, module, "radial_basis");
  const dpf_py *settings = dpf_field(view, basis, "config");
  const dpf_py *head = dpf_field(view, module, "radial_mode_head");
  const char *kind = dpf_field(view, module, "basis_type")->text;
  if (!dpf_name_basis(view->file, kind, &descriptor->gaussian) ||
      !dpf_check_class(view, basis, DPF_CLASS_DPA4C_BASIS) ||
      !dpf_check_class(view, settings, DPF_CLASS_DPA4C_BASIS_SETTINGS) ||
      !agrees(view, settings, "rcut", descriptor->rcut))
    return false;
  descriptor->frequencies = dpf_get_array(view, basis, "adam_freqs", descriptor->radial.inputs);
  if (descriptor->mode_count > 0 || dpf_is_set(head))
    descriptor->mode_head = read_layer(self, head, "radial_mode_head", descriptor->radial.hidden,
                                       descriptor->mode_count, false);
  return read_swiglu(self, dpf_field(view, module, "radial_embedding"), "radial_embedding", 1,
                     &descriptor->radial);
}

static bool read_film(dpf_pytorch *self, const dpf_py *module, dpf_dpa4c *descriptor) {
  const dpf_view *view = &self->view;
  const dpf_py *film = dpf_field(view, module, "pair_film");
  descriptor->type_vectors = read_vectors(self, module, "type_embedding",
                                          self->model->type_count + 1, descriptor->channels);
  return dpf_check_class(view, film, DPF_CLASS_PAIR_FILM) &&
         read_swiglu(self, dpf_field(view, film, "network"), "pair_film", 0.1, &descriptor->film);
}

static bool read_charge(dpf_pytorch *self, const dpf_py *module, dpf_dpa4c *descriptor) {
  const dpf_view *view = &self->view;
  const dpf_py *state = dpf_field(view, module, "charge_spin_embedding");
  const int channels = descriptor->channels;
  if (dpf_is_set(state) != dpf_is_set(dpf_field(view, module, "add_chg_spin_ebd")))
    return DPF_CORRUPT(view->file, "its weights do not match add_chg_spin_ebd");
  if (!dpf_is_set(state)) return true;
  if (!dpf_check_class(view, state, DPF_CLASS_CHARGE_STATE)) return false;
  descriptor->tail_count = channels;
  descriptor->charge_vectors =
      read_vectors(self, state, "charge_embedding", DPF_DPA4C_CHARGES, channels);
  descriptor->spin_vectors = read_vectors(self, state, "spin_embedding", DPF_DPA4C_SPINS, channels);
  if (dpf_is_set(dpf_field(view, module, "default_chg_spin")))
    descriptor->default_charge_spin = dpf_get_array(view, module, "default_chg_spin", 2);
  descriptor->charge_net = (dpf_swiglu){2 * channels, hidden_width(channels),
                                        .outputs = channels + 2 * descriptor->film.hidden};
  return read_swiglu(self, dpf_field(view, state, "network"), "charge_spin_embedding", 1,
                     &descriptor->charge_net);
}

/* A checkpoint's lists have gaps. */
static const dpf_py *numbered(const dpf_py *list, int index) {
  return list->kind == DPF_PY_LIST ? dpf_member(list, index)
                                   : dpf_attribute(list, (char[]){(char)('0' + index), 0});
}

static bool read_readout(dpf_pytorch *self, const dpf_py *module, dpf_dpa4c *descriptor) {
  const dpf_view *view = &self->view;
  if (!dpf_check_class(view, module, DPF_CLASS_READOUT)) return false;
  const dpf_py *alignments = dpf_field(view, module, "channel_alignment");
  const dpf_py *probes = dpf_field(view, module, "probe_projections");
  dpf_readout_weights weights = {0};
  for (int l = 1; l <= DPF_MAX_DEGREE; l++) {
    const int width = descriptor->widths[l], rank = dpf_probe_rank(descriptor, l);
    const dpf_py *alignment = numbered(alignments, l - 1), *probe = numbered(probes, l - 1);
    if (dpf_is_set(alignment) != (l <= 2) || dpf_is_set(probe) != (rank != width))
      return DPF_CORRUPT(view->file, "its readout does not fit its channels");
    if (l > 2) continue;
    weights.alignments[l - 1] =
        read_layer(self, alignment, "channel_alignment", width, width, true);
    if (rank != width)
      weights.probes[l - 1] = read_layer(self, probe, "probe_projections", width, rank, false);
  }
  return view->file->status == DPF_OK &&
         (dpf_build_readout(descriptor, &weights, view->file->memory) ||
          DPF_REFUSE(view->file, DPF_ERROR_MEMORY, "out of host memory"));
}

/* The fitting net's inputs are the readout's entries and then the center's vector. */
static bool standardize(dpf_pytorch *self, const dpf_py *module, dpf_dpa4c *descriptor) {
  const dpf_view *view = &self->view;
  const int count = dpf_readout_count(&descriptor->readout), channels = descriptor->channels;
  double *mean = dpf_get_array(view, module, "mean", count + channels);
  double *stddev = dpf_get_array(view, module, "stddev", count + channels);
  double *tails = dpf_keep(view->file, (size_t)self->model->type_count * channels, sizeof *tails);
  if (!mean || !stddev || !tails) return false;
  for (int e = 0; e < count + channels; e++)
    if (stddev[e] <= 0) return DPF_CORRUPT(view->file, "stddev holds %g", stddev[e]);
  dpf_standardize_readout(&descriptor->readout, mean, stddev);
  descriptor->tail_mean = mean + count;
  descriptor->tail_stddev = stddev + count;
  self->input_count = count + channels;
  self->model->dpa4c_entry_count = count + descriptor->tail_count;
  if (descriptor->tail_count > 0) return true;
  for (int i = 0; i < self->model->type_count * channels; i++)
    tails[i] =
        (descriptor->type_vectors[i] - mean[count + i % channels]) / stddev[count + i % channels];
  self->constants[self->constant_count++] = (dpf_constant_inputs){count, channels, tails, channels};
  return true;
}

bool dpf_read_dpa4c(dpf_pytorch *self, const dpf_py *module, const bool *absent_pairs) {
  const dpf_view *view = &self->view;
  const int types = self->model->type_count;
  const dpf_py *tables = dpf_field(view, module, "compress");
  dpf_dpa4c *descriptor = dpf_keep(view->file, 1, sizeof *descriptor);
  if (!descriptor || !dpf_check_class(view, module, DPF_CLASS_DPA4C) ||
      (dpf_is_set(tables) && !dpf_check_class(view, tables, DPF_CLASS_DPA4C_TABLES)))
    return false;
  self->model->dpa4c = descriptor;
  descriptor->excluded = dpf_read_excluded_pairs(self, module, "emask.type_mask|exclude_types");
  descriptor->sel = dpf_keep(view->file, (size_t)types, sizeof *descriptor->sel);
  if (!descriptor->excluded || !descriptor->sel) return false;
  for (int p = 0; p < types * types; p++) descriptor->excluded[p] |= absent_pairs[p];
  for (int t = 0; t < types; t++) descriptor->sel[t] = DPF_MAX_SLOTS;
  return read_sizes(view, module, descriptor) && read_radial(self, module, descriptor) &&
         read_film(self, module, descriptor) && read_charge(self, module, descriptor) &&
         read_readout(self, dpf_field(view, module, "readout"), descriptor) &&
         standardize(self, module, descriptor);
}
