#include "tensors/dplr_keywords.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum { MODEL, TYPE_ASSOCIATE, BOND_TYPE, EFIELD, PAIR_INDEX, KEYWORD_COUNT } keyword;
static const char *const names[KEYWORD_COUNT] = {"model", "type_associate", "bond_type", "efield",
                                                 "pair_deepmd_index"};

typedef struct {
  dpp_dplr_keywords *keywords;
  int type_count, bond_type_count;
  bool seen[KEYWORD_COUNT];
} parser;

static bool parse_whole(keyword key, const char *word, int least, int most, int *value,
                        dpf_error *error) {
  char *end = NULL;
  const long parsed = strtol(word, &end, 10);
  if (end == word || *end || parsed < least || parsed > most)
    return DPP_FAIL(error,
                    "'%s' after %s is neither a whole number from %d to %d nor a keyword (%s)",
                    word, names[key], least, most, dpp_join(names, KEYWORD_COUNT).chars);
  *value = (int)parsed;
  return true;
}

static bool parse_associations(const parser *p, const char *const *words, int count,
                               dpf_error *error) {
  dpp_dplr_keywords *keywords = p->keywords;
  if (count % 2)
    return DPP_FAIL(error, "type_associate needs pairs of an atom's and a site's type");
  for (int k = 0; k < count; k += 2) {
    int real = 0, site = 0;
    if (!parse_whole(TYPE_ASSOCIATE, words[k], 1, p->type_count, &real, error) ||
        !parse_whole(TYPE_ASSOCIATE, words[k + 1], 1, p->type_count, &site, error))
      return false;
    if (keywords->site_type_of[real] && keywords->site_type_of[real] != site)
      return DPP_FAIL(error, "type_associate gives type %d two types of site", real);
    keywords->site_type_of[real] = site;
    keywords->is_site_type[site] = true;
  }
  for (int type = 1; type <= p->type_count; type++)
    if (keywords->site_type_of[type] && keywords->is_site_type[type])
      return DPP_FAIL(error, "type_associate has type %d both as an atom and as a site", type);
  return true;
}

static bool parse_bond_types(const parser *p, const char *const *words, int count,
                             dpf_error *error) {
  for (int k = 0; k < count; k++) {
    int type = 0;
    if (!parse_whole(BOND_TYPE, words[k], 1, p->bond_type_count, &type, error)) return false;
    p->keywords->is_site_bond[type] = true;
  }
  return true;
}

static bool parse_field(dpp_dplr_keywords *keywords, const char *const *words, dpf_error *error) {
  for (int c = 0; c < 3; c++) {
    dpp_field_component *component = &keywords->field[c];
    char *end = NULL;
    *component = (dpp_field_component){strtod(words[c], &end), NULL};
    if (strncmp(words[c], "v_", 2) == 0) component->variable = words[c] + 2;
    else if (end == words[c] || *end || !isfinite(component->value))
      return DPP_FAIL(error, "'%s' after efield is neither a finite number nor v_NAME", words[c]);
    keywords->has_field |= component->variable || component->value != 0;
  }
  return true;
}

static bool parse_keyword(parser *p, keyword key, const char *const *words, int count,
                          dpf_error *error) {
  static const int value_counts[KEYWORD_COUNT] = {[MODEL] = 1, [EFIELD] = 3, [PAIR_INDEX] = 1};
  const int wanted = value_counts[key];
  if (count == 0) return DPP_FAIL(error, "%s needs a value", names[key]);
  if (wanted && count != wanted)
    return DPP_FAIL(error, "%s takes %d value(s), but is followed by '%s'; the keywords are: %s",
                    names[key], wanted, dpp_join(words, count).chars,
                    dpp_join(names, KEYWORD_COUNT).chars);
  p->seen[key] = true;
  switch (key) {
    case TYPE_ASSOCIATE:
      return parse_associations(p, words, count, error);
    case BOND_TYPE:
      return parse_bond_types(p, words, count, error);
    case EFIELD:
      return parse_field(p->keywords, words, error);
    case PAIR_INDEX:
      return parse_whole(key, words[0], 0, INT_MAX, &p->keywords->pair_index, error);
    default:
      p->keywords->model = words[0];
      return true;
  }
}

bool dpp_dplr_keywords_parse(dpp_dplr_keywords *keywords, const char *const *arguments, int count,
                             int type_count, int bond_type_count, dpf_error *error) {
  keywords->site_type_of = calloc((size_t)type_count + 1, sizeof(int));
  keywords->is_site_type = calloc((size_t)type_count + 1, sizeof(bool));
  keywords->is_site_bond = calloc((size_t)bond_type_count + 1, sizeof(bool));
  if (!keywords->site_type_of || !keywords->is_site_type || !keywords->is_site_bond)
    return DPP_OUT_OF_MEMORY(error);
  if (!dpp_words_add(&keywords->arguments, arguments, count, error)) return false;
  const char *const *words = dpp_words_view(&keywords->arguments);
  parser p = {keywords, type_count, bond_type_count, {false}};
  for (int at = 0, end; at < count; at = end) {
    const int key = dpp_find(words[at], names, KEYWORD_COUNT);
    if (key < 0)
      return DPP_FAIL(error, "unknown keyword '%s'; the keywords are: %s", words[at],
                      dpp_join(names, KEYWORD_COUNT).chars);
    for (end = at + 1; end < count && dpp_find(words[end], names, KEYWORD_COUNT) < 0;) end++;
    if (!parse_keyword(&p, key, words + at + 1, end - at - 1, error)) return false;
  }
  for (int key = MODEL; key <= BOND_TYPE; key++)
    if (!p.seen[key]) return DPP_FAIL(error, "the keyword %s is missing", names[key]);
  return true;
}

void dpp_dplr_keywords_clear(dpp_dplr_keywords *keywords) {
  dpp_words_clear(&keywords->arguments);
  free(keywords->site_type_of);
  free(keywords->is_site_type);
  free(keywords->is_site_bond);
  *keywords = (dpp_dplr_keywords){0};
}
