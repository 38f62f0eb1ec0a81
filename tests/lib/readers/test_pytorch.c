/* What the readers of PyTorch's files say about models, which head they take, and how they refuse
 * files. */
#include <zlib.h>

#include "model/model.h"
#include "support/files.h"

TEST describes_scripts(void) {
  const dpf_model_info info = dpf_model_describe(load_model(FIXTURES "models/pth.pth"));
  ASSERT(info.type_count == 2 && info.sel[0] == 26 && info.sel[1] == 52);
  ASSERT_STR_EQ("O", info.type_names[0]);
  ASSERT_STR_EQ("H", info.type_names[1]);
  ASSERT(info.rcut == 4.9 && info.rcut_smth == 0.6);
  ASSERT(info.fparam_count == 2 && info.aparam_count == 1 && !info.float32);
  ASSERT(dpf_model_describe(load_model(FIXTURES "models/pth-float32.pth")).float32);
  PASS();
}

TEST describes_hybrids_and_defaults(void) {
  const dpf_model_info hybrid = dpf_model_describe(load_model(FIXTURES "models/pt2-hybrid.pt2"));
  ASSERT_STR_EQ("se_e2_a + se_e2_r + se_e3", hybrid.kind);
  ASSERT(hybrid.rcut == 5.2 && hybrid.parts[2].rcut == 3.3 && !hybrid.default_fparam);
  const char *const names[] = {"pth-dpa1.pth", "pt2-dpa1.pt2"};
  for (int n = 0; n < COUNT_OF(names); n++) {
    const dpf_model_info info =
        dpf_model_describe(load_model(text(FIXTURES "models/%s", names[n])));
    ASSERT_STR_EQ("se_atten_v2", info.kind);
    ASSERT(info.default_fparam && info.default_fparam[0] == 0.25 && info.default_fparam[1] == 1.5);
  }
  PASS();
}

TEST refuses_scripts_by_name(void) {
  const char *const features[][2] = {{"atom-order", "order of the atoms"},
                                     {"modifier", "data modifier"},
                                     {"alpha", "alpha of DeePMD-kit 3.0, which is too old"},
                                     {"two-sided", "se_e2_r without type_one_side"}};
  for (int f = 0; f < COUNT_OF(features); f++)
    ASSERT(refuses(read_model_file(text("../refused/pth-%s.pth", features[f][0])),
                   DPF_ERROR_UNSUPPORTED, features[f][1]));
  PASS();
}

TEST refuses_dpa2_by_name(void) {
  ASSERT(refuses(read_model_file("../refused/dpa2-davg.pt"), DPF_ERROR_UNSUPPORTED,
                 "set_davg_zero off"));
  ASSERT(refuses(read_model_file("../refused/dpa2-expt-attention.pt"), DPF_ERROR_UNSUPPORTED,
                 "update_g2_has_attn on a neighbor graph"));
  PASS();
}

static uint32_t zip_field(const char *at, size_t width) {
  uint32_t value = 0;
  memcpy(&value, at, width);
  return value;
}

/* Renews the checksums of a zip archive's uncompressed entries, so that edits reach the reader.
 * Returns the entry that holds the modules. */
static file reseal(file zip) {
  file modules = {0};
  for (char *record = zip.bytes; record + 46 < zip.bytes + zip.size; record++) {
    if (memcmp(record, "PK\1\2", 4) != 0 || zip_field(record + 10, 2) != 0) continue;
    char *header = zip.bytes + zip_field(record + 42, 4);
    char *name_end = header + 30 + zip_field(header + 26, 2);
    const file entry = {name_end + zip_field(header + 28, 2), zip_field(record + 24, 4)};
    const uint32_t checksum = crc32(0, (const Bytef *)entry.bytes, entry.size);
    memcpy(record + 16, &checksum, sizeof checksum);
    memcpy(header + 14, &checksum, sizeof checksum);
    if (memcmp(name_end - 9, "/data.pkl", 9) == 0 || memcmp(name_end - 11, "/model.json", 11) == 0)
      modules = entry;
  }
  if (!modules.bytes) give_up("the fixture has no modules");
  return modules;
}

#define EDIT(old, fresh) old, fresh, sizeof(old) - 1

