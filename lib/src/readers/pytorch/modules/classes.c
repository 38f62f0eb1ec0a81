/* The classes that a PyTorch model may be made of, and all of their attributes. */
#include <string.h>

#include "readers/pytorch/modules/pytorch.h"

/* Lists have spaces between. */
static const char any_module[] =
    "training _is_full_backward_hook trainable seed ntypes type_map precision prec @version";
#define ANY_MODEL                                                                      \
  "atomic_model model_def_script min_nbor_dist precision_dict reverse_precision_dict " \
  "global_pt_float_precision global_pt_ener_float_precision _hessian_enabled "
#define ANY_ATOMIC_MODEL                                                                   \
  "out_bias out_std bias_keys max_out_size n_out rcond preset_out_bias data_stat_protect " \
  "_observed_type atom_excl pair_excl atom_exclude_types pair_exclude_types rcut sel "
#define ANY_MODEL_SETTINGS                                                               \
  "data_stat_nbatch data_stat_protect data_bias_nsample preset_out_bias "                \
  "srtab_add_bias finetune_head model_branch_alias info hessian_mode compress resuming " \
  "use_compile enable_tf32 "
#define MODEL_EXCLUSIONS "atom_exclude_types pair_exclude_types "
#define MODEL_UNSET "spin modifier type_embedding "
#define ANY_DESCRIPTOR "compress lower upper table_config "
#define ANY_BLOCK                                                                                \
  ANY_DESCRIPTOR                                                                                 \
  "mean stddev davg dstd rcut rcut_smth neuron filter_neuron set_davg_zero activation_function " \
  "resnet_dt sel sec split_sel nnei ndescrpt stats emask exclude_types env_protection env_mat "  \
  "filter_layers embeddings compress_info compress_data type_one_side "
#define ANY_DPA1                                                                                   \
  ANY_BLOCK                                                                                        \
  "se_atten axis_neuron tebd_input_mode use_econf_tebd use_tebd_bias tebd_dim concat_output_tebd " \
  "type_embedding tebd_compress geo_compress type_embd_data filter_layers_strip "                  \
  "embeddings_strip dpa1_attention attention_layers attn attn_dim attn_layer attn_dotr "           \
  "scaling_factor normalize temperature trainable_ln ln_eps smooth smooth_type_embedding "         \
  "is_sorted tebd_dim_input embd_input_dim lmax use_triton_infer se_conv_eligible "                \
  "stripped_type_embedding graph_lower_disabled"
#define BETA_UNSET "old_impl filter_layers_old " /* the 3.0 betas could run other code */
#define DPA1_UNSET BETA_UNSET "spin attn_mask adam_degree_gain_raw degree_gain_raw"
#define ANY_ATTENTION "nnei embed_dim hidden_dim dotr scaling_factor normalize temperature "
#define ANY_PASSING_DESCRIPTOR                                                    \
  ANY_DESCRIPTOR                                                                  \
  "concat_output_tebd exclude_types env_protection use_econf_tebd use_tebd_bias " \
  "type_embedding tebd_dim rcut rcut_smth sel graph_lower_disabled "
#define ANY_PASSING_LAYER                                                              \
  "nnei sec epsilon axis_neuron activation_function act update_style update_residual " \
  "update_residual_init "
#define ANY_PASSING_BLOCK                                                    \
  ANY_PASSING_LAYER                                                          \
  "mean stddev davg dstd rcut rcut_smth sel split_sel ndescrpt stats emask " \
  "exclude_types env_protection env_mat set_davg_zero nlayers layers "
#define REPINIT_SETTINGS                                                                         \
  "rcut rcut_smth nsel neuron axis_neuron tebd_dim tebd_input_mode set_davg_zero "               \
  "activation_function resnet_dt type_one_side use_three_body three_body_neuron three_body_sel " \
  "three_body_rcut three_body_rcut_smth"
