/* Tells PyTorch's formats apart by a zip archive's entries. */
#include "readers/pytorch/modules/pytorch.h"

static void read_entries(dpf_archive *archive, const char *head, dpf_reading *file,
                         dpf_model *model) {
  if (dpf_archive_has(archive, "code/__torch__")) dpf_read_pth(archive, file, model);
  else if (dpf_archive_has(archive, "extra/model.json")) dpf_read_pt2(archive, file, model);
  else if (dpf_archive_has(archive, "extra/metadata.json"))
    (void)DPF_REFUSE(file, DPF_ERROR_UNSUPPORTED,
                     "this .pt2 file holds nothing but compiled code, as `dp --pt freeze` makes of "
                     "DPA-4; give the .pt checkpoint that it was frozen from");
  else if (dpf_archive_has(archive, "data.pkl")) dpf_read_pt(archive, head, file, model);
  else
    (void)DPF_REFUSE(file, DPF_ERROR_FILE, "this is a zip archive, not a model; unpack it first");
}

dpf_status dpf_read_zip(FILE *stream, size_t size, const char *head, dpf_model *model,
                        dpf_error *error) {
  dpf_reading file = dpf_begin_reading(size, model, error);
  dpf_archive *archive = dpf_archive_open(stream, &file);
  if (archive) read_entries(archive, head, &file, model);
  dpf_archive_close(archive);
  return file.status;
}
