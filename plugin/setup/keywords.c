#include "setup/keywords.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef enum {
  OUT_FREQ,
  OUT_FILE,
  ATOMIC,
  RELATIVE,
  RELATIVE_V,
  FPARAM,
  APARAM,
  FPARAM_FROM_COMPUTE,
  FPARAM_FROM_FIX,
  APARAM_FROM_COMPUTE,
  TTM,
  PRECISION,
  DEVICE,
  HEAD,
  CHARGE_SPIN,
  VIRTUAL_LEN,
  SPIN_NORM,
  KEYWORD_COUNT
} keyword;

/* The last two take one value for each spin type, and no supported model has any. */
static const struct {
  const char *name;
  int least_values, most_values;
} syntax[KEYWORD_COUNT] = {
    [OUT_FREQ] = {"out_freq", 1, 1},
    [OUT_FILE] = {"out_file", 1, 1},
    [ATOMIC] = {"atomic", 0, 0},
    [RELATIVE] = {"relative", 1, 1},
    [RELATIVE_V] = {"relative_v", 1, 1},
    [FPARAM] = {"fparam", 0, INT_MAX},
    [APARAM] = {"aparam", 0, INT_MAX},
    [FPARAM_FROM_COMPUTE] = {"fparam_from_compute", 1, 1},
    [FPARAM_FROM_FIX] = {"fparam_from_fix", 1, 2},
    [APARAM_FROM_COMPUTE] = {"aparam_from_compute", 1, 1},
    [TTM] = {"ttm", 1, 1},
    [PRECISION] = {"precision", 1, 1},
    [DEVICE] = {"device", 1, 1},
    [HEAD] = {"head", 1, 1},
    [CHARGE_SPIN] = {"charge_spin", 0, INT_MAX},
    [VIRTUAL_LEN] = {"virtual_len", 0, 0},
    [SPIN_NORM] = {"spin_norm", 0, 0},
};

static const char *const devices[] = {[DPF_DEVICE_AUTO] = "auto",
                                      [DPF_DEVICE_CPU] = "cpu",
                                      [DPF_DEVICE_GPU] = "gpu",
                                      [DPF_DEVICE_REFERENCE] = "reference"};
static const char *const precisions[] = {[DPF_PRECISION_MODEL] = "model",
                                         [DPF_PRECISION_DOUBLE] = "double",
                                         [DPF_PRECISION_MIXED] = "mixed"};
static const char *const neighbor_sources[] = {
    [DPP_NEIGHBORS_AUTO] = "auto", [DPP_NEIGHBORS_LAMMPS] = "lammps", [DPP_NEIGHBORS_OWN] = "own"};
static const char *const batch_choices[] = {
    [DPP_BATCHES_AUTO] = "auto", [DPP_BATCHES_NEVER] = "0", [DPP_BATCHES_ALWAYS] = "1"};

const char *dpp_precision_name(dpf_precision precision) { return precisions[precision]; }

dpp_text dpp_keyword_names(void) {
  dpp_text text = {0};
  for (int k = 0; k < KEYWORD_COUNT; k++) dpp_append(&text, k ? " %s" : "%s", syntax[k].name);
  return text;
}

static int find_keyword(const char *word) {
  for (int k = 0; k < KEYWORD_COUNT; k++)
    if (dpp_find(word, &syntax[k].name, 1) == 0) return k;
  return -1;
}

static int count_until_keyword(const char *const *words, int count) {
  int length = 0;
  while (length < count && find_keyword(words[length]) < 0) length++;
  return length;
}

static bool parse_integer(const char *name, const char *word, int least, int *value,
                          dpf_error *error) {
  char *end = NULL;
  const double parsed = strtod(word, &end); /* scripts write 1.0 for 1 */
  if (end == word || *end || parsed != floor(parsed) || parsed < least || parsed > INT_MAX)
    return DPP_FAIL(error, "%s needs a whole number from %d to %d, not '%s'", name, least, INT_MAX,
                    word);
  *value = (int)parsed;
  return true;
}

static bool parse_number(const char *name, const char *word, double *value, dpf_error *error) {
  char *end = NULL;
  *value = strtod(word, &end);
  if (end != word && !*end && isfinite(*value)) return true;
  return DPP_FAIL(error, "'%s' after %s is neither a finite number nor a keyword (%s)", word, name,
                  dpp_keyword_names().chars);
}

