// The public header must compile on its own as C++, and give its calls C linkage.
#include "dpforce.h"

extern "C" int type_count_from_cxx(const dpf_model *model) {
  return dpf_model_describe(model).type_count;
}
