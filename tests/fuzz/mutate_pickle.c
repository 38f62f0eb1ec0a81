/* Replaces one opcode of a pickle, with its argument. */
#include "mutate.h"

typedef struct {
  size_t at, size;
} token;

static bool is_one_of(uint8_t opcode, const char *opcodes) {
  return opcode && strchr(opcodes, opcode);
}

/* 0 if the opcode's argument is cut off. */
static size_t token_size(const uint8_t *at, size_t left) {
  uint32_t length = 0;
  size_t size = 1;
  if (*at == 'X' && left >= 5) memcpy(&length, at + 1, sizeof length);
  for (int lines = 0; *at == 'c' && lines < 2 && size < left;) lines += at[size++] == '\n';
  if (is_one_of(*at, "Khq\x80")) size = 2;
  if (*at == 'M') size = 3;
  if (is_one_of(*at, "JjrX")) size = 5 + (size_t)length;
  if (*at == 'G') size = 9;
  return size <= left ? size : 0;
}

/* A random token whose opcode is one of these. */
static token pick_token(const blob *self, const char *opcodes) {
  token picked = {0};
  size_t count = 0;
  for (token next = {0}; next.at < self->size; next.at += next.size) {
    next.size = token_size(self->bytes + next.at, self->size - next.at);
    if (next.size == 0) break;
    if (is_one_of(self->bytes[next.at], opcodes) && random_below(++count) == 0) picked = next;
  }
  return picked;
}

/* A checkpoint's keys are paths. This gives one the end of another, from a dot on. */
static void graft_key(blob *self) {
  const token old = pick_token(self, "X"), other = pick_token(self, "X");
  if (old.size <= 5 || other.size <= 5) return;
  size_t kept = 5 + random_below(old.size - 5), from = 5 + random_below(other.size - 5);
  while (kept < old.size && self->bytes[old.at + kept] != '.') kept++;
  while (from < other.size && self->bytes[other.at + from] != '.') from++;
  const uint32_t length = kept - 5 + other.size - from;
  if (self->size + other.size > self->capacity) return;
  splice(self, old.at + kept, old.size - kept, self->bytes + other.at + from, other.size - from);
  memcpy(self->bytes + old.at + 1, &length, sizeof length);
}

bool mutate_pickle(blob *self) {
  static const char *const edges[] = {"N",
                                      "\x88",
                                      "\x89",
                                      "]",
                                      "}",
                                      "K\0",
                                      "K\1",
                                      "K\2",
                                      "K\3",
                                      "M\0\x40",
                                      "J\xff\xff\xff\xff",
                                      "J\xff\xff\xff\x7f",
                                      "G\x7f\xf8\0\0\0\0\0\0",
                                      "G\x7f\xe0\0\0\0\0\0\0",
                                      "G\xbf\xf0\0\0\0\0\0\0",
                                      "G\0\0\0\0\0\0\0\1"};
  static const char *const groups[] = {"KMJ",   "KMJG\x88\x89N",     "hj", "X", "c",
                                       "asueb", "KMJG\x88\x89NXhj]}"};
  if (self->size < 2 || memcmp(self->bytes, "\x80\2", 2) != 0) return false;
  const char *group = groups[random_below(COUNT_OF(groups))];
  const token old = pick_token(self, group), other = pick_token(self, group);
  const char *edge = edges[random_below(COUNT_OF(edges))];
  const size_t choice = random_below(10);
  if (choice >= 8) graft_key(self);
  else if (choice < 3) splice(self, old.at, old.size, edge, token_size((const uint8_t *)edge, 9));
  else if (choice == 3) splice(self, old.at, old.size, "", 0);
  else splice(self, old.at, choice == 4 ? 0 : old.size, self->bytes + other.at, other.size);
  return true;
}