TEST refuses_edited_scripts(void) {
  const struct {
    const char *old, *fresh;
    size_t size;
    dpf_status status;
    const char *words;
  } edits[] = {
      {EDIT("\nEnergyModel\n", "\nDipoleModel\n"), DPF_ERROR_UNSUPPORTED, "DipoleModel in place"},
      {EDIT("\nEnergyModel\n", "\nFutureModel\n"), DPF_ERROR_UNSUPPORTED, "FutureModel"},
      {EDIT("__torch__.deepmd", "__torch__.plugin"), DPF_ERROR_UNSUPPORTED, "__torch__.plugin"},
      {EDIT("split_sel", "new_trick"), DPF_ERROR_UNSUPPORTED, "attribute 'new_trick'"},
      {EDIT("\0tanh", "\0mish"), DPF_ERROR_UNSUPPORTED, "function 'mish'"},
      {EDIT("G\0\0\0\0\0\0\0\0", "G\xbf\0\0\0\0\0\0\0"), DPF_ERROR_FILE, "env_protection"},
      {EDIT("DoubleStorage", "QUInt8Storage"), DPF_ERROR_UNSUPPORTED, "QUInt8Storage"},
      {EDIT("collections\nOrderedDict", "subprocess\ncheck_output"), DPF_ERROR_FILE,
       "subprocess.check_output"},
      {EDIT("\x80\2c", "\x80\2i"), DPF_ERROR_FILE, "opcode 0x69"},
      {EDIT("\x80\2c", "\x80\2b"), DPF_ERROR_FILE, "makes no sense at byte 3"},
      {EDIT("K\0(K", "K\1(K"), DPF_ERROR_FILE, "past its storage"},
      {EDIT("K\x1aK\x34", "K\x1aK\x35"), DPF_ERROR_FILE, "sum of sel"},
  };
  for (int e = 0; e < COUNT_OF(edits); e++) {
    const file edited = read_model_file("pth.pth");
    file pickle = reseal(edited);
    replace(&pickle, edits[e].old, edits[e].fresh, edits[e].size, 1000);
    ASSERT(refuses(edited, DPF_ERROR_FILE, "'data.pkl' is missing or damaged"));
    reseal(edited);
    ASSERT(refuses(edited, edits[e].status, edits[e].words));
  }
  PASS();
}

TEST refuses_the_betas_old_code(void) {
  const file edited = read_model_file("pth-beta.pth");
  file pickle = reseal(edited);
  const char *name = memmem(pickle.bytes, pickle.size, "old_impl", 8);
  ASSERT(name);
  *(char *)memchr(name, '\x89', 16) = '\x88'; /* from false to true */
  reseal(edited);
  ASSERT(refuses(edited, DPF_ERROR_UNSUPPORTED, "uses old_impl"));
  PASS();
}

TEST refuses_a_script_with_a_bad_weight(void) {
  const double weight = load_model(FIXTURES "models/pth.pth")->fittings[1].layers[1].weights[3];
  file edited = read_model_file("pth.pth");
  replace(&edited, &weight, &(double){NAN}, sizeof weight, 1);
  ASSERT(refuses(edited, DPF_ERROR_FILE, "damaged"));
  reseal(edited);
  ASSERT(refuses(edited, DPF_ERROR_FILE, "not finite"));
  PASS();
}

static void put(file *zip, const void *bytes, size_t size) {
  memcpy(zip->bytes + zip->size, bytes, size);
  zip->size += size;
}

/* A .pt2 of these two entries, uncompressed. */
static file pack(const char *metadata, const char *model) {
  const char *const names[] = {"m/extra/metadata.json", "m/extra/model.json"};
  const char *const contents[] = {metadata, model};
  file zip = {zeros(strlen(metadata) + strlen(model) + 512, 1), 0}, directory = {zeros(256, 1), 0};
  for (int e = 0; e < COUNT_OF(names); e++) {
    const uint32_t size = strlen(contents[e]), length = strlen(names[e]);
    const uint32_t fields[] = {0, crc32(0, (const Bytef *)contents[e], size), size, size, length};
    put(&directory, "PK\1\2\0\0\0\0\0\0\0\0", 12);
    put(&directory, fields, sizeof fields);
    directory.size += 10;
    put(&directory, &(uint32_t){zip.size}, sizeof(uint32_t));
    put(&directory, names[e], length);
    put(&zip, "PK\3\4\0\0\0\0\0\0", 10);
    put(&zip, fields, sizeof fields);
    put(&zip, names[e], length);
    put(&zip, contents[e], size);
  }
  const uint32_t place[] = {directory.size, zip.size};
  put(&zip, directory.bytes, directory.size);
  put(&zip, "PK\5\6\0\0\0\0\2\0\2\0", 12);
  put(&zip, place, sizeof place);
  zip.size += 2;
  return zip;
}

/* A fixture's model.json, with the first `old` replaced. */
static const char *edited_json(const char *name, const char *old, const char *fresh) {
  const file json = reseal(read_model_file(name));
  json.bytes[json.size] = '\0';
  const char *place = strstr(json.bytes, old);
  if (!place) give_up("%s does not hold %s", name, old);
  file result = {zeros(json.size + strlen(fresh) + 1, 1), 0};
  put(&result, json.bytes, place - json.bytes);
  put(&result, fresh, strlen(fresh));
  put(&result, place + strlen(old), strlen(place + strlen(old)));
  return result.bytes;
}

