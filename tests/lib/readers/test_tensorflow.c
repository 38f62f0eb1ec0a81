/* What the .pb reader says about models, and how it refuses graphs. */
#include "model/model.h"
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

TEST names_each_kind(void) {
  const char *const kinds[][2] = {{"attention", "se_atten"},
                                  {"dpa1-compressed", "se_atten_v2"},
                                  {"hybrid", "se_e2_a + se_e2_r + se_e3 + short-range table"},
                                  {"type-embedding-strip", "se_a_ebd_v2"}};
  for (int k = 0; k < COUNT_OF(kinds); k++)
    ASSERT_STR_EQ(kinds[k][1],
                  dpf_model_describe(load_model(text(FIXTURES "models/%s.pb", kinds[k][0]))).kind);
  PASS();
}

TEST describes_the_parts_of_a_hybrid(void) {
  const dpf_model_info info = dpf_model_describe(load_model(FIXTURES "models/hybrid-attention.pb"));
  const dpf_part_info *plain = &info.parts[0], *attending = &info.parts[1];
  ASSERT(info.part_count == 2 && info.rcut == 5);
  ASSERT(!plain->shares_sel && plain->sel[1] == 52 && plain->attention_layers == 0);
  ASSERT(attending->shares_sel && attending->sel[1] == 40 && attending->attention_layers == 1);
  ASSERT(attending->rcut == 4.2F && attending->rcut_smth == 1.5);
  PASS();
}

/* Some models name 118 types. */
TEST keeps_one_copy_of_a_net_for_all_types(void) {
  const dpf_net *fittings = load_model(FIXTURES "models/dpa1-concat.pb")->fittings;
  ASSERT(fittings[0].layers[0].weights == fittings[2].layers[0].weights);
  ASSERT(fittings[0].layers[1].weights == fittings[2].layers[1].weights);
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
  const char *const features[][2] = {
      {"atom-ener-fparam", "atom_ener together with fparam"},
      {"attention-to-excluded", "attention to the excluded neighbors"},
      {"dos", "'dos' model"},
      {"loc-frame", "loc_frame"},
      {"mixed-precision", "mixed_precision"},
      {"spin", "uses spin"},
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

#define OP(length, old, fresh) "\x12" length old, "\x12" length fresh, "(" fresh ")"

TEST refuses_edited_graphs_of_other_kinds(void) {
  const struct {
    const char *model, *old, *fresh, *words;
  } edits[] = {
      {"activations", "\x12\3Pow", "\x12\3Mod", "an activation function"},
      {"activations", OP("\4", "Mean", "Prod")},
      {"attention", OP("\7", "Softmax", "Sigmoid")},
      {"attention", OP("\5", "Rsqrt", "Floor")},
      {"attention", OP("\6", "OneHot", "Unique")},
      {"attention-float32", "MatrixDiagV3", "MatrixDiagV9", "is not supported"},
      {"dpa1-strip", OP("\3", "Neg", "Abs")},
      {"dpa1-strip", "gradients/", "forwarded/", "leave out the smoothing"},
      {"release-2-float32", "NCHW", "NHWC", "a layer norm"},
      {"se-e3", "ijm,ikm->ijk", "ijm,ikm->ikj", "(Einsum)"},
      {"se-e3", "ijk,ijkm->im", "ikj,ijkm->im", "(Einsum)"},
      {"short-range", OP("\7", "PairTab", "PairSum")},
      {"short-range", OP("\14", "SoftMinForce", "SoftMaxForce")},
      {"short-range", OP("\15", "SoftMinVirial", "SoftMaxVirial")},
      {"type-embedding-compressed", "is_sorted", "is_sordid", "skips neighbors"},
  };
  for (int e = 0; e < COUNT_OF(edits); e++) {
    file edited = read_model_file(text("%s.pb", edits[e].model));
    replace(&edited, edits[e].old, edits[e].fresh, strlen(edits[e].old), 10000);
    ASSERT(refuses(edited, DPF_ERROR_UNSUPPORTED, edits[e].words));
  }
  PASS();
}

typedef struct {
  int entry;
  double fresh;
  const char *words;
} range_edit;

/* `range` is a run of numbers in the model's file. */
static bool refuses_range_edit(const char *name, const double *range, int count, range_edit edit) {
  file edited = read_model_file(name);
  double *fresh = copy_of(range, count, sizeof *range);
  fresh[edit.entry] = edit.fresh;
  replace(&edited, range, fresh, count * sizeof *range, 1);
  return refuses(edited, DPF_ERROR_FILE, edit.words);
}

TEST refuses_an_edited_short_range_table(void) {
  const dpf_short_range *table = &load_model(FIXTURES "models/short-range.pb")->short_range;
  const double range[] = {table->start, table->step, table->row_count, 2};
  const range_edit edits[] = {{1, 0, "steps of 0"}, {2, 1000, "1000 rows"}, {3, 3, "3 types"}};
  for (int e = 0; e < COUNT_OF(edits); e++)
    ASSERT(refuses_range_edit("short-range.pb", range, COUNT_OF(range), edits[e]));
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
  const range_edit edits[] = {
      {0, table->upper, "out of order"},        {0, -1e300, "its range needs"},
      {2, table->limit + 1, "its range needs"}, {3, 0, "out of order"},
      {3, 1e-320, "its range needs"},           {4, NAN, "not finite"}};
  for (int e = 0; e < COUNT_OF(edits); e++)
    ASSERT(refuses_range_edit("compressed.pb", range, COUNT_OF(range), edits[e]));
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
  RUN_TEST(names_each_kind);
  RUN_TEST(describes_the_parts_of_a_hybrid);
  RUN_TEST(keeps_one_copy_of_a_net_for_all_types);
  RUN_TEST(reads_a_model_with_no_type_map);
  RUN_TEST(refuses_features_by_name);
  RUN_TEST(refuses_edited_graphs);
  RUN_TEST(refuses_edited_graphs_of_other_kinds);
  RUN_TEST(refuses_an_edited_short_range_table);
  RUN_TEST(refuses_edited_numbers);
  RUN_TEST(refuses_edited_tables);
  RUN_TEST(refuses_contradictions);
  RUN_TEST(refuses_a_file_that_unpacks_too_far);
  RUN_NAMED(refuses_cut_off_files, "odd-widths.pb");
  RUN_NAMED(refuses_cut_off_files, "compressed-float32.pb");
  RUN_NAMED(survives_changed_bytes, "fparam-aparam.pb");
  RUN_NAMED(survives_changed_bytes, "compressed-original-sel.pb");
  RUN_NAMED(survives_changed_bytes, "dpa1-strip.pb");
  RUN_NAMED(survives_changed_bytes, "release-2-float32.pb");
}
