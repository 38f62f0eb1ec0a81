/* Keys spread fairly evenly over types and squared distances. Dealing them into more buckets than
 * there are keys leaves little for an insertion sort to do. */
#include "host/key_sort.h"

#include <stdlib.h>
#include <string.h>

enum { BUCKETS_PER_KEY = 4, FULLEST_BUCKET_FOR_INSERTION = 64 };

static size_t buckets_per_type(int count, int type_count) {
  return (size_t)count * BUCKETS_PER_KEY / type_count + 1;
}

size_t dpf_key_sort_scratch_size(int count, int type_count) {
  return buckets_per_type(count, type_count) * type_count;
}

static size_t bucket_of(dpf_key key, size_t per_type) {
  return (key >> DPF_KEY_INDEX_BITS) * per_type >> DPF_KEY_DISTANCE_BITS;
}

static void insertion_sort(dpf_key *keys, int count) {
  for (int next = 1; next < count; next++) {
    const dpf_key key = keys[next];
    int at = next;
    for (; at > 0 && keys[at - 1] > key; at--) keys[at] = keys[at - 1];
    keys[at] = key;
  }
}

static int compare_keys(const void *left, const void *right) {
  const dpf_key a = *(const dpf_key *)left, b = *(const dpf_key *)right;
  return (a > b) - (a < b);
}

void dpf_sort_keys(const dpf_key *keys, int count, int type_count, int *scratch, dpf_key *sorted) {
  const size_t per_type = buckets_per_type(count, type_count), buckets = per_type * type_count;
  int *starts = memset(scratch, 0, buckets * sizeof *scratch), fullest = 0;
  for (int k = 0; k < count; k++) {
    const int size = ++starts[bucket_of(keys[k], per_type)];
    fullest = size > fullest ? size : fullest;
  }
  int end = 0;
  for (size_t b = 0; b < buckets; b++) starts[b] = end += starts[b];
  for (int k = 0; k < count; k++) sorted[--starts[bucket_of(keys[k], per_type)]] = keys[k];
  if (fullest <= FULLEST_BUCKET_FOR_INSERTION) insertion_sort(sorted, count);
  else qsort(sorted, (size_t)count, sizeof *sorted, compare_keys);
}
