/* The steps of 64-bit FNV-1a. Each function returns `hash` with more added. */
#ifndef DPP_SUPPORT_HASH_H
#define DPP_SUPPORT_HASH_H

#include <stdint.h>

static inline uint64_t dpp_hash(uint64_t hash, uint64_t number) {
  for (int shift = 0; shift < 64; shift += 8)
    hash = (hash ^ (number >> shift & 0xff)) * UINT64_C(0x100000001b3);
  return hash;
}

#define DPP_HASH_ALL(hash, ...)                 \
  dpp_hash_all(hash, (uint64_t[]){__VA_ARGS__}, \
               sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static inline uint64_t dpp_hash_all(uint64_t hash, const uint64_t *numbers, int count) {
  for (int i = 0; i < count; i++) hash = dpp_hash(hash, numbers[i]);
  return hash;
}

static inline uint64_t dpp_hash_text(uint64_t hash, const char *text) {
  for (; *text; text++) hash = dpp_hash(hash, *text);
  return dpp_hash(hash, 0);
}

#endif
