/* Messages and owned strings. Functions that can fail return false and say why in a dpf_error. */
#ifndef DPP_SUPPORT_TEXT_H
#define DPP_SUPPORT_TEXT_H

#include "dpforce.h"

#define DPP_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Start from {0}. What does not fit is cut off. */
typedef struct {
  char chars[2048];
} dpp_text;

DPP_PRINTF(2) void dpp_append(dpp_text *text, const char *format, ...);
DPP_PRINTF(2) void dpp_set_error(dpf_error *error, const char *format, ...);
#define DPP_FAIL(error, ...) (dpp_set_error(error, __VA_ARGS__), false)
#define DPP_OUT_OF_MEMORY(error) DPP_FAIL(error, "out of host memory")

/* The words, with a space between each two. */
dpp_text dpp_join(const char *const *words, int count);
/* The place of `word` among `words`, or -1. */
int dpp_find(const char *word, const char *const *words, int count);

/* A list that owns its strings. Start from {0}. */
typedef struct {
  char **words;
  int count;
} dpp_words;

bool dpp_words_add(dpp_words *list, const char *const *words, int count, dpf_error *error);
static inline const char *const *dpp_words_view(const dpp_words *list) {
  return (const char *const *)list->words;
}
bool dpp_same_words(const dpp_words *list, const char *const *words, int count);
void dpp_words_clear(dpp_words *list);

#endif