#define ON_GRAPH "{\"lower_input_kind\": \"graph\"}"

typedef struct {
  const char *name, *old, *fresh;
  dpf_status status;
  const char *words;
} export_edit;

TEST refuses_edited_exports(void) {
  const export_edit edits[] = {
      {"dpa1", "se_atten_v2", "dpa4", DPF_ERROR_UNSUPPORTED, "DPA-4"},
      {"dpa1", "se_atten_v2", "novel", DPF_ERROR_UNSUPPORTED, "Descriptor:novel"},
      {"dpa1", "\"ener\"", "\"property\"", DPF_ERROR_UNSUPPORTED, "a property fitting"},
      {"dpa1", "spin\":null", "spin\":[1]", DPF_ERROR_UNSUPPORTED, "uses spin"},
      {"dpa1", "@version\":4", "@version\":5", DPF_ERROR_UNSUPPORTED, "has version 5"},
      {"dpa1", "\"rcond\"", "\"new_trick\"", DPF_ERROR_UNSUPPORTED, "'new_trick'"},
      {"dpa1", "\"model_def_script\"", "\"new_part\"", DPF_ERROR_UNSUPPORTED, "'new_part'"},
      {"dpa1", "\"trainable_ln\":true", "\"lmax\":2", DPF_ERROR_UNSUPPORTED, "lmax"},
      {"dpa1", "switch\":false", "switch\":true", DPF_ERROR_UNSUPPORTED, "use_exp_switch"},
      {"dpa1", "as_mask\":false", "as_mask\":true", DPF_ERROR_UNSUPPORTED, "use_aparam_as_mask"},
      {"dpa1", "atom_ener\":[]", "atom_ener\":[0.0]", DPF_ERROR_UNSUPPORTED, "atom_ener together"},
      {"dpa1", "dtype\":\"float64", "dtype\":\"float16", DPF_ERROR_UNSUPPORTED, "float16"},
      {"dpa1", "\"Pd\"", "\"Xx\"", DPF_ERROR_FILE, "'Xx' is none"},
      {"dpa1", "[0.25,1.5]", "[0.25]", DPF_ERROR_FILE, "'default_fparam' should hold 2"},
      {"dpa1", "0.0,0.0,0.0],", "0.0,0.0,\"0\"],", DPF_ERROR_FILE, "not a regular array"},
      {"dpa1", "0.0]],[[", "0.0,0.0]],[[", DPF_ERROR_FILE, "not a regular array"},
      {"dpa1", "\"rcut\":5.0", "\"rcut\":NaN", DPF_ERROR_FILE, "not JSON"},
      {"dpa1", "\"rcut\":5.0", "\"rcut\":null", DPF_ERROR_FILE, "'rcut' is not a finite"},
      {"attention", "[[1,2]]", "[[1,3]]", DPF_ERROR_FILE, "excludes a type"},
      {"attention", "num_heads\":1", "num_heads\":7", DPF_ERROR_UNSUPPORTED, "several heads"},
      {"attention", "layer_num\":2", "layer_num\":3", DPF_ERROR_FILE, "layer is missing"},
      {"zbl", "\"zbl\"", "\"linear\"", DPF_ERROR_UNSUPPORTED, "attribute 'sw_rmin'"},
      {"zbl", "\"sel\":52", "\"sel\":9", DPF_ERROR_UNSUPPORTED, "sel of its own"},
  };
  for (int e = 0; e < COUNT_OF(edits); e++) {
    const char *json = edited_json(text("pt2-%s.pt2", edits[e].name), edits[e].old, edits[e].fresh);
    ASSERT(refuses(pack("{}", json), edits[e].status, edits[e].words));
  }
  PASS();
}

TEST refuses_edited_dpa4c(void) {
  const struct {
    const char *old, *fresh;
    dpf_status status;
    const char *words;
  } edits[] = {
      {"use_spin\":null", "use_spin\":[true,false]", DPF_ERROR_UNSUPPORTED, "uses spin"},
      {"dpa4c\",\"@version\":1", "dpa4c\",\"@version\":2", DPF_ERROR_UNSUPPORTED, "has version 2"},
      {"\"use_spin", "\"second_block", DPF_ERROR_UNSUPPORTED, "'second_block'"},
      {"\"pair_hidden_width", "\"new_trick", DPF_ERROR_UNSUPPORTED, "'new_trick'"},
      {"bessel", "chebyshev", DPF_ERROR_UNSUPPORTED, "basis_type 'chebyshev'"},
      {"envelope\":false", "envelope\":true", DPF_ERROR_UNSUPPORTED, "apply_envelope"},
      {"output_scale\":0.1", "output_scale\":0.2", DPF_ERROR_UNSUPPORTED, "'output_scale'"},
      {"channels\":8", "channels\":12", DPF_ERROR_UNSUPPORTED, "channels other than"},
      {"lmax\":2", "lmax\":5", DPF_ERROR_UNSUPPORTED, "lmax"},
      {"lmax\":2", "lmax\":3", DPF_ERROR_FILE, "'mean' should hold"},
      {"modes\":2", "modes\":1", DPF_ERROR_FILE, "'radial_mode_head' does not fit"},
      {"spin_ebd\":true", "spin_ebd\":false", DPF_ERROR_FILE, "add_chg_spin_ebd"},
  };
  for (int e = 0; e < COUNT_OF(edits); e++) {
    const char *json = edited_json("dpa4c-charge.pt2", edits[e].old, edits[e].fresh);
    ASSERT(refuses(pack(ON_GRAPH, json), edits[e].status, edits[e].words));
  }
  PASS();
}

