/* What the reader says about models, and how it refuses files. */
#include "model.h"
#include "support/files.h"

TEST describes_models(void) {
  const dpf_model_info info = dpf_model_describe(load_model(FIXTURES "models/fparam-aparam.pb"));
  ASSERT_STR_EQ("se_e2_a", info.kind);
  ASSERT(info.type_count == 2 && info.sel[0] == 26 && info.sel[1] == 52);
  ASSERT_STR_EQ("O", info.type_names[0]);
  ASSERT_STR_EQ("H", info.type_names[1]);
  ASSERT(info.rcut == 5 && info.rcut_smth == 0.7F);
  ASSERT(info.fparam_count == 2 && info.aparam_count == 3 && !info.float32);
  ASSERT(dpf_model_describe(load_model(FIXTURES "models/float32.pb")).float32);
  PASS();
}

TEST reads_a_model_with_no_type_map(void) {
  file edited = read_model_file("water-0.pb");
  replace(&edited, "model_attr/tmap", "model_attr/none", 15, 1);
  dpf_model *model;
  dpf_error error;
  ASSERT(succeeded(dpf_model_parse(edited.bytes, edited.size, "given", &model, &error), &error));
  const dpf_model_info info = dpf_model_describe(model);
  dpf_model_free(model);
  ASSERT(info.type_count == 2 && !info.type_names);
  PASS();
}

TEST refuses_features_by_name(void) {
  const char *const features[][2] = {{"atom-ener-fparam", "atom_ener together with fparam"},
                                     {"dipole", "'dipole' model"},
                                     {"dplr", "DPLR"},
                                     {"linear-combination", "linear_ener"},
                                     {"loc-frame", "loc_frame"},
                                     {"mixed-precision", "mixed_precision"},
                                     {"spin", "uses spin"},
                                     {"srtab-se-atten", "use_srtab on the neighbours of se_atten"},
                                     {"tot-ener-zero", "tot_ener_zero"}};
  for (int f = 0; f < COUNT_OF(features); f++) {
    dpf_model *model;
    dpf_error error;
    const dpf_status status =
        dpf_model_load(text(FIXTURES "refused/%s.pb", features[f][0]), &model, &error);
    ASSERT(failed_with(DPF_ERROR_UNSUPPORTED, features[f][1], status, &error));
  }
  PASS();
}

/* The weights keep their names, so only the data flow shows these edits. In the file, a node is
 * its name, "\x12", its op, and "\x1a" before each input; each string follows its length. */
TEST refuses_edited_graphs(void) {
  const struct {
    const char *old, *fresh, *words;
  } edits[] = {
      {"\x12\4Tanh", "\x12\4Sinh", "(Sinh)"},
      {"\x12\7RealDiv", "\x12\7Maximum", "(Maximum)"},
      {"\x12\10GatherV2", "\x12\10GatherNd", "is not supported"},
      {"o_rmat\x12\10Identity", "o_rmat\x12\10Softsign", "(Softsign)"},
      {"o_descriptor\x12\10Identity", "o_descriptor\x12\10Softsign", "(Softsign)"},
      {"o_atom_energy\x12\7Reshape", "o_atom_energy\x12\7Maximum", "is not supported"},
      {"o_energy\x12\3Sum", "o_energy\x12\3Max", "(Max)"},
      {"o_force\x12\7Reshape", "o_force\x12\7Maximum", "(Maximum)"},
      {"\x12\14ProdForceSeA", "\x12\14ProdForceSeR", "(ProdForceSeR)"},
      {"\x12\15ProdVirialSeA", "\x12\15ProdVirialSeR", "(ProdVirialSeR)"},
      {"\x1a\x13"
       "filter_type_0/Slice\x1a",
       "\x1a\x13"
       "filter_type_1/Slice\x1a",
       "is not supported"},
      {"model_version\x12\5Const", "model_version\x12\5Print", "(Print)"},
  };
  for (int e = 0; e < COUNT_OF(edits); e++) {
    file edited = read_model_file("water-0.pb");
    replace(&edited, edits[e].old, edits[e].fresh, strlen(edits[e].old), 100);
    ASSERT(refuses(edited, DPF_ERROR_UNSUPPORTED, edits[e].words));
  }
  PASS();
}

TEST refuses_edited_numbers(void) {
  const dpf_descriptor *descriptor = load_model(FIXTURES "models/water-0.pb")->parts;
  const double weight = descriptor->embeddings[1].net.layers[1].weights[3];
  const struct {
    double old, fresh;
    dpf_status status;
    const char *words;
  } edits[] = {{weight, NAN, DPF_ERROR_FILE, "not finite"},
               {weight, -INFINITY, DPF_ERROR_FILE, "not finite"},
               {descriptor->pairs[3].std[0], 0, DPF_ERROR_FILE, "t_std"},
               {descriptor->pairs[4].avg[0], 0.5, DPF_ERROR_UNSUPPORTED, "differs between"},
               {descriptor->slot_count, 100, DPF_ERROR_UNSUPPORTED, "sum(sel)"}};
  for (int e = 0; e < COUNT_OF(edits); e++) {
    file edited = read_model_file("water-0.pb");
    replace(&edited, &edits[e].old, &edits[e].fresh, sizeof(double), 1);
    ASSERT(refuses(edited, edits[e].status, edits[e].words));
  }
  PASS();
}

