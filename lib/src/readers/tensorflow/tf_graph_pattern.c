#include "readers/tensorflow/tf_graph_pattern.h"

#include <string.h>

enum { MAX_NUMBERS = 4 };

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

static size_t word_length(const char *text) { return strcspn(text, " ,()|=:"); }

static bool is_word(const char *text, const char *word, size_t length) {
  return word_length(text) == length && strncmp(text, word, length) == 0;
}

static const char *after_spaces(const char *text) { return text + strspn(text, " "); }

/* The first of `stops` outside brackets, or where the enclosing brackets or the pattern end. */
static const char *skip_to(const char *text, const char *stops) {
  for (int depth = 0; *text && (depth > 0 || (*text != ')' && !strchr(stops, *text))); text++)
    depth += (*text == '(' || *text == '[') - (*text == ')' || *text == ']');
  return text;
}

/* strtod would follow the locale. */
static double parse_number(const char **text) {
  const double sign = **text == '-' ? -1 : 1;
  double digits = 0, scale = 0;
  for (*text += sign < 0; is_digit(**text) || **text == '.'; ++*text) {
    if (**text != '.') digits = 10 * digits + (**text - '0');
    scale = **text == '.' ? 1 : 10 * scale;
  }
  return sign * digits / fmax(scale, 1);
}

static bool fits_numbers(const dpf_node *node, const char *text) {
  double wanted[MAX_NUMBERS], found[MAX_NUMBERS];
  const bool is_list = *text == '[';
  int count = 0;
  do {
    if (is_list) text = after_spaces(text + 1);
    wanted[count++] = parse_number(&text);
  } while (is_list && *text == ',' && count < MAX_NUMBERS);
  if (!dpf_constant_values(node, found, count)) return false;
  for (int n = 0; n < count; n++)
    if (found[n] != wanted[n] && found[n] != (float)wanted[n]) return false;
  return true;
}

void dpf_bind(dpf_match *match, const char *name, const dpf_node *node) {
  if (match->count == sizeof match->bound / sizeof *match->bound) return;
  match->bound[match->count].name = name;
  match->bound[match->count++].node = node;
}

const dpf_node *dpf_bound(const dpf_match *match, const char *name) {
  for (int b = 0; b < match->count; b++)
    if (is_word(match->bound[b].name, name, word_length(name))) return match->bound[b].node;
  return dpf_absent_node();
}

bool dpf_is_bound(const dpf_match *match, const char *name) {
  return dpf_node_exists(dpf_bound(match, name));
}

/* An input of `holder`, or at depth 0 that node itself. */
typedef struct {
  const dpf_node *holder;
  int input, depth;
} place;

static const dpf_node *node_at(const dpf_match *match, place at, int port) {
  return at.depth == 0 ? at.holder : dpf_tf_source(match->graph, at.holder, at.input, port);
}

static bool is_transposed(const dpf_node *node, int input) {
  static const char *const flags[][2] = {{"transpose_a", "adj_x"}, {"transpose_b", "adj_y"}};
  return input < 2 && (dpf_node_attribute(node, flags[input][0])->flag ||
                       dpf_node_attribute(node, flags[input][1])->flag);
}

static bool fits_any(dpf_match *match, place at, const char *text);

static bool fits_operands(dpf_match *match, const dpf_node *node, int depth, const char *text) {
  int input = 0;
  for (; *text != ')'; text = skip_to(text, ","), input++) {
    text = after_spaces(text + 1);
    if (*text == '.') return true;
    if ((*text == '~') != is_transposed(node, input) ||
        !fits_any(match, (place){node, input, depth + 1}, text + (*text == '~')))
      return false;
  }
  return input == dpf_node_input_count(node);
}

static bool fits_one(dpf_match *match, place at, const char *text) {
  if (*text == '_') return true;
  if (*text == '(') return fits_any(match, at, text + 1);
  const char *rest = text + word_length(text);
  const dpf_node *node = node_at(match, at, *rest == ':' ? rest[1] - '0' : 0);
  if (*text == '[' || *text == '-' || is_digit(*text)) return fits_numbers(node, text);
  if (*text == '#') {
    const char *name = dpf_node_name_in(node, match->graph->input_scope);
    return name && is_word(text + 1, name, strlen(name));
  }
  if (*text >= 'A' && *text <= 'Z')
    return is_word(text, node->op, strlen(node->op)) &&
           (*rest != '(' || fits_operands(match, node, at.depth, rest));
  if (!dpf_is_bound(match, text)) dpf_bind(match, text, node);
  return dpf_node_exists(node) && dpf_bound(match, text) == node &&
         (*rest != '=' || fits_one(match, at, rest + 1));
}

static bool fits_any(dpf_match *match, place at, const char *text) {
  const int count = match->count;
  for (;; text++) {
    if (fits_one(match, at, after_spaces(text))) return true;
    match->count = count;
    text = skip_to(text, ",|");
    if (*text != '|') break;
  }
  if (at.depth > match->misfit_depth && dpf_node_exists(node_at(match, at, 0))) {
    match->misfit = node_at(match, at, 0);
    match->misfit_depth = at.depth;
  }
  return false;
}

bool dpf_matches(dpf_match *match, const dpf_node *node, const char *pattern) {
  match->misfit = node;
  match->misfit_depth = 0;
  return fits_any(match, (place){node, 0, 0}, pattern);
}

bool dpf_expect(dpf_match *match, const dpf_node *node, const char *pattern, const char *expected) {
  return dpf_matches(match, node, pattern) || DPF_UNEXPECTED(match->graph, match->misfit, expected);
}

bool dpf_fits(const dpf_tf_graph *graph, const dpf_node *node, const char *pattern) {
  return dpf_matches(&(dpf_match){.graph = graph}, node, pattern);
}