TEST refuses_edited_dpa4_exports(void) {
  const export_edit edits[] = {
      {"expt", "use_spin\":null", "use_spin\":[true]", DPF_ERROR_UNSUPPORTED, "'use_spin'"},
      {"expt", "@version\":1.2", "@version\":1.3", DPF_ERROR_UNSUPPORTED, "has version 1.3"},
      {"expt", "@version\":4", "@version\":5", DPF_ERROR_UNSUPPORTED, "has version 5"},
      {"expt", "\"random_gamma", "\"new_trick", DPF_ERROR_UNSUPPORTED, "setting 'new_trick'"},
      {"expt", "\"env_mat", "\"new_trick\":1,\"env_mat", DPF_ERROR_UNSUPPORTED, "'new_trick'"},
      {"expt", "0.m0_idx", "0.new_trick", DPF_ERROR_UNSUPPORTED, "so2_linears.0.new_trick'"},
      {"expt", "\"layer_name", "\"new_trick", DPF_ERROR_UNSUPPORTED, "'new_trick'"},
      {"expt", "\"in_dim", "\"new_trick", DPF_ERROR_UNSUPPORTED, "'new_trick'"},
      {"expt", "layer_name\":null", "vacuum_ref\":true", DPF_ERROR_UNSUPPORTED, "vacuum_ref"},
      {"expt", "bias_out\":false", "bias_out\":true", DPF_ERROR_UNSUPPORTED, "bias_out"},
      {"expt", "atom_ener\":[]", "atom_ener\":[0.0]", DPF_ERROR_UNSUPPORTED, "'atom_ener'"},
      {"expt", "n_focus\":2", "n_focus\":[2]", DPF_ERROR_UNSUPPORTED, "'n_focus'"},
      {"expt", "[7,5]", "[7,5,3]", DPF_ERROR_UNSUPPORTED, "'env_exp'"},
      {"expt", "r_inner\":null", "r_inner\":0.5", DPF_ERROR_UNSUPPORTED, "inner_clamp"},
      {"expt", "numb_aparam\":1", "numb_aparam\":2", DPF_ERROR_FILE, "'matrix' should hold"},
      {"expt-zbl", "l_schedule\":[1,1]", "l_schedule\":[1,0]", DPF_ERROR_UNSUPPORTED,
       "'l_schedule'"},
      {"expt-zbl", "\"sum", "\"mean", DPF_ERROR_UNSUPPORTED, "linear_ener"},
      {"expt-zbl", "\"ZBL", "\"Born", DPF_ERROR_UNSUPPORTED, "other than ZBL"},
      {"expt-zbl", "pair_exclude_types\":[]", "pair_exclude_types\":[[0,1]]", DPF_ERROR_UNSUPPORTED,
       "for one term"},
      {"expt-zbl", "r_inner\":0.5", "r_inner\":0.9", DPF_ERROR_UNSUPPORTED, "bridging_r_inner"},
      {"converted", "dens_fitting\":null", "dens_fitting\":{\"a\":1}", DPF_ERROR_UNSUPPORTED,
       "a denoising head"},
  };
  for (int e = 0; e < COUNT_OF(edits); e++) {
    const char *json =
        edited_json(text("dpa4-%s.pt2", edits[e].name), edits[e].old, edits[e].fresh);
    ASSERT(refuses(pack(ON_GRAPH, json), edits[e].status, edits[e].words));
  }
  PASS();
}

static void release(void *model) { dpf_model_free(model); }

static dpf_model *parsed(file given) {
  dpf_model *model;
  dpf_error error;
  if (dpf_model_parse(given.bytes, given.size, "given", &model, &error) != DPF_OK)
    give_up("%s", error.message);
  return own(model, release);
}