#define REPFORMER_SETTINGS                                                                       \
  "g1_dim g2_dim update_g1_has_conv update_g1_has_drrd update_g1_has_grrg update_g2_has_attn "   \
  "attn1_hidden attn1_nhead attn2_hidden attn2_nhead attn2_has_gate smooth trainable_ln ln_eps " \
  "use_sqrt_nnei g1_out_conv g1_out_mlp "
#define REPFORMER_UNSET BETA_UNSET "update_g1_has_attn update_g2_has_g1g1 update_h2 "
#define REPFLOW_SETTINGS                                                                   \
  "e_rcut e_rcut_smth e_sel a_rcut a_rcut_smth a_sel n_dim e_dim a_dim a_compress_rate "   \
  "a_compress_e_rate a_compress_use_split n_multi_edge_message update_angle optim_update " \
  "smooth_edge_update use_dynamic_sel sel_reduce_factor sequential_update "
#define ANY_FITTING                                                                   \
  "filter_layers nets bias_atom_e dim_out var_name dim_descrpt neuron resnet_dt "     \
  "activation_function numb_fparam fparam_avg fparam_inv_std numb_aparam aparam_avg " \
  "aparam_inv_std rcond md emask exclude_types atom_ener remove_vaccum_contribution " \
  "eval_return_middle_output mixed_types dim_case_embd case_embd default_fparam "     \
  "default_fparam_tensor "
#define FITTING_UNSET BETA_UNSET "use_aparam_as_mask tot_ener_zero layer_name spin vacuum_ref"
#define ANY_NET "layers in_dim neuron activation_function resnet_dt bias "

