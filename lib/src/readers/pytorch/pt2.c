/* The .pt2 reader: an archive of compiled code, with the model that it was made from in JSON. */
#include <string.h>

#include "readers/pytorch/container/json.h"
#include "readers/pytorch/modules/pytorch.h"
#include "readers/pytorch/pt2_dpa4.h"

static bool read_documents(dpf_reading *file, const dpf_json *metadata, const dpf_json *whole,
                           dpf_pickle *additions, dpf_model *model) {
  dpf_pytorch pytorch = {.view = dpf_json_view(file), .model = model, .exportable = true};
  const dpf_view *view = &pytorch.view;
  const dpf_py *input = dpf_field(view, metadata->root, "lower_input_kind");
  pytorch.on_graph = dpf_is_one_of(input->text, "graph dpa1_canonical dpa4c_canonical");
  /* Where `dp compress` compiles the plain model and only stores the tables, it adds this key. */
  pytorch.ignores_tables = !pytorch.on_graph && dpf_json_has_key(whole, "min_nbor_dist");
  if (!dpf_check_class(view, whole->root, DPF_CLASS_PT2_ROOT)) return false;
  dpf_tree tree = {.view = view, .pickle = additions};
  const dpf_py *atomic = dpf_adapt_dpa4(&tree, dpf_field(view, whole->root, "model"));
  if (!atomic || !dpf_build_pytorch_model(&pytorch, atomic) ||
      !dpf_check_class(view, metadata->root, DPF_CLASS_PT2_METADATA))
    return false;
  return pytorch.on_graph || input == &dpf_absent || strcmp(input->text, "nlist") == 0 ||
         DPF_REFUSE(file, DPF_ERROR_UNSUPPORTED,
                    "the model uses the lower_input_kind '%.40s', which is not supported",
                    input->text);
}

void dpf_read_pt2(dpf_archive *archive, dpf_reading *file, dpf_model *model) {
  dpf_json metadata = {0}, whole = {0};
  dpf_pickle additions = {0};
  if (dpf_json_parse(&metadata, archive, "extra/metadata.json", file) &&
      dpf_json_parse(&whole, archive, "extra/model.json", file))
    (void)read_documents(file, &metadata, &whole, &additions, model);
  dpf_pickle_free(&additions);
  dpf_json_free(&whole);
  dpf_json_free(&metadata);
}