static bool parse_relative(const char *name, const char *word, dpp_relative *relative,
                           dpf_error *error) {
  relative->on = true;
  if (!parse_number(name, word, &relative->level, error)) return false;
  return relative->level >= 0 || DPP_FAIL(error, "%s needs 0 or more, not '%s'", name, word);
}

/* The keyword's value if there is one, else the variable's, else the first choice. */
static bool choose(const char *name, const char *word, const char *variable,
                   const char *const *choices, int count, int *choice, dpf_error *error) {
  if (!word) {
    name = variable;
    word = getenv(variable);
    if (!word || !*word) word = choices[0];
  }
  *choice = dpp_find(word, choices, count);
  return *choice >= 0 || DPP_FAIL(error, "%s is '%s', but must be one of: %s", name, word,
                                  dpp_join(choices, count).chars);
}

static bool conflict(const char *first, const char *second, dpf_error *error) {
  return DPP_FAIL(error, "%s and %s cannot be used together", first, second);
}

static bool parse_source(dpp_source *source, dpp_source_kind kind, const char *name,
                         const char *const *values, int count, dpf_error *error) {
  if (kind == DPP_FROM_VALUES && count == 0) return true; /* templates leave the values empty */
  if (source->kind != DPP_FROM_NOWHERE && source->kind != kind)
    return conflict(source->keyword, name, error);
  source->kind = kind;
  source->keyword = name;
  source->index = 0;
  if (kind != DPP_FROM_VALUES) {
    source->id = values[0];
    return count == 1 ||
           parse_integer("the index of fparam_from_fix", values[1], 1, &source->index, error);
  }
  source->count = count;
  if (!dpp_buffer_reserve(&source->given, count, error)) return false;
  for (int i = 0; i < count; i++)
    if (!parse_number(name, values[i], &source->given.values[i], error)) return false;
  return true;
}

typedef struct {
  const char *device, *precision;
} chosen_words;

static bool parse_keyword(dpp_keywords *keywords, chosen_words *chosen, keyword key,
                          const char *const *values, int count, dpf_error *error) {
  const char *name = syntax[key].name;
  if (count < syntax[key].least_values) return DPP_FAIL(error, "%s needs a value", name);
  if (count > syntax[key].most_values)
    return DPP_FAIL(error, "unknown keyword '%s' after %s; the keywords are: %s",
                    values[syntax[key].most_values], name, dpp_keyword_names().chars);
  switch (key) {
    case OUT_FREQ:
      return parse_integer(name, values[0], 0, &keywords->out_freq, error);
    case RELATIVE:
      return parse_relative(name, values[0], &keywords->relative_force, error);
    case RELATIVE_V:
      return parse_relative(name, values[0], &keywords->relative_virial, error);
    case FPARAM:
      return parse_source(&keywords->fparam, DPP_FROM_VALUES, name, values, count, error);
    case FPARAM_FROM_COMPUTE:
      return parse_source(&keywords->fparam, DPP_FROM_COMPUTE, name, values, count, error);
    case FPARAM_FROM_FIX:
      return parse_source(&keywords->fparam, DPP_FROM_FIX, name, values, count, error);
    case APARAM:
      return parse_source(&keywords->aparam, DPP_FROM_VALUES, name, values, count, error);
    case APARAM_FROM_COMPUTE:
      return parse_source(&keywords->aparam, DPP_FROM_COMPUTE, name, values, count, error);
    case TTM:
      return parse_source(&keywords->aparam, DPP_FROM_TTM, name, values, count, error);
    case CHARGE_SPIN:
      return parse_source(&keywords->charge_spin, DPP_FROM_VALUES, name, values, count, error);
    case HEAD:
      keywords->head = values[0];
      return true;
    case OUT_FILE:
      keywords->out_file = values[0];
      return true;
    case ATOMIC:
      keywords->atomic = true;
      return true;
    case PRECISION:
      chosen->precision = values[0];
      return true;
    case DEVICE:
      chosen->device = values[0];
      return true;
    default:
      return true;
  }
}