static const struct {
  const char *names[2]; /* by format; NULL if that has no such class, or it needs no check */
  int version;          /* the latest in a .pt2 */
  const char *harmless; /* read, or of no effect on the energy */
  const char *unset;    /* options that must be off */
} classes[] = {
    [DPF_CLASS_ENERGY_MODEL] = {{"EnergyModel DPZBLModel LinearEnergyModel", NULL},
                                0,
                                ANY_MODEL "inter_potential shared_links",
                                ""},
    [DPF_CLASS_TENSOR_MODEL] = {{"DipoleModel PolarModel", NULL}, 0, ANY_MODEL, ""},
    [DPF_CLASS_MODEL_SETTINGS] = {{"Model:standard Model:dpa4 Model:DPA4 Model:sezm Model:SeZM",
                                   NULL},
                                  0,
                                  ANY_MODEL_SETTINGS MODEL_EXCLUSIONS
                                  "descriptor fitting_net use_srtab smin_alpha sw_rmin sw_rmax "
                                  "bridging_method bridging_r_inner bridging_r_outer lora",
                                  MODEL_UNSET},
    [DPF_CLASS_SUM_SETTINGS] = {{"Model:linear_ener", NULL},
                                0,
                                ANY_MODEL_SETTINGS MODEL_EXCLUSIONS "models weights lora",
                                MODEL_UNSET "shared_dict"},
    [DPF_CLASS_REPULSION_SETTINGS] = {{"Model:inner_potential", NULL},
                                      0,
                                      ANY_MODEL_SETTINGS "mode r_inner r_outer",
                                      MODEL_UNSET MODEL_EXCLUSIONS},
    [DPF_CLASS_TABLE_SETTINGS] = {{"Model:pairtab", NULL},
                                  0,
                                  ANY_MODEL_SETTINGS "tab_file rcut sel",
                                  MODEL_UNSET MODEL_EXCLUSIONS},
    [DPF_CLASS_PT2_ROOT] =
        {{NULL, "dict"},
         0,
         "model model_def_script min_nbor_dist backend software version time pt_version tf_version "
         "jax_version pd_version",
         ""},
    [DPF_CLASS_PT2_METADATA] =
        {{NULL, "dict"},
         0,
         "rcut sel nnei dim_fparam dim_aparam mixed_types has_default_fparam default_fparam "
         "fitting_output_defs sel_type lower_input_kind graph_edge_dtype canonical_index_dtype "
         "pair_exclude_types do_atomic_virial output_keys dim_chg_spin has_chg_spin_ebd "
         "has_default_chg_spin default_chg_spin chg_spin_table_ranges has_comm_artifact "
         "has_message_passing charge_state_constants",
         "is_spin"},
    [DPF_CLASS_ATOMIC_MODEL] =
        {{"DPEnergyAtomicModel DPAtomicModel DPDipoleAtomicModel DPPolarAtomicModel",
          "Model:standard"},
         2,
         ANY_ATOMIC_MODEL "descriptor fitting_net fitting enable_eval_descriptor_hook "
                          "eval_descriptor_list enable_eval_fitting_last_layer_hook "
                          "eval_fitting_last_layer_list add_chg_spin_ebd dens_force_rmsd",
         "dens_fitting_net"},
    [DPF_CLASS_SEZM_MODEL] = {{NULL, "Model:SeZM"},
                              1,
                              "atomic_model bridging_method bridging_r_inner bridging_r_outer",
                              "lora"},
    [DPF_CLASS_SEZM_ATOMIC_MODEL] = {{NULL, "Model:sezm_atomic"},
                                     3,
                                     ANY_ATOMIC_MODEL
                                     "descriptor fitting dens_force_rmsd active_mode",
                                     "dens_fitting"},
    [DPF_CLASS_SUM] = {{"LinearEnergyAtomicModel", "Model:linear"},
                       3,
                       ANY_ATOMIC_MODEL "models mapping_list weights mixed_types_list rcuts nsels",
                       ""},
    [DPF_CLASS_REPULSION] = {{"InnerPotentialAtomicModel", "Model:inner_potential"},
                             1,
                             ANY_ATOMIC_MODEL "mode potential",
                             ""},
    [DPF_CLASS_ATOMIC_NUMBERS] = {{"InnerPotential", NULL}, 0, "atomic_numbers", ""},
    [DPF_CLASS_ZBL] = {{"DPZBLLinearEnergyAtomicModel", "Model:zbl"},
                       2,
                       ANY_ATOMIC_MODEL
                       "models mapping_list mixed_types_list rcuts nsels weights sw_rmin sw_rmax "
                       "smin_alpha zbl_weight",
                       ""},
    [DPF_CLASS_PAIR_MODEL] = {{"PairTabAtomicModel", "Model:pairtab"},
                              2,
                              ANY_ATOMIC_MODEL "tab tab_info tab_data tab_file bias_atom_e",
                              ""},
    [DPF_CLASS_PAIR_TABLE] = {{NULL, "PairTab"},
                              1,
                              "rmin rmax hh rcut nspline vdata tab_info tab_data",
                              ""},
    [DPF_CLASS_HYBRID] = {{"DescrptHybrid", "Descriptor:hybrid"},
                          1,
                          "descrpt_list list numb_descrpt nlist_cut_idx sel_no_mixed_types",
                          ""},
    [DPF_CLASS_SE_A] = {{"DescrptSeA", NULL}, 0, ANY_DESCRIPTOR "sea", ""},
    [DPF_CLASS_SE_A_BLOCK] = {{"DescrptBlockSeA", "Descriptor:se_e2_a Descriptor:se_a"},
                              3,
                              ANY_BLOCK "axis_neuron",
                              BETA_UNSET "spin"},
    [DPF_CLASS_SE_R] = {{"DescrptSeR", "Descriptor:se_e2_r Descriptor:se_r"},
                        3,
                        ANY_BLOCK,
                        BETA_UNSET "spin"},
    [DPF_CLASS_SE_T] = {{"DescrptSeT", NULL}, 0, ANY_DESCRIPTOR "seat", ""},
    [DPF_CLASS_SE_T_BLOCK] = {{"DescrptBlockSeT", "Descriptor:se_e3"}, 3, ANY_BLOCK, ""},
    [DPF_CLASS_DPA1] = {{"DescrptDPA1", "Descriptor:dpa1 Descriptor:se_atten"},
                        4,
                        ANY_DPA1,
                        DPA1_UNSET},
    [DPF_CLASS_DPA1_V2] = {{"DescrptSeAttenV2", "Descriptor:se_atten_v2"}, 4, ANY_DPA1, DPA1_UNSET},
    [DPF_CLASS_DPA1_BLOCK] = {{"DescrptBlockSeAtten", NULL}, 0, ANY_DPA1, DPA1_UNSET},
    [DPF_CLASS_THREE_BODY_BLOCK] = {{"DescrptBlockSeTTebd", "dict"},
                                    0,
                                    ANY_BLOCK
                                    "tebd_dim tebd_input_mode smooth tebd_dim_input embd_input_dim "
                                    "filter_layers_strip embeddings_strip type_embd_data",
                                    ""},
    [DPF_CLASS_DPA2] =
        {{"DescrptDPA2", "Descriptor:dpa2"},
         4,
         ANY_PASSING_DESCRIPTOR
         "repinit repinit_args repinit_variable repinit_three_body repinit_three_body_variable "
         "repformer repformers repformer_args repformers_variable use_three_body tebd_input_mode "
         "rcsl_list rcut_list nsel_list smooth add_tebd_to_repinit_out repinit_out_dim "
         "g1_shape_tranform tebd_transform",
         BETA_UNSET},
    [DPF_CLASS_REPINIT_SETTINGS] = {{NULL, "dict"}, 0, REPINIT_SETTINGS, ""},
    [DPF_CLASS_REPINIT] = {{"DescrptBlockSeAtten", "dict"},
                           0,
                           ANY_DPA1 " " REPINIT_SETTINGS,
                           DPA1_UNSET},
    [DPF_CLASS_REPFORMERS] = {{"DescrptBlockRepformers", "dict"},
                              0,
                              ANY_PASSING_BLOCK REPFORMER_SETTINGS "nsel g2_embd repformer_layers",
                              REPFORMER_UNSET "direct_dist"},
    [DPF_CLASS_REPFORMER_LAYER] =
        {{"RepformerLayer", "RepformerLayer"},
         2,
         ANY_PASSING_LAYER REPFORMER_SETTINGS
         "rcut rcut_smth sel update_chnnl_2 linear1 linear2 g1_self_mlp proj_g1g2 attn2g_map "
         "attn2_mh_apply attn2_lm g1_residual g2_residual h2_residual",
         REPFORMER_UNSET "proj_g1g1g2 attn2_ev_apply loc_attn"},
    [DPF_CLASS_ATTENTION_MAP] = {{"Atten2Map", "Atten2Map"},
                                 1,
                                 "input_dim hidden_dim head_num has_gate smooth attnw_shift mapqk",
                                 ""},
    [DPF_CLASS_ATTENTION_HEADS] = {{"Atten2MultiHeadApply", "Atten2MultiHeadApply"},
                                   1,
                                   "input_dim head_num mapv head_map",
                                   ""},
    [DPF_CLASS_IDENTITY] = {{"Identity", "Identity"}, 1, "", ""},
    [DPF_CLASS_DPA3] =
        {{"DescrptDPA3", "Descriptor:dpa3"},
         2,
         ANY_PASSING_DESCRIPTOR
         "repflow repflows repflow_args repflow_variable activation_function act use_loc_mapping "
         "add_chg_spin_ebd default_chg_spin chg_embedding spin_embedding mix_cs_mlp",
         ""},
    [DPF_CLASS_REPFLOWS] = {{"DescrptBlockRepflows", "dict"},
                            0,
                            ANY_PASSING_BLOCK REPFLOW_SETTINGS
                            "fix_stat_std skip_stat set_stddev_constant use_loc_mapping "
                            "edge_init_use_dist use_exp_switch edge_embd angle_embd repflow_layers",
                            ""},
    [DPF_CLASS_REPFLOW_LAYER] =
        {{"RepFlowLayer", "RepFlowLayer"},
         2,
         ANY_PASSING_LAYER REPFLOW_SETTINGS
         "dynamic_e_sel dynamic_a_sel edge_info_dim n_sym_dim angle_dim e_a_compress_dim "
         "n_a_compress_dim node_self_mlp node_sym_linear node_edge_linear edge_self_linear "
         "edge_angle_linear1 edge_angle_linear2 angle_self_linear a_compress_n_linear "
         "a_compress_e_linear n_residual e_residual a_residual",
         ""},
    [DPF_CLASS_ENVIRONMENT] = {{NULL, "dict"}, 0, "rcut rcut_smth protection", "use_exp_switch"},
    /* The first's attributes are its tensors, so dpa4_reading.c checks those. */
    [DPF_CLASS_DPA4] = {{NULL, "Descriptor:SeZM"}, 0, "", ""},
    [DPF_CLASS_DPA4_FITTING] = {{NULL, "Fitting:sezm_ener"},
                                4,
                                ANY_FITTING "case_film_embd",
                                FITTING_UNSET},
    [DPF_CLASS_GATED_NET] = {{NULL, "GLUFittingNet"},
                             1,
                             "in_dim out_dim descriptor_dim neuron activation_function resnet_dt "
                             "dim_case_embd case_film_embd hidden_layers output_layer",
                             "bias_out"},
    [DPF_CLASS_DPA4C] =
        {{"DescrptDPA4C", "Descriptor:dpa4c"},
         1,
         "rcut channels lmax basis_type n_radial radial_modes use_amp exclude_types emask "
         "add_chg_spin_ebd default_chg_spin charge_spin_embedding type_embedding radial_basis "
         "radial_embedding radial_mode_head pair_film readout mean stddev compress "
         "angular_channel_index angular_harmonic_index",
         "spin use_spin spin_channels"},
    [DPF_CLASS_DPA4C_TABLES] =
        {{NULL, "dict"},
         0,
         "data info pair_film pair_mixing spin_pair spin_type type_embedding readout_matrices "
         "coupling_meta coupling_entry coupling_value output_mean output_inv_std",
         ""},
    [DPF_CLASS_DPA4C_BASIS] = {{"RadialBasis", "RadialBasis"}, 1, "config adam_freqs", ""},
    [DPF_CLASS_DPA4C_BASIS_SETTINGS] = {{NULL, "dict"},
                                        0,
                                        "rcut basis_type n_radial exponent",
                                        "apply_envelope"},
    [DPF_CLASS_VECTOR_TABLE] = {{"SeZMTypeEmbedding", "SeZMTypeEmbedding"},
                                1,
                                "config adam_type_embedding",
                                ""},
    [DPF_CLASS_VECTOR_TABLE_SETTINGS] = {{NULL, "dict"}, 0, "embed_dim padding", ""},
    [DPF_CLASS_SWIGLU] = {{"SwiGLUMLP", "SwiGLUMLP"},
                          1,
                          "layers mlp_layers output_scale 0.matrix 1.matrix",
                          ""},
    [DPF_CLASS_BARE_LAYER] = {{"MLPLayer", "Layer"},
                              2,
                              "matrix w resnet activation_function",
                              "bias b idt use_timestep"},
    [DPF_CLASS_PAIR_FILM] = {{"OrderedPairFiLM", "OrderedPairFiLM"},
                             1,
                             "channels radial_modes network",
                             "spin_channels"},
    [DPF_CLASS_READOUT] =
        {{"InvariantReadout", "InvariantReadout"},
         1,
         "channels lmax channel_alignment probe_projections gram_index gram_scale "
         "bispectrum_coupling probe_index probe_scale",
         ""},
    [DPF_CLASS_CHARGE_STATE] =
        {{"ChargeStateEmbedding", "ChargeStateEmbedding"},
         1,
         "channels pair_hidden_width charge_embedding spin_embedding network",
         ""},
    [DPF_CLASS_COMPRESSION] = {{NULL, "dict"},
                               0,
                               "compress_data compress_info geo_compress type_embd_data",
                               ""},
    [DPF_CLASS_TYPE_EMBEDDING_HOLDER] =
        {{"TypeEmbedNet", NULL},
         0,
         "embedding type_nums embed_dim bavg stddev use_econf_tebd use_tebd_bias",
         ""},
    [DPF_CLASS_TYPE_EMBEDDING] =
        {{"TypeEmbedNetConsistent", "TypeEmbedNet"},
         2,
         "embedding_net embedding neuron resnet_dt activation_function padding use_econf_tebd "
         "use_tebd_bias econf_tebd",
         ""},
    [DPF_CLASS_ATTENTION] = {{"NeighborGatedAttention", "NeighborGatedAttention"},
                             1,
                             ANY_ATTENTION "attention_layers layer_num trainable_ln ln_eps smooth",
                             "do_mask"},
    [DPF_CLASS_ATTENTION_ROUND] = {{"NeighborGatedAttentionLayer", "dict"},
                                   0,
                                   ANY_ATTENTION
                                   "attention_layer attn_layer_norm trainable_ln ln_eps",
                                   "do_mask"},
    [DPF_CLASS_GATED_ATTENTION] = {{"GatedAttentionLayer", "dict"},
                                   0,
                                   ANY_ATTENTION
                                   "in_proj out_proj num_heads head_dim bias smooth scaling",
                                   "do_mask"},
    [DPF_CLASS_LAYER_NORM] = {{"LayerNorm", "LayerNorm"},
                              1,
                              "matrix bias w b eps uni_init num_in",
                              ""},
    [DPF_CLASS_FITTING] = {{"EnergyFittingNet", "Fitting:ener"}, 4, ANY_FITTING, FITTING_UNSET},
    /* These back ends ignore sel_type. */
    [DPF_CLASS_DIPOLE_FITTING] = {{"DipoleFittingNet", "Fitting:dipole"},
                                  4,
                                  ANY_FITTING
                                  "embedding_width sel_type r_differentiable c_differentiable",
                                  FITTING_UNSET},
    [DPF_CLASS_POLAR_FITTING] =
        {{"PolarFittingNet", "Fitting:polar"},
         5,
         ANY_FITTING "embedding_width sel_type fit_diag scale shift_diag constant_matrix",
         FITTING_UNSET},
    [DPF_CLASS_NETS] = {{"NetworkCollection", "NetworkCollection"},
                        1,
                        "networks _networks ndim network_type",
                        ""},
    [DPF_CLASS_EMBEDDING_NET] = {{"EN", "EmbeddingNetwork"}, 2, ANY_NET, ""},
    [DPF_CLASS_FITTING_NET] = {{"FN", "FittingNetwork"}, 1, ANY_NET "out_dim bias_out", ""},
    [DPF_CLASS_LAYER] = {{"MLPLayer", "Layer"},
                         2,
                         "matrix bias w b idt resnet activate activate_name activation_function "
                         "use_timestep num_in "
                         "num_out",
                         ""},
    [DPF_CLASS_ACTIVATION] = {{"ActivationFn", NULL}, 0, "activation silut", ""},
};

