#include "support/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void dpp_append(dpp_text *text, const char *format, ...) {
  const size_t length = strlen(text->chars);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text->chars + length, sizeof text->chars - length, format, arguments);
  va_end(arguments);
}

void dpp_set_error(dpf_error *error, const char *format, ...) {
  dpf_error written; /* an argument may be the old message */
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(written.message, sizeof written.message, format, arguments);
  va_end(arguments);
  *error = written;
}

dpp_text dpp_join(const char *const *words, int count) {
  dpp_text text = {0};
  for (int i = 0; i < count; i++) dpp_append(&text, i ? " %s" : "%s", words[i]);
  return text;
}

int dpp_find(const char *word, const char *const *words, int count) {
  for (int i = 0; i < count; i++)
    if (strcmp(word, words[i]) == 0) return i;
  return -1;
}

bool dpp_words_add(dpp_words *list, const char *const *words, int count, dpf_error *error) {
  if (count == 0) return true;
  char **grown = realloc(list->words, (size_t)(list->count + count) * sizeof *grown);
  if (!grown) return DPP_OUT_OF_MEMORY(error);
  list->words = grown;
  for (int i = 0; i < count; i++) {
    list->words[list->count] = strdup(words[i]);
    if (!list->words[list->count]) return DPP_OUT_OF_MEMORY(error);
    list->count++;
  }
  return true;
}

bool dpp_same_words(const dpp_words *list, const char *const *words, int count) {
  if (list->count != count) return false;
  for (int i = 0; i < count; i++)
    if (strcmp(list->words[i], words[i]) != 0) return false;
  return true;
}

void dpp_words_clear(dpp_words *list) {
  for (int i = 0; i < list->count; i++) free(list->words[i]);
  free(list->words);
  *list = (dpp_words){0};
}