TEST dpa4_keeps_to_sel_only_on_a_list(void) {
  const char *json = edited_json("dpa4-expt.pt2", "", "");
  ASSERT_EQ(1 << 20, dpf_model_describe(parsed(pack(ON_GRAPH, json))).sel[0]);
  const dpf_model_info on_list = dpf_model_describe(parsed(pack("{}", json)));
  ASSERT(on_list.sel[0] == 4 && on_list.default_fparam && on_list.default_fparam[1] == 1.5);
  PASS();
}

TEST fixed_basis_is_the_same_basis(void) {
  const test_case loaded = load_case("dpa4c-charge");
  const char *json = edited_json("dpa4c-charge.pt2", "bessel", "bessel/fix");
  const outcome got = reference_outcome(parsed(pack(ON_GRAPH, json)), &loaded.atoms);
  const outcome folded = fold_ghosts(&loaded.atoms, &got);
  ASSERT(agree_within(&loaded.deepmd, &folded, tolerance_against_deepmd(loaded.model), false));
  PASS();
}

TEST refuses_edited_message_passing(void) {
  const export_edit edits[] = {
      {"3", "res_residual", "res_avg", DPF_ERROR_UNSUPPORTED, "update_style 'res_avg'"},
      {"3", "edge_message\":1", "edge_message\":2", DPF_ERROR_UNSUPPORTED, "n_multi_edge_message"},
      {"3", "\"optim_update", "\"new_trick", DPF_ERROR_UNSUPPORTED, "'new_trick'"},
      {"3", "axis_neuron\":2", "axis_neuron\":4", DPF_ERROR_UNSUPPORTED, "axis_neuron wider"},
      {"3", "a_rcut\":3.0", "a_rcut\":5.0", DPF_ERROR_UNSUPPORTED, "angles is larger than"},
      {"3", "a_sel\":20", "a_sel\":45", DPF_ERROR_UNSUPPORTED, "angles is larger than"},
      {"3", "e_rcut_smth\":3.9", "e_rcut_smth\":0", DPF_ERROR_UNSUPPORTED, "use_exp_switch"},
      {"3", "e_sel\":44", "e_sel\":45", DPF_ERROR_FILE, "do not fit its types and sel"},
      {"3", "nlayers\":2", "nlayers\":3", DPF_ERROR_FILE, "'nlayers'"},
      {"3", "nlayers\":2", "nlayers\":0", DPF_ERROR_UNSUPPORTED, "nlayers"},
      {"3", "axis_neuron\":2", "axis_neuron\":1", DPF_ERROR_FILE, "'node_sym_linear' does not fit"},
      {"3", "a_dim\":4", "a_dim\":5", DPF_ERROR_FILE, "'edge_angle_linear1' does not fit"},
      {"3", "update_angle\":true", "update_angle\":false", DPF_ERROR_FILE, "'e_residual'"},
      {"3", "output_tebd\":true", "output_tebd\":false", DPF_ERROR_FILE,
       "fitting net does not fit"},
      {"3", "mixed_types\":true", "mixed_types\":false", DPF_ERROR_UNSUPPORTED, "for each type"},
      {"2", "g1_has_attn\":false", "g1_has_attn\":true", DPF_ERROR_UNSUPPORTED,
       "update_g1_has_attn"},
      {"2", "has_g1g1\":false", "has_g1g1\":true", DPF_ERROR_UNSUPPORTED, "update_g2_has_g1g1"},
      {"2", "update_h2\":false", "update_h2\":true", DPF_ERROR_UNSUPPORTED, "update_h2"},
      {"2", "direct_dist\":false", "direct_dist\":true", DPF_ERROR_UNSUPPORTED, "direct_dist"},
      {"2", "out_conv\":true", "out_conv\":false", DPF_ERROR_UNSUPPORTED, "without g1_out_conv"},
      {"2", "smooth\":true", "smooth\":false", DPF_ERROR_UNSUPPORTED, "not smooth"},
      {"2", "g2_dim\":3", "g2_dim\":65", DPF_ERROR_UNSUPPORTED, "g2_dim above 64"},
      {"2", "attnw_shift\":20.0", "attnw_shift\":9", DPF_ERROR_UNSUPPORTED, "attnw_shift"},
      {"2", "body_rcut\":3.3", "body_rcut\":5", DPF_ERROR_UNSUPPORTED, "three_body is larger"},
      {"2", "\"embeddings\":", "\"compress\":{\"geo_compress\":true},\"embeddings\":",
       DPF_ERROR_UNSUPPORTED, "compressed DPA-2"},
      {"2", "attn2_nhead\":3", "attn2_nhead\":2", DPF_ERROR_FILE, "'mapqk' does not fit"},
      {"2", "one_side\":false", "one_side\":true", DPF_ERROR_FILE, "embedding net has 6 inputs"},
      {"2", "three_body\":true", "three_body\":false", DPF_ERROR_FILE, "use_three_body is off"},
  };
  for (int e = 0; e < COUNT_OF(edits); e++) {
    const char *name = *edits[e].name == '2' ? "dpa2-strip.pt2" : "dpa3-charge.pt2";
    ASSERT(refuses(pack("{}", edited_json(name, edits[e].old, edits[e].fresh)), edits[e].status,
                   edits[e].words));
  }
  PASS();
}

