/* Sorting one center's keys on the host. */
#ifndef DPF_HOST_KEY_SORT_H
#define DPF_HOST_KEY_SORT_H

#include "dpforce.h"

/* The number of ints of scratch that a sort needs. */
size_t dpf_key_sort_scratch_size(int count, int type_count);

/* Every key's type is below `type_count`. `sorted` does not overlap `keys`. */
void dpf_sort_keys(const dpf_key *keys, int count, int type_count, int *scratch, dpf_key *sorted);

#endif
