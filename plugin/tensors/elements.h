/* The element of each atom type, as the pair style has it, for a model that runs beside that. */
#ifndef DPP_TENSORS_ELEMENTS_H
#define DPP_TENSORS_ELEMENTS_H

#include "style.h"

/* Each of these fills `names`, which must be empty, or leaves it so if the order of the model's
 * types is all that there is to go by. */

/* From the instances of our pair style. The first that has an element for a type names it. */
bool dpp_elements_of_styles(const dpp_style *const *styles, int count, const dpf_model_info *model,
                            dpp_words *names, dpf_error *error);
/* From what Pair::map_element2type leaves in a stock style. */
bool dpp_elements_of_stock_style(const char *const *elements, int element_count,
                                 const int *element_of_type, int type_count,
                                 const dpf_model_info *model, dpp_words *names, dpf_error *error);

#endif