TEST goes_by_the_metadata(void) {
  const char *dpa1 = edited_json("pt2-dpa1.pt2", "", "");
  dpf_error error;
  ASSERT(succeeded(parse(pack(ON_GRAPH, dpa1), &error), &error));
  ASSERT(refuses(pack("{\"lower_input_kind\": \"edge_vec\"}", dpa1), DPF_ERROR_UNSUPPORTED,
                 "'edge_vec'"));
  ASSERT(refuses(pack("{\"is_spin\": true}", dpa1), DPF_ERROR_UNSUPPORTED, "uses spin"));
  ASSERT(refuses(pack("{\"new_trick\": 0}", dpa1), DPF_ERROR_UNSUPPORTED, "'new_trick'"));
  ASSERT(refuses(pack(ON_GRAPH, edited_json("pt2-hybrid.pt2", "", "")), DPF_ERROR_UNSUPPORTED,
                 "neighbor graph"));
  ASSERT(refuses(pack(ON_GRAPH, edited_json("dpa2-strip.pt2", "", "")), DPF_ERROR_UNSUPPORTED,
                 "neighbor graph"));
  file code_only = pack("{}", "{}");
  replace(&code_only, "model.json", "other.json", 10, 2);
  ASSERT(refuses(code_only, DPF_ERROR_UNSUPPORTED, "give the .pt checkpoint"));
  PASS();
}

/* Three bytes make an empty list, which takes far more in memory. */
TEST bounds_what_json_may_take(void) {
  enum { SIZE = 3 << 20, DEPTH = 100 };
  char *lists = zeros(SIZE + 1, 1), *nest = zeros(2 * DEPTH + 1, 1);
  for (int at = 0; at < SIZE; at++) lists[at] = "[],"[at % 3];
  ASSERT(refuses(pack("{}", lists), DPF_ERROR_FILE, "far more than its size"));
  for (int at = 0; at < 2 * DEPTH; at++) nest[at] = "[]"[at / DEPTH];
  ASSERT(refuses(pack("{}", nest), DPF_ERROR_FILE, "nests too deeply"));
  PASS();
}

static const char *repeated(const char *start, const char *part, int count, const char *end) {
  file result = {zeros(strlen(start) + count * strlen(part) + strlen(end) + 1, 1), 0};
  put(&result, start, strlen(start));
  for (int k = 0; k < count; k++) put(&result, part, strlen(part));
  put(&result, end, strlen(end));
  return result.bytes;
}

TEST refuses_nets_past_the_limits(void) {
  const char *weights =
      "\"w\":{\"@class\":\"np.ndarray\",\"@is_variable\":true,\"dtype\":\"float64\",\"value\":[[";
  const char *wide = repeated(weights, "0,", 16384, "");
  const char *deep = repeated("\"layers\":[", "{},", 32, "");
  ASSERT(refuses(pack(ON_GRAPH, edited_json("pt2-dpa1.pt2", weights, wide)), DPF_ERROR_UNSUPPORTED,
                 "wider than 16384"));
  ASSERT(refuses(pack(ON_GRAPH, edited_json("pt2-dpa1.pt2", "\"layers\":[", deep)),
                 DPF_ERROR_UNSUPPORTED, "over 32 layers"));
  PASS();
}

TEST refuses_an_entry_that_unpacks_too_far(void) {
  file zip = read_model_file("pth.pth");
  const uint32_t size = reseal(zip).size;
  replace(&zip, (uint32_t[]){size, size}, (uint32_t[]){size, 1 << 29}, 2 * sizeof size, 2);
  ASSERT(refuses(zip, DPF_ERROR_FILE, "far more than its size"));
  PASS();
}

/* ---- Checkpoints ---- */

static dpf_status load_head(const char *name, const char *head, dpf_model **model,
                            dpf_error *error) {
  const dpf_load_options options = {.path = text(FIXTURES "models/%s", name), .head = head};
  const dpf_status status = dpf_model_load_with(&options, model, error);
  if (*model) own(*model, (void (*)(void *))dpf_model_free);
  return status;
}