/* What users call some classes and attributes. */
static const char *const familiar_names[][2] = {
    {"DescrptSeTTebd Descriptor:se_e3_tebd", "the descriptor se_e3_tebd"},
    {"DescrptDPA2 Descriptor:dpa2", "DPA-2 within a hybrid"},
    {"DescrptDPA3 Descriptor:dpa3", "DPA-3 within a hybrid"},
    {"SeZMModel DescrptSeZM Model:SeZM Model:dpa4 Descriptor:SeZM Descriptor:dpa4",
     "DPA-4 within a hybrid or a linear_ener, or under `dp --pt` in a model whose type is not "
     "dpa4"},
    {"DescrptDPA4C Descriptor:dpa4c", "DPA4C within a hybrid"},
    {"use_spin spin_channels", "spin"},
    {"DescrptHybrid Descriptor:hybrid", "a hybrid within a hybrid"},
    {"SpinEnergyModel dict:spin_ener dict:native_spin Model:native_spin is_spin", "spin"},
    {"LinearEnergyAtomicModel Model:linear Model:linear_ener",
     "a linear_ener within a linear_ener"},
    {"Model:inner_potential", DPF_OTHER_BRIDGE},
    {"shared_dict", "shared_dict in a linear_ener that is not frozen"},
    {"DipoleFittingNet Fitting:dipole PolarFittingNet Fitting:polar", DPF_TENSOR_ELSEWHERE},
    {"DOSModel Fitting:dos", "a density-of-states fitting"},
    {"PropertyModel Fitting:property", "a property fitting"},
    {"old_impl filter_layers_old", "old_impl"},
    {"modifier", DPF_DATA_MODIFIER},
    {"dens_fitting_net dens_fitting", "a denoising head (dens)"},
    {"do_mask", "attn_mask"},
    {"adam_degree_gain_raw degree_gain_raw", "an lmax above 1"},
};

