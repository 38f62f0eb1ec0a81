/* What the reader says about models, and how it refuses files. */
#include <stdlib.h>
#include <zlib.h>

#include "model.h"
#include "support/cases.h"

typedef struct {
  char *bytes;
  size_t size;
} file;

static file read_model_file(const char *name) {
  enum { CAPACITY = 1 << 20 };
  file result = {.bytes = zeros(CAPACITY, 1)};
  FILE *stream = fopen(text(FIXTURES "models/%s", name), "rb");
  if (!stream) give_up("cannot read the fixture %s", name);
  result.size = fread(result.bytes, 1, CAPACITY, stream);
  (void)fclose(stream);
  return result;
}

/* Replaces the first `limit` places that hold `old`. */
static void replace(file *in, const void *old, const void *fresh, size_t size, int limit) {
  int count = 0;
  for (size_t at = 0; at + size <= in->size && count < limit; at++)
    if (memcmp(in->bytes + at, old, size) == 0) {
      memcpy(in->bytes + at, fresh, size);
      count++;
    }
  if (count == 0) give_up("the fixture does not hold what a test wants to replace");
}

/* Parses a copy of exactly the file's size, so that a sanitizer sees a read past its end. */
static dpf_status parse(file given, dpf_error *error) {
  void *copy = malloc(given.size + (given.size == 0));
  if (!copy) give_up("out of memory");
  dpf_model *model;
  const dpf_status status =
      dpf_model_parse(memcpy(copy, given.bytes, given.size), given.size, "given", &model, error);
  if ((status == DPF_OK) != (model != NULL)) give_up("the status and the model disagree");
  dpf_model_free(model);
  free(copy);
  return status;
}

static bool refuses(file given, dpf_status status, const char *words) {
  dpf_error error;
  return failed_with(status, words, parse(given, &error), &error) &&
         strstr(error.message, "given: ") == error.message;
}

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
  const char *const features[][2] = {{"atom-ener", "atom_ener"},
                                     {"dipole", "'dipole' model"},
                                     {"dplr", "DPLR"},
                                     {"exclude-types", "exclude_types"},
                                     {"exclude-types-one-side", "exclude_types"},
                                     {"gelu", "function gelu"},
                                     {"hybrid", "a hybrid"},
                                     {"linear", "function linear"},
                                     {"mixed-precision", "mixed_precision"},
                                     {"relu", "function relu"},
                                     {"se-e2-r", "se_e2_r"},
                                     {"se-e3", "se_e3"},
                                     {"spin", "uses spin"},
                                     {"srtab", "use_srtab"},
                                     {"tot-ener-zero", "tot_ener_zero"},
                                     {"type-embedding", "type embedding"}};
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

TEST refuses_scripts_by_name(void) {
  const char *const features[][2] = {{"atom-ener", "atom_ener"},
                                     {"exclude-types", "exclude_types"},
                                     {"modifier", "data modifier"},
                                     {"residual", "widening fitting layer"},
                                     {"se-e2-r", "se_e2_r"}};
  for (int f = 0; f < COUNT_OF(features); f++)
    ASSERT(refuses(read_model_file(text("../refused/pth-%s.pth", features[f][0])),
                   DPF_ERROR_UNSUPPORTED, features[f][1]));
  ASSERT(
      refuses(read_model_file("../refused/pth-checkpoint.pth"), DPF_ERROR_FILE, "dp --pt freeze"));
  PASS();
}

static uint32_t zip_field(const char *at, size_t width) {
  uint32_t value = 0;
  memcpy(&value, at, width);
  return value;
}

/* Renews the checksums of a zip archive's uncompressed entries, so that edits reach the reader.
 * Returns the entry data.pkl. */
static file reseal(file zip) {
  file pickle = {0};
  for (char *record = zip.bytes; record + 46 < zip.bytes + zip.size; record++) {
    if (memcmp(record, "PK\1\2", 4) != 0 || zip_field(record + 10, 2) != 0) continue;
    char *header = zip.bytes + zip_field(record + 42, 4);
    char *name_end = header + 30 + zip_field(header + 26, 2);
    const file entry = {name_end + zip_field(header + 28, 2), zip_field(record + 24, 4)};
    const uint32_t checksum = crc32(0, (const Bytef *)entry.bytes, entry.size);
    memcpy(record + 16, &checksum, sizeof checksum);
    if (memcmp(name_end - 9, "/data.pkl", 9) == 0) pickle = entry;
  }
  if (!pickle.bytes) give_up("the fixture has no data.pkl");
  return pickle;
}

