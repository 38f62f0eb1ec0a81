#include "handle.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NO_HANDLE "there is no model: its handle is a null pointer"

/* What stands for a string that there is no memory for. */
static const char out_of_memory[] = "out of host memory";

static void print_error(const char *message) { (void)fprintf(stderr, "dpforce: %s\n", message); }

bool dpc_fail(DP_DeepPot *dp, const char *format, ...) {
  if (dp->error.message[0]) return false;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(dp->error.message, sizeof dp->error.message, format, arguments);
  va_end(arguments);
  dp->error_was_read = false;
  print_error(dp->error.message);
  return false;
}

bool dpc_begin_call(DP_DeepPot *dp) {
  if (!dp) print_error(NO_HANDLE);
  if (!dp || !dp->engine) return false;
  if (dp->error_was_read) dp->error.message[0] = '\0';
  return true;
}

/* The place of a variable's value among `words`, which end with NULL. Unset, it is the first. */
static bool choose(DP_DeepPot *dp, const char *variable, const char *const *words,
                   const char *choices, int *place) {
  const char *value = getenv(variable);
  for (*place = 0; words[*place]; ++*place)
    if (!value || !*value || strcmp(value, words[*place]) == 0) return true;
  return dpc_fail(dp, "%s is \"%s\", not %s", variable, value, choices);
}

static bool make_ready(DP_DeepPot *dp, const dpf_load_options *loading, int gpu_rank) {
  int device, precision;
  if (!choose(dp, "DPFORCE_DEVICE", (const char *[]){"auto", "cpu", "gpu", "reference", NULL},
              "auto, cpu, gpu or reference", &device) ||
      !choose(dp, "DPFORCE_PRECISION", (const char *[]){"model", "double", "mixed", NULL},
              "model, double or mixed", &precision))
    return false;
  dpf_error error;
  if (dpf_model_load_with(loading, &dp->model, &error) != DPF_OK)
    return dpc_fail(dp, "%s", error.message);
  dp->info = dpf_model_describe(dp->model);
  int type_map[DPF_MAX_TYPES + 1];
  for (int type = -1; type < dp->info.type_count; type++)
    type_map[dpc_engine_type(type, dp->info.type_count)] = type;
  const dpf_engine_options options = {.device = (dpf_device)device,
                                      .precision = (dpf_precision)precision,
                                      .gpu_slot = gpu_rank < 0 ? 0 : gpu_rank,
                                      .type_map = type_map,
                                      .type_map_size = dp->info.type_count + 1};
  const dpf_model *model = dp->model;
  return dpf_engine_create(&model, 1, &options, &dp->engine, &error) == DPF_OK ||
         dpc_fail(dp, "%s", error.message);
}

DP_DeepPot *DP_NewDeepPotWithParam2(const char *path, int gpu_rank, const char *content, int size) {
  DP_DeepPot *dp = calloc(1, sizeof *dp);
  const char *head = getenv("DPFORCE_HEAD");
  const dpf_load_options loading = {.path = path,
                                    .bytes = size > 0 ? content : NULL,
                                    .size = size > 0 ? size : 0,
                                    .head = head && *head ? head : NULL};
  if (dp) make_ready(dp, &loading, gpu_rank);
  return dp;
}

DP_DeepPot *DP_NewDeepPotWithParam(const char *path, int gpu_rank, const char *content) {
  if (!content || !*content) return DP_NewDeepPotWithParam2(path, gpu_rank, NULL, 0);
  DP_DeepPot *dp = calloc(1, sizeof *dp);
  if (dp) dpc_fail(dp, "a model's bytes need their size: use DP_NewDeepPotWithParam2");
  return dp;
}

DP_DeepPot *DP_NewDeepPot(const char *path) { return DP_NewDeepPotWithParam2(path, 0, NULL, 0); }

void DP_DeleteDeepPot(DP_DeepPot *dp) {
  if (!dp) return;
  dpf_engine_free(dp->engine);
  dpf_model_free(dp->model);
  free(dp);
}

static const char *join_words(const char *const *words, int count) {
  size_t size = 1;
  for (int w = 0; w < count; w++) size += strlen(words[w]) + 1;
  char *text = calloc(size, 1), *end = text;
  for (int w = 0; text && w < count; w++) end += sprintf(end, "%s%s", w > 0 ? " " : "", words[w]);
  return text ? text : out_of_memory;
}

void DP_DeleteChar(const char *text) {
  if (text != out_of_memory) free((char *)text);
}

const char *DP_DeepPotCheckOK(DP_DeepPot *dp) {
  if (dp) dp->error_was_read = true;
  return join_words((const char *[]){dp ? dp->error.message : NO_HANDLE}, 1);
}

void DP_PrintSummary(const char *prefix) {
  printf("%sdpforce " DPFORCE_VERSION ", in place of DeePMD-kit's library\n", prefix ? prefix : "");
}

static dpf_model_info info_of(const DP_DeepPot *dp) {
  return dp && dp->engine ? dp->info : (dpf_model_info){0};
}

double DP_DeepPotGetCutoff(DP_DeepPot *dp) { return info_of(dp).rcut; }
int DP_DeepPotGetNumbTypes(DP_DeepPot *dp) { return info_of(dp).type_count; }
int DP_DeepPotGetDimFParam(DP_DeepPot *dp) { return info_of(dp).fparam_count; }
int DP_DeepPotGetDimAParam(DP_DeepPot *dp) { return info_of(dp).aparam_count; }
int DP_DeepPotGetDimChgSpin(DP_DeepPot *dp) { return info_of(dp).takes_charge_spin ? 2 : 0; }
bool DP_DeepPotHasDefaultFParam(DP_DeepPot *dp) { return info_of(dp).default_fparam != NULL; }

const char *DP_DeepPotGetTypeMap(DP_DeepPot *dp) {
  const dpf_model_info info = info_of(dp);
  return join_words(info.type_names, info.type_names ? info.type_count : 0);
}

/* Models with spins, or with aparam on ghosts, are refused at load. */
int DP_DeepPotGetNumbTypesSpin(DP_DeepPot *dp) {
  (void)dp;
  return 0;
}

bool DP_DeepPotIsAParamNAll(DP_DeepPot *dp) {
  (void)dp;
  return false;
}

double DP_DeepBaseModelGetCutoff(DP_DeepBaseModel *dp) { return DP_DeepPotGetCutoff(dp); }
int DP_DeepBaseModelGetNumbTypes(DP_DeepBaseModel *dp) { return DP_DeepPotGetNumbTypes(dp); }
int DP_DeepBaseModelGetNumbTypesSpin(DP_DeepBaseModel *dp) {
  return DP_DeepPotGetNumbTypesSpin(dp);
}
const char *DP_DeepBaseModelGetTypeMap(DP_DeepBaseModel *dp) { return DP_DeepPotGetTypeMap(dp); }
