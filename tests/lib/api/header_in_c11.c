/* The public header must compile on its own as strict C11. */
#include "dpforce.h"

_Static_assert(DPF_KEY_TYPE_BITS + DPF_KEY_DISTANCE_BITS + DPF_KEY_INDEX_BITS == 64,
               "the parts of a key fill it");