static const char *familiar_name(const char *name) {
  for (size_t n = 0; n < sizeof familiar_names / sizeof *familiar_names; n++)
    if (dpf_is_one_of(name, familiar_names[n][0])) return familiar_names[n][1];
  return name;
}

/* Without its package, if that is DeePMD-kit. */
static const char *class_name(const dpf_py *module) {
  const char *package = "__torch__.deepmd.";
  return strncmp(module->text, package, strlen(package)) == 0 ? strrchr(module->text, '.') + 1
                                                              : module->text;
}

bool dpf_is_of_class(const dpf_view *view, const dpf_py *module, dpf_class expected) {
  const char *names = classes[expected].names[view->format];
  return names && module->kind == DPF_PY_OBJECT && dpf_is_one_of(class_name(module), names);
}

static bool refuse_class(const dpf_view *view, const dpf_py *module, const char *names) {
  const char *found = class_name(module);
  const int length = (int)strcspn(names, " ");
  if (module->kind != DPF_PY_OBJECT)
    return DPF_CORRUPT(view->file, "it has no %.*s", length, names);
  if (familiar_name(found) != found) return DPF_UNSUPPORTED(view->file, familiar_name(found));
  return DPF_REFUSE(
      view->file, DPF_ERROR_UNSUPPORTED,
      "the model is not supported: it has the class %.160s in place of DeePMD-kit's %.*s", found,
      length, names);
}