TEST refuses_edited_tables(void) {
  const dpf_stored_table *table =
      &load_model(FIXTURES "models/compressed.pb")->parts->embeddings[0].table;
  const double range[] = {table->lower, table->upper, table->limit, table->fine_step,
                          table->coarse_step};
  const struct {
    int entry;
    double fresh;
    const char *words;
  } edits[] = {{0, table->upper, "out of order"},        {0, -1e300, "its range needs"},
               {2, table->limit + 1, "its range needs"}, {3, 0, "out of order"},
               {3, 1e-320, "its range needs"},           {4, NAN, "not finite"}};
  for (int e = 0; e < COUNT_OF(edits); e++) {
    file edited = read_model_file("compressed.pb");
    double fresh[COUNT_OF(range)];
    memcpy(fresh, range, sizeof range);
    fresh[edits[e].entry] = edits[e].fresh;
    replace(&edited, range, fresh, sizeof range, 1);
    ASSERT(refuses(edited, DPF_ERROR_FILE, edits[e].words));
  }
  PASS();
}

TEST refuses_contradictions(void) {
  file short_map = read_model_file("water-0.pb"), twice = read_model_file("water-0.pb");
  replace(&short_map, "\3O H", "\3O_H", 4, 1);
  ASSERT(refuses(short_map, DPF_ERROR_FILE, "names 1 of its 2 types"));
  memcpy(twice.bytes + twice.size, twice.bytes, twice.size);
  twice.size *= 2;
  ASSERT(refuses(twice, DPF_ERROR_FILE, "two nodes are named"));
  PASS();
}

#define BYTES(literal) \
  { literal, sizeof(literal) - 1 }

TEST says_what_other_files_are(void) {
  const struct {
    file content;
    dpf_status status;
    const char *words;
  } files[] = {
      {BYTES(""), DPF_ERROR_FILE, "empty"},
      {BYTES("PK\3\4\0\0m/code/__torch__.py\0PK\5\6"), DPF_ERROR_FILE, "'data.pkl' is missing"},
      {BYTES("PK\3\4PK\5\6"), DPF_ERROR_FILE, "zip archive, not a frozen model"},
      {BYTES("PK\3\4\0\0m/data.pkl"), DPF_ERROR_FILE, "cut off"},
      {BYTES("model_checkpoint_path: \"model.ckpt\"\n"), DPF_ERROR_FILE, "checkpoint"},
      {BYTES("\0\0\x57\xfb\x80\x8b\x24\x75\x47\xdb"), DPF_ERROR_FILE, "checkpoint"},
      {BYTES("\n\0\x12\x0b\x12\x09RestoreV2"), DPF_ERROR_FILE, "checkpoint"},
      {BYTES("version https://git-lfs.github.com/spec/v1\n"), DPF_ERROR_FILE, "Git LFS"},
      {BYTES("<!DOCTYPE html>"), DPF_ERROR_FILE, "web page"},
      {BYTES("{\"model\": {}}"), DPF_ERROR_FILE, "JSON"},
      {BYTES("pair_style deepmd\n"), DPF_ERROR_FILE, "not a frozen model"},
      {BYTES("\n\x0a\n\1x\x12\5Const"), DPF_ERROR_FILE, "not a whole Deep Potential model"},
  };
  for (int f = 0; f < COUNT_OF(files); f++)
    ASSERT(refuses(files[f].content, files[f].status, files[f].words));
  PASS();
}

TEST says_why_a_path_cannot_be_read(void) {
  const char *const paths[][2] = {{FIXTURES "models", "models: this is a folder"},
                                  {FIXTURES "none.pb", "none.pb: cannot read"}};
  for (int p = 0; p < COUNT_OF(paths); p++) {
    dpf_model *model;
    dpf_error error;
    const dpf_status status = dpf_model_load(paths[p][0], &model, &error);
    ASSERT(failed_with(DPF_ERROR_FILE, paths[p][1], status, &error));
    ASSERT_FALSE(model);
  }
  PASS();
}

/* Two bytes make an empty node, which takes far more in memory. */
TEST refuses_a_file_that_unpacks_too_far(void) {
  const file nodes = {zeros(1 << 23, 1), 1 << 23};
  for (size_t at = 0; at < nodes.size; at += 2) nodes.bytes[at] = '\n';
  ASSERT(refuses(nodes, DPF_ERROR_FILE, "far more than its size"));
  PASS();
}

TEST refuses_cut_off_files(const char *name) {
  ASSERT(refuses_each_start_of(read_model_file(name)));
  PASS();
}

TEST survives_changed_bytes(const char *name) {
  const file whole = read_model_file(name);
  ASSERT(survives_changes(whole, whole, NULL));
  PASS();
}

SUITE(tests) {
  RUN_TEST(describes_models);
  RUN_TEST(reads_a_model_with_no_type_map);
  RUN_TEST(refuses_features_by_name);
  RUN_TEST(refuses_edited_graphs);
  RUN_TEST(refuses_edited_numbers);
  RUN_TEST(refuses_edited_tables);
  RUN_TEST(refuses_contradictions);
  RUN_TEST(says_what_other_files_are);
  RUN_TEST(says_why_a_path_cannot_be_read);
  RUN_TEST(refuses_a_file_that_unpacks_too_far);
  RUN_NAMED(refuses_cut_off_files, "odd-widths.pb");
  RUN_NAMED(refuses_cut_off_files, "compressed-float32.pb");
  RUN_NAMED(survives_changed_bytes, "fparam-aparam.pb");
  RUN_NAMED(survives_changed_bytes, "compressed-original-sel.pb");
}