#define EDIT(old, fresh) old, fresh, sizeof(old) - 1

TEST refuses_edited_scripts(void) {
  const struct {
    const char *old, *fresh;
    size_t size;
    dpf_status status;
    const char *words;
  } edits[] = {
      {EDIT("\nEnergyModel\n", "\nDipoleModel\n"), DPF_ERROR_UNSUPPORTED, "DipoleModel"},
      {EDIT("__torch__.deepmd", "__torch__.plugin"), DPF_ERROR_UNSUPPORTED, "__torch__.plugin"},
      {EDIT("split_sel", "new_trick"), DPF_ERROR_UNSUPPORTED, "attribute 'new_trick'"},
      {EDIT("\0tanh", "\0gelu"), DPF_ERROR_UNSUPPORTED, "function gelu"},
      {EDIT("G\0\0\0\0\0\0\0\0", "G?\0\0\0\0\0\0\0"), DPF_ERROR_UNSUPPORTED, "env_protection"},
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

TEST refuses_a_script_with_a_bad_weight(void) {
  const double weight = load_model(FIXTURES "models/pth.pth")->fittings[1].layers[1].weights[3];
  file edited = read_model_file("pth.pth");
  replace(&edited, &weight, &(double){NAN}, sizeof weight, 1);
  ASSERT(refuses(edited, DPF_ERROR_FILE, "damaged"));
  reseal(edited);
  ASSERT(refuses(edited, DPF_ERROR_FILE, "not finite"));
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
      {BYTES("PK\3\4\0\0model/extra/model.json\0PK\5\6"), DPF_ERROR_UNSUPPORTED, ".pt2"},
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
  const file whole = read_model_file(name);
  for (size_t size = 1; size + 100 < whole.size; size += 211)
    ASSERT(refuses((file){whole.bytes, size}, DPF_ERROR_FILE, ""));
  PASS();
}

/* A changed weight is still a model, so not all are refused. */
TEST survives_changed_bytes(const char *name, bool in_pickle) {
  const file edited = read_model_file(name), part = in_pickle ? reseal(edited) : edited;
  int refusals = 0;
  for (int round = 0; round < 1000; round++) {
    char *byte = &part.bytes[(size_t)random_between(0, (double)part.size)];
    const char original = *byte;
    *byte = (char)(original ^ 1 << round % 8);
    if (in_pickle) reseal(edited);
    dpf_error error;
    const dpf_status status = parse(edited, &error);
    ASSERT(status == DPF_OK || status == DPF_ERROR_FILE || status == DPF_ERROR_UNSUPPORTED);
    refusals += status != DPF_OK;
    *byte = original;
  }
  ASSERT(refusals > 0);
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
  RUN_TEST(describes_scripts);
  RUN_TEST(refuses_scripts_by_name);
  RUN_TEST(refuses_edited_scripts);
  RUN_TEST(refuses_a_script_with_a_bad_weight);
  RUN_TEST(says_what_other_files_are);
  RUN_TEST(says_why_a_path_cannot_be_read);
  RUN_TEST(refuses_a_file_that_unpacks_too_far);
  RUN_NAMED(refuses_cut_off_files, "odd-widths.pb");
  RUN_NAMED(refuses_cut_off_files, "compressed-float32.pb");
  RUN_NAMED(refuses_cut_off_files, "pth.pth");
  RUN_TESTp(survives_changed_bytes, "fparam-aparam.pb", false);
  RUN_TESTp(survives_changed_bytes, "compressed-original-sel.pb", false);
  RUN_TESTp(survives_changed_bytes, "pth.pth", false);
  RUN_TESTp(survives_changed_bytes, "pth.pth", true);
  RUN_TESTp(survives_changed_bytes, "pth-compressed.pth", true);
}