static bool settle_choices(dpp_keywords *keywords, const chosen_words *chosen, dpf_error *error) {
  int device = 0, precision = 0, neighbors = 0, batches = 0;
  const bool ok =
      choose("device", chosen->device, "DPFORCE_DEVICE", devices, COUNT(devices), &device, error) &&
      choose("precision", chosen->precision, "DPFORCE_PRECISION", precisions, COUNT(precisions),
             &precision, error) &&
      choose(NULL, NULL, "DPFORCE_NEIGHBORS", neighbor_sources, COUNT(neighbor_sources), &neighbors,
             error) &&
      choose(NULL, NULL, "DPFORCE_BATCH_PARTITIONS", batch_choices, COUNT(batch_choices), &batches,
             error);
  keywords->device = (dpf_device)device;
  keywords->precision = (dpf_precision)precision;
  keywords->neighbors = (dpp_neighbors)neighbors;
  keywords->batches = (dpp_batches)batches;
  return ok;
}

bool dpp_keywords_parse(dpp_keywords *keywords, const char *const *arguments, int count,
                        dpf_error *error) {
  keywords->out_freq = 100;
  keywords->out_file = "model_devi.out";
  keywords->model_count = count_until_keyword(arguments, count);
  if (keywords->model_count == 0) return DPP_FAIL(error, "the first argument must be a model file");
  if (!dpp_words_add(&keywords->arguments, arguments, count, error)) return false;

  const char *const *words = dpp_words_view(&keywords->arguments);
  chosen_words chosen = {0};
  for (int at = keywords->model_count; at < count;) {
    const keyword key = (keyword)find_keyword(words[at++]);
    const int value_count = count_until_keyword(words + at, count - at);
    if (!parse_keyword(keywords, &chosen, key, words + at, value_count, error)) return false;
    at += value_count;
  }
  return settle_choices(keywords, &chosen, error);
}

static bool fit_source(dpp_source *source, const char *name, const char *choices, int needed,
                       dpf_error *error) {
  if (source->kind == DPP_FROM_NOWHERE)
    return needed == 0 ||
           DPP_FAIL(error, "the model takes %d %s value(s); use one of: %s", needed, name, choices);
  if (source->kind == DPP_FROM_TTM) source->count = 1;
  if (source->kind == DPP_FROM_COMPUTE || source->kind == DPP_FROM_FIX) source->count = needed;
  if (needed == 0)
    return DPP_FAIL(error, "%s is given, but the model takes no %s", source->keyword, name);
  return source->count == needed ||
         DPP_FAIL(error, "the model takes %d %s value(s), but %s gives %d", needed, name,
                  source->keyword, source->count);
}

static bool fit_charge_spin(dpp_source *source, const dpf_model_info *model, dpf_error *error) {
  return (source->kind == DPP_FROM_NOWHERE && model->default_charge_spin) ||
         fit_source(source, "charge_spin", "charge_spin", model->takes_charge_spin ? 2 : 0, error);
}

bool dpp_keywords_fit_model(dpp_keywords *keywords, const dpf_model_info *model, dpf_error *error) {
  if (keywords->head && !model->head)
    return DPP_FAIL(error, "head is given, but no model is a multi-task checkpoint");
  if (!fit_charge_spin(&keywords->charge_spin, model, error)) return false;
  dpp_source *fparam = &keywords->fparam, *aparam = &keywords->aparam;
  if (aparam->kind == DPP_FROM_TTM && model->aparam_count == 0 && model->fparam_count > 0) {
    if (fparam->kind != DPP_FROM_NOWHERE) return conflict(fparam->keyword, aparam->keyword, error);
    *fparam = *aparam;
    *aparam = (dpp_source){0};
  }
  const bool by_default = fparam->kind == DPP_FROM_NOWHERE && model->default_fparam;
  return (by_default ||
          fit_source(fparam, "fparam", "fparam fparam_from_compute fparam_from_fix ttm",
                     model->fparam_count, error)) &&
         fit_source(aparam, "aparam", "aparam aparam_from_compute ttm", model->aparam_count, error);
}

void dpp_keywords_clear(dpp_keywords *keywords) {
  dpp_words_clear(&keywords->arguments);
  dpp_buffer_free(&keywords->fparam.given);
  dpp_buffer_free(&keywords->aparam.given);
  dpp_buffer_free(&keywords->charge_spin.given);
  *keywords = (dpp_keywords){0};
}