TEST chooses_a_head(const char *name, const char *case_prefix) {
  const char *const heads[][2] = {{"Solid", "Solid"},   {"FCC", "Solid"},     {NULL, "Solid"},
                                  {"Liquid", "Liquid"}, {"liquid", "Liquid"}, {"Melt", "Liquid"}};
  for (int h = 0; h < COUNT_OF(heads); h++) {
    test_case expected = load_case(text("../heads/%s%s", case_prefix, heads[h][1]));
    dpf_error error;
    ASSERT(succeeded(load_head(name, heads[h][0], &expected.model, &error), &error));
    const outcome got = evaluate(tested_engine(expected.model), &expected.atoms, NULL);
    const outcome folded = fold_ghosts(&expected.atoms, &got);
    ASSERT(
        agree_within(&expected.deepmd, &folded, tolerance_against_deepmd(expected.model), false));
  }
  PASS();
}

static file edited_pickle(const char *name, const char *old, const char *fresh, size_t size) {
  const file edited = read_model_file(name);
  file pickle = reseal(edited);
  replace(&pickle, old, fresh, size, 1000);
  reseal(edited);
  return edited;
}

TEST lists_the_heads(void) {
  dpf_model *model;
  dpf_error error;
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "no head 'Gas'; its heads are Solid Liquid",
                     load_head("pt-heads.pt", "Gas", &model, &error), &error));
  const file no_default = edited_pickle("pt-heads.pt", EDIT("Default", "Crystal"));
  ASSERT(refuses(no_default, DPF_ERROR_ARGUMENT, "choose one of its heads: Solid Liquid"));
  char *long_name = memset(zeros(425, 1), 'x', 424);
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "heads: Solid and 1 more, which `dp show` lists",
                     dpf_model_parse(no_default.bytes, no_default.size, long_name, &model, &error),
                     &error));
  ASSERT(succeeded(load_head("krypton.pt", "Gas", &model, &error), &error));
  ASSERT(succeeded(load_head("pth.pth", "Gas", &model, &error), &error));
  PASS();
}

TEST refuses_edited_checkpoints(void) {
  const struct {
    const char *name, *old, *fresh;
    size_t size;
    dpf_status status;
    const char *words;
  } edits[] = {
      {"dpa1", EDIT("data_stat_nbatch", "some_novel_trick"), DPF_ERROR_UNSUPPORTED,
       "'some_novel_trick'"},
      {"dpa1", EDIT("trainable_ln", "novel_option"), DPF_ERROR_UNSUPPORTED, "'novel_option'"},
      {"dpa1", EDIT("rcond", "novel"), DPF_ERROR_UNSUPPORTED, "'novel'"},
      {"dpa1", EDIT("out_std", "new_one"), DPF_ERROR_UNSUPPORTED, "'new_one'"},
      {"dpa1", EDIT("type_map", "modifier"), DPF_ERROR_UNSUPPORTED, "a data modifier"},
      {"dpa1", EDIT("\0None", "\0ZBL2"), DPF_ERROR_UNSUPPORTED, "bridging_method"},
      {"dpa1", EDIT("\0ener", "\0tilt"), DPF_ERROR_UNSUPPORTED, "Fitting:tilt"},
      {"dpa1", EDIT("\0standard", "\0whatever"), DPF_ERROR_UNSUPPORTED, "Model:whatever"},
      {"dpa1", EDIT("se_atten_v2", "se_atten_v9"), DPF_ERROR_UNSUPPORTED, "Descriptor:se_atten_v9"},
      {"hybrid", EDIT("se_e2_r", "se_e9_r"), DPF_ERROR_UNSUPPORTED, "Descriptor:se_e9_r"},
      {"dpa1", EDIT("model_params", "other_params"), DPF_ERROR_FILE, "not a checkpoint of DeePMD"},
      {"dpa1", EDIT("layers.1.", "layers.0."), DPF_ERROR_FILE, "is not one tensor"},
      {"dpa1", EDIT("layers.2.", "layers.7."), DPF_ERROR_FILE, "lacks the weights"},
      {"dpa1", EDIT("1.idt", "0.idt"), DPF_ERROR_FILE, "do not match its settings"},
      {"dpa1", EDIT(".case_embd", ".dim_out._"), DPF_ERROR_FILE, "'case_embd' should hold 2"},
  };
  for (int e = 0; e < COUNT_OF(edits); e++)
    ASSERT(refuses(
        edited_pickle(text("pt-%s.pt", edits[e].name), edits[e].old, edits[e].fresh, edits[e].size),
        edits[e].status, edits[e].words));
  PASS();
}

