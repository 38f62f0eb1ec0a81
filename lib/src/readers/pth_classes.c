/* The classes that a .pth model may be made of, and all of their attributes. */
#include <string.h>

#include "pth.h"

enum { MAX_ATTRIBUTES = 100 };

/* Lists of attributes have spaces between. */
static const char any_module[] =
    "training _is_full_backward_hook trainable seed ntypes precision prec";
#define ANY_NET "layers in_dim neuron activation_function resnet_dt bias"

static const struct {
  const char *name;
  const char *harmless; /* read, or of no effect on the energy */
  const char *unset;    /* options that must be off */
} classes[] = {
    {"EnergyModel",
     "atomic_model model_def_script min_nbor_dist precision_dict reverse_precision_dict "
     "global_pt_float_precision global_pt_ener_float_precision _hessian_enabled",
     ""},
    {"DPEnergyAtomicModel",
     "descriptor fitting_net out_bias out_std type_map rcut sel bias_keys max_out_size n_out rcond "
     "preset_out_bias data_stat_protect _observed_type enable_eval_descriptor_hook "
     "eval_descriptor_list enable_eval_fitting_last_layer_hook eval_fitting_last_layer_list",
     "atom_excl pair_excl atom_exclude_types pair_exclude_types add_chg_spin_ebd"},
    {"DescrptSeA", "sea type_map compress lower upper table_config", ""},
    {"DescrptBlockSeA",
     "mean stddev rcut rcut_smth neuron filter_neuron axis_neuron set_davg_zero "
     "activation_function resnet_dt type_one_side sel sec split_sel nnei ndescrpt stats emask "
     "filter_layers compress compress_info compress_data",
     "env_protection exclude_types"},
    {"EnergyFittingNet",
     "filter_layers bias_atom_e dim_out var_name dim_descrpt neuron resnet_dt activation_function "
     "numb_fparam fparam_avg fparam_inv_std numb_aparam aparam_avg aparam_inv_std rcond type_map "
     "md emask atom_ener eval_return_middle_output",
     "exclude_types remove_vaccum_contribution mixed_types use_aparam_as_mask dim_case_embd "
     "case_embd default_fparam default_fparam_tensor"},
    {"NetworkCollection", "networks _networks ndim", ""},
    {"EN", ANY_NET, ""},
    {"FN", ANY_NET " out_dim bias_out", ""},
    {"MLPLayer", "matrix bias idt resnet activate activate_name use_timestep num_in num_out", ""},
    {"ActivationFn", "activation silut", ""},
};

/* What the training input calls some classes and attributes. */
static const char *const input_names[][2] = {
    {"DescrptSeR", "the descriptor se_e2_r"},
    {"DescrptSeT", "the descriptor se_e3"},
    {"DescrptSeTTebd", "the descriptor se_e3_tebd"},
    {"DescrptDPA1", "the descriptor se_atten (DPA-1)"},
    {"DescrptSeAttenV2", "the descriptor se_atten_v2 (DPA-1)"},
    {"DescrptDPA2", "the descriptor DPA-2"},
    {"DescrptDPA3", "the descriptor DPA-3"},
    {"DescrptHybrid", "a hybrid of several descriptors"},
    {"DPZBLModel", "a short-range table (use_srtab)"},
    {"SpinEnergyModel", "spin"},
    {"atom_excl", "atom_exclude_types"},
    {"pair_excl", "pair_exclude_types"},
    {"remove_vaccum_contribution", "atom_ener"},
    {"case_embd", "dim_case_embd"},
    {"default_fparam_tensor", "default_fparam"},
};

static const char *input_name(const char *name) {
  for (size_t n = 0; n < sizeof input_names / sizeof *input_names; n++)
    if (strcmp(input_names[n][0], name) == 0) return input_names[n][1];
  return name;
}

static bool check_class(dpf_reading *file, const dpf_py *module, const char *expected) {
  const char *found = dpf_module_class(module);
  if (module->kind != DPF_PY_OBJECT) return DPF_CORRUPT(file, "it has no %s", expected);
  if (input_name(found) != found) return DPF_UNSUPPORTED(file, input_name(found));
  return (strcmp(found, expected) == 0 &&
          strstr(module->text, "__torch__.deepmd.") == module->text) ||
         DPF_REFUSE(
             file, DPF_ERROR_UNSUPPORTED,
             "the model is not supported: it has the class %.160s in place of DeePMD-kit's %s",
             module->text, expected);
}

bool dpf_pth_check(dpf_reading *file, const dpf_py *module, const char *class_name) {
  if (!check_class(file, module, class_name)) return false;
  if (module->count / 2 > MAX_ATTRIBUTES)
    return DPF_CORRUPT(file, "its %s has over %d attributes", class_name, MAX_ATTRIBUTES);
  size_t c = 0;
  while (strcmp(classes[c].name, class_name) != 0) c++;
  for (size_t i = 0; i < module->count; i += 2) {
    const char *key = module->items[i]->text;
    if (dpf_is_one_of(key, any_module) || dpf_is_one_of(key, classes[c].harmless)) continue;
    if (!dpf_is_one_of(key, classes[c].unset))
      return DPF_REFUSE(file, DPF_ERROR_UNSUPPORTED,
                        "the model is not supported: its %s has the unknown attribute '%.120s'",
                        class_name, key);
    if (dpf_py_is_set(dpf_module_get(module, key))) return DPF_UNSUPPORTED(file, input_name(key));
  }
  return true;
}
