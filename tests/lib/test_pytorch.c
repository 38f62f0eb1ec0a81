/* What the readers of PyTorch's files say about models, and how they refuse files. */
#include <zlib.h>

#include "model.h"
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
  RUN_TEST(refuses_scripts_by_name);
  RUN_TEST(refuses_edited_scripts);
  RUN_TEST(refuses_a_script_with_a_bad_weight);
  RUN_NAMED(survives_damage, "pth.pth");
  RUN_NAMED(survives_damage, "pth-compressed.pth");
}