bool dpf_check_class(const dpf_view *view, const dpf_py *module, dpf_class expected) {
  dpf_reading *file = view->file;
  const char *names = classes[expected].names[view->format], *name = class_name(module);
  if (!names) return true;
  if (!dpf_is_of_class(view, module, expected)) return refuse_class(view, module, names);
  if (module->count / 2 > DPF_MAX_ATTRIBUTES)
    return DPF_CORRUPT(file, "its %s has over %d attributes", name, DPF_MAX_ATTRIBUTES);
  const double version = dpf_field(view, module, "@version")->number;
  if (version > classes[expected].version)
    return DPF_REFUSE(
        file, DPF_ERROR_UNSUPPORTED,
        "the model is not supported: its %s has version %g, and the latest known is %d", name,
        version, classes[expected].version);
  for (size_t i = 0; i < module->count; i += 2) {
    const char *key = module->items[i]->text;
    if (dpf_is_one_of(key, any_module) || dpf_is_one_of(key, classes[expected].harmless)) continue;
    if (!dpf_is_one_of(key, classes[expected].unset))
      return DPF_REFUSE(file, DPF_ERROR_UNSUPPORTED,
                        "the model is not supported: its %s has the unknown attribute '%.120s'",
                        name, key);
    if (dpf_is_set(dpf_field(view, module, key))) return DPF_UNSUPPORTED(file, familiar_name(key));
  }
  return true;
}