TEST refuses_edited_dpa4(void) {
  const struct {
    const char *old, *fresh;
    size_t size;
    dpf_status status;
    const char *words;
  } edits[] = {
      {EDIT("random_gamma", "novel_option"), DPF_ERROR_UNSUPPORTED,
       "unknown setting 'novel_option'"},
      {EDIT("rcond", "novel"), DPF_ERROR_UNSUPPORTED, "unknown setting 'novel'"},
      {EDIT("m0_idx", "m0_new"), DPF_ERROR_UNSUPPORTED,
       "unknown tensor 'blocks.0.so2_conv.so2_linears.0.m0_new'"},
      {EDIT("version_tensor", "_ersion_tensor"), DPF_ERROR_UNSUPPORTED, "has version 1,"},
      {EDIT("random_gamma", "atten_v_proj"), DPF_ERROR_UNSUPPORTED, "'atten_v_proj'"},
      {EDIT("\0bessel", "\0fourie"), DPF_ERROR_UNSUPPORTED, "basis_type 'fourie'"},
      {EDIT("\0silu", "\0gelu"), DPF_ERROR_UNSUPPORTED, "'activation_function'"},
      {EDIT("\0dpa4_ener", "\0dpa4_dens"), DPF_ERROR_UNSUPPORTED, "'type'"},
      {EDIT("\0None", "\0Born"), DPF_ERROR_UNSUPPORTED, "bridging_method"},
      {EDIT("n_radial", "_n_basis"), DPF_ERROR_FILE, "adam_freqs' should hold 16"},
  };
  for (int e = 0; e < COUNT_OF(edits); e++)
    ASSERT(refuses(edited_pickle("dpa4.pt", edits[e].old, edits[e].fresh, edits[e].size),
                   edits[e].status, edits[e].words));
  const file averaged = edited_pickle("dpa4-zbl-sum.pt", EDIT("\0sum", "\0max"));
  ASSERT(refuses(averaged, DPF_ERROR_UNSUPPORTED, "linear_ener"));
  const file windowed = edited_pickle("dpa4-expt-zbl-sum.pt", EDIT("\0r_outer", "\0f_outer"));
  ASSERT(refuses(windowed, DPF_ERROR_UNSUPPORTED, "'f_outer'"));
  PASS();
}

/* Neither its part of the pickle nor its tensors' entries are looked at. */
TEST skips_the_optimizer(void) {
  const file edited = read_model_file("krypton.pt"), pickle = reseal(edited);
  char *key = memmem(pickle.bytes, pickle.size, "optimizer", 9);
  ASSERT(key);
  memset(key + 9, '!', pickle.bytes + pickle.size - key - 9);
  reseal(edited);
  char *entry = memmem(edited.bytes, edited.size, "/data/30", 8);
  ASSERT(entry);
  memset(entry + 8, '!', 128);
  dpf_error error;
  ASSERT(succeeded(parse(edited, &error), &error));
  PASS();
}

static void mend(file zip) { reseal(zip); }

TEST survives_damage(const char *name) {
  const file whole = read_model_file(name), again = read_model_file(name);
  ASSERT(refuses_each_start_of(whole));
  ASSERT(survives_changes(whole, whole, NULL));
  ASSERT(survives_changes(again, reseal(again), mend));
  PASS();
}

SUITE(tests) {
  RUN_TEST(describes_scripts);
  RUN_TEST(describes_hybrids_and_defaults);
  RUN_TEST(refuses_scripts_by_name);
  RUN_TEST(refuses_dpa2_by_name);
  RUN_TEST(refuses_edited_scripts);
  RUN_TEST(refuses_the_betas_old_code);
  RUN_TEST(refuses_a_script_with_a_bad_weight);
  RUN_TEST(refuses_edited_exports);
  RUN_TEST(refuses_edited_dpa4c);
  RUN_TEST(refuses_edited_dpa4_exports);
  RUN_TEST(dpa4_keeps_to_sel_only_on_a_list);
  RUN_TEST(fixed_basis_is_the_same_basis);
  RUN_TEST(refuses_edited_message_passing);
  RUN_TEST(goes_by_the_metadata);
  RUN_TEST(bounds_what_json_may_take);
  RUN_TEST(refuses_nets_past_the_limits);
  RUN_TEST(refuses_an_entry_that_unpacks_too_far);
  run_cases_in(FIXTURES "checkpoints");
  RUN_TESTp(chooses_a_head, "pt-heads.pt", "");
  RUN_TESTp(chooses_a_head, "dpa3-heads.pt", "dpa3-");
  RUN_TEST(lists_the_heads);
  RUN_TEST(refuses_edited_checkpoints);
  RUN_TEST(refuses_edited_dpa4);
  RUN_TEST(skips_the_optimizer);
  RUN_NAMED(survives_damage, "dpa4-zbl.pt");
  RUN_NAMED(survives_damage, "pt-zbl.pt");
  RUN_NAMED(survives_damage, "pt-expt-hybrid.pt");
  RUN_NAMED(survives_damage, "dpa3-charge-in-fparam.pt");
  RUN_NAMED(survives_damage, "dpa2-overflow.pth");
  RUN_NAMED(survives_damage, "pth.pth");
  RUN_NAMED(survives_damage, "pth-compressed.pth");
  RUN_NAMED(survives_damage, "pth-zbl.pth");
  RUN_NAMED(survives_damage, "pt2-attention.pt2");
}
