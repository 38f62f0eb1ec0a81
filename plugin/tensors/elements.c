#include "tensors/elements.h"

static const char *element_of(const dpp_style *const *styles, int count, int type) {
  for (int s = 0; s < count; s++) {
    const int element = styles[s]->type_map.model_types[type];
    if (element >= 0) return styles[s]->committee.info.type_names[element];
  }
  return "NULL";
}

static bool knows_any(const dpf_model_info *model, const dpp_words *names) {
  for (int n = 0; n < names->count; n++)
    if (dpp_find(names->words[n], model->type_names, model->type_count) >= 0) return true;
  return false;
}

bool dpp_elements_of_styles(const dpp_style *const *styles, int count, const dpf_model_info *model,
                            dpp_words *names, dpf_error *error) {
  bool by_name = false;
  for (int s = 0; s < count; s++) {
    if (!model->type_names || !styles[s]->committee.info.type_names) return true;
    by_name |= styles[s]->type_map.by_name;
  }
  for (int type = 1; count > 0 && type <= styles[0]->type_map.type_count; type++) {
    const char *name = element_of(styles, count, type);
    if (!dpp_words_add(names, &name, 1, error)) return false;
  }
  /* The deck has named nothing, and the two files call their types by other words. */
  if (!by_name && !knows_any(model, names)) dpp_words_clear(names);
  return true;
}

bool dpp_elements_of_stock_style(const char *const *elements, int element_count,
                                 const int *element_of_type, int type_count,
                                 const dpf_model_info *model, dpp_words *names, dpf_error *error) {
  int met = 0;
  for (int type = 1; model->type_names && type <= type_count; type++) {
    const int element = element_of_type[type];
    /* Elements are numbered as they first appear, unless the style has numbered them. */
    if (element > met || element >= element_count)
      return DPP_FAIL(error, "the pair style's elements cannot be read");
    met += element == met;
    const char *name = element < 0 ? "NULL" : elements[element];
    if (!dpp_words_add(names, &name, 1, error)) return false;
  }
  return true;
}
