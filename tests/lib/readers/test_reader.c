/* What the library says about files that are no models. */
#include <sys/stat.h>
#include <unistd.h>

#include "support/files.h"

#define BYTES(literal) \
  { literal, sizeof(literal) - 1 }

TEST says_what_other_files_are(void) {
  const struct {
    file content;
    dpf_status status;
    const char *words;
  } files[] = {
      {BYTES(""), DPF_ERROR_FILE, "empty"},
      {BYTES("PK\3\4PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), DPF_ERROR_FILE,
       "zip archive, not a model"},
      {BYTES("PK\3\4\0\0m/data.pkl"), DPF_ERROR_FILE, "cut off"},
      {BYTES("model_checkpoint_path: \"model.ckpt\"\n"), DPF_ERROR_FILE, "checkpoint"},
      {BYTES("\0\0\x57\xfb\x80\x8b\x24\x75\x47\xdb"), DPF_ERROR_FILE, "checkpoint"},
      {BYTES("\n\0\x12\x0b\x12\x09RestoreV2"), DPF_ERROR_FILE, "checkpoint"},
      {BYTES("\x08\1\x12\x0b\x12\x09RestoreV2"), DPF_ERROR_UNSUPPORTED, "made from"},
      {BYTES("node {\n  name: \"t_box\"\n"), DPF_ERROR_UNSUPPORTED, "dp convert-from pbtxt"},
      {BYTES("# made by hand\r\nnode {\r\n"), DPF_ERROR_UNSUPPORTED, "dp convert-from pbtxt"},
      {BYTES("model:\n  fitting_net: {}\nsoftware: deepmd-kit\n"), DPF_ERROR_UNSUPPORTED,
       "YAML, which is not supported; `dp convert-backend`"},
      {BYTES("model:\n  fitting_net: {}\n"), DPF_ERROR_FILE, "training input in YAML"},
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

/* The first has no blocks on the disk, and opening the second would wait for a writer. */
TEST refuses_a_huge_file_and_a_pipe_unread(void) {
  char path[] = P_tmpdir "/dpforce-XXXXXX";
  const int descriptor = mkstemp(path);
  const bool is_huge = ftruncate(descriptor, ((off_t)1 << 30) + 1) == 0;
  close(descriptor);
  dpf_model *model;
  dpf_error of_file, of_pipe;
  const dpf_status file_status = dpf_model_load(path, &model, &of_file);
  const bool is_pipe = remove(path) == 0 && mkfifo(path, 0600) == 0;
  const dpf_status pipe_status = dpf_model_load(path, &model, &of_pipe);
  (void)remove(path);
  ASSERT(is_huge && failed_with(DPF_ERROR_FILE, "limit of 1 GiB", file_status, &of_file));
  ASSERT(is_pipe && failed_with(DPF_ERROR_FILE, "not a regular file", pipe_status, &of_pipe));
  PASS();
}

SUITE(tests) {
  RUN_TEST(says_what_other_files_are);
  RUN_TEST(says_why_a_path_cannot_be_read);
  RUN_TEST(refuses_a_huge_file_and_a_pipe_unread);
}
