#include "output/deviation_file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static bool fail_to_write(const char *path, dpf_error *error) {
  return DPP_FAIL(error, "cannot write out_file %s: %s", path, strerror(errno));
}

/* Each line is flushed, so that a run that dies leaves its rows behind. Half a line is taken back,
 * because a number that lost its exponent would still be read. */
static bool end_line(dpp_deviation_file *file, dpf_error *error) {
  (void)fputc('\n', file->stream);
  if (fflush(file->stream) == 0 && !ferror(file->stream)) {
    file->whole_bytes = ftell(file->stream);
    return true;
  }
  fail_to_write(file->path, error);
  const bool taken_back = ftruncate(fileno(file->stream), file->whole_bytes) == 0;
  if (taken_back) (void)fseek(file->stream, 0, SEEK_END);
  return false;
}

static bool write_header(dpp_deviation_file *file, bool atomic, dpf_error *error) {
  static const char *const names[] = {"max_devi_v", "min_devi_v", "avg_devi_v",   "max_devi_f",
                                      "min_devi_f", "avg_devi_f", "atm_devi_f(N)"};
  (void)fprintf(file->stream, "#%11s", "step");
  for (int c = 0; c < (atomic ? 7 : 6); c++) (void)fprintf(file->stream, "%19s", names[c]);
  return end_line(file, error);
}

bool dpp_deviation_file_open(dpp_deviation_file *file, const char *path, dpp_file_mode mode,
                             bool atomic, dpf_error *error) {
  dpp_deviation_file_close(file);
  int known = dpp_find(path, dpp_words_view(&file->paths), file->paths.count);
  file->stream = fopen(path, mode == DPP_FILE_REPLACE && known < 0 ? "w" : "a");
  if (!file->stream) return fail_to_write(path, error);
  if (known < 0) {
    known = file->paths.count;
    if (!dpp_words_add(&file->paths, &path, 1, error)) return false;
  }
  file->path = file->paths.words[known];
  file->whole_bytes = fseek(file->stream, 0, SEEK_END) == 0 ? ftell(file->stream) : -1;
  return mode == DPP_FILE_RESTART || file->whole_bytes > 0 || write_header(file, atomic, error);
}

bool dpp_deviation_file_write(dpp_deviation_file *file, int64_t step,
                              const dpp_deviation *deviation, dpf_error *error) {
  (void)fprintf(file->stream, "%12" PRId64, step);
  for (size_t c = 0; c < 6 + deviation->atom_count; c++)
    (void)fprintf(file->stream, " %18.6e",
                  c < 6 ? deviation->columns[c] : deviation->atoms[c - 6].deviation);
  return end_line(file, error);
}

void dpp_deviation_file_close(dpp_deviation_file *file) {
  if (file->stream) (void)fclose(file->stream); /* every line has been flushed and checked */
  file->stream = NULL;
}

void dpp_deviation_file_free(dpp_deviation_file *file) {
  dpp_deviation_file_close(file);
  dpp_words_clear(&file->paths);
}
