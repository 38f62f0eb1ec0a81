#include "setup/committee.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "setup/keywords.h"
#include "support/accents.h"

/* Every word before the first keyword is taken for a path, a misspelt keyword too. */
static bool load_file(const char *path, bool could_be_keyword, dpf_model **model,
                      dpf_error *error) {
  struct stat status;
  if (could_be_keyword && stat(path, &status) != 0 && errno == ENOENT)
    return DPP_FAIL(error, "'%s' is neither a model file nor a keyword; the keywords are: %s", path,
                    dpp_keyword_names().chars);
  return dpf_model_load(path, model, error) == DPF_OK;
}

static bool measure_file(const char *path, int *size, dpf_error *error) {
  struct stat status;
  if (stat(path, &status) != 0) return DPP_FAIL(error, "%s: %s", path, strerror(errno));
  if (status.st_size > INT_MAX) return DPP_FAIL(error, "%s is too large to send over MPI", path);
  *size = (int)status.st_size;
  return true;
}

static bool read_file(const char *path, char *bytes, int size, dpf_error *error) {
  FILE *file = fopen(path, "rb");
  const bool ok = file && fread(bytes, 1, size, file) == (size_t)size;
  if (file) (void)fclose(file);
  return ok || DPP_FAIL(error, "%s cannot be read again for the other ranks", path);
}

/* Gives the other ranks the model that rank 0 has loaded. */
static bool share_model(const char *path, dpf_model **model, const dpp_host *host,
                        dpf_error *error) {
  const bool reader = host->rank == 0;
  int size = 0;
  if (!dpp_all_ok(host, !reader || measure_file(path, &size, error), error)) return false;
  host->broadcast(host->context, &size, sizeof size, 0);
  char *bytes = malloc((size_t)size + 1);
  bool ok = bytes ? !reader || read_file(path, bytes, size, error) : DPP_OUT_OF_MEMORY(error);
  ok = dpp_all_ok(host, ok, error);
  if (ok) {
    host->broadcast(host->context, bytes, size, 0);
    ok = reader || dpf_model_parse(bytes, size, path, model, error) == DPF_OK;
    ok = dpp_all_ok(host, ok, error);
  }
  free(bytes);
  return ok;
}

static dpp_text describe_types(const dpf_model_info *model) {
  if (model->type_names) return dpp_join(model->type_names, model->type_count);
  dpp_text text = {0};
  dpp_append(&text, "%d without names", model->type_count);
  return text;
}

static bool same_types(const dpf_model_info *a, const dpf_model_info *b) {
  if (a->type_count != b->type_count) return false;
  for (int t = 0; a->type_names && b->type_names && t < a->type_count; t++)
    if (strcmp(a->type_names[t], b->type_names[t]) != 0) return false;
  return true;
}

static bool check_member(const dpf_model_info *first, const char *first_path,
                         const dpf_model_info *member, const char *path, dpf_error *error) {
  if (!same_types(first, member))
    return DPP_FAIL(error, "the models' type maps differ: %s has %s, but %s has %s", first_path,
                    describe_types(first).chars, path, describe_types(member).chars);
  if (first->fparam_count != member->fparam_count || first->aparam_count != member->aparam_count)
    return DPP_FAIL(error, "%s takes %d fparam and %d aparam values, but %s takes %d and %d",
                    first_path, first->fparam_count, first->aparam_count, path,
                    member->fparam_count, member->aparam_count);
  return true;
}

bool dpp_committee_load(dpp_committee *committee, const char *const *paths, int count,
                        const dpp_host *host, dpf_error *error) {
  committee->models = calloc(count, sizeof(dpf_model *));
  if (committee->models) committee->count = count;
  if (!dpp_all_ok(host, committee->models || DPP_OUT_OF_MEMORY(error), error)) return false;

  for (int m = 0; m < committee->count; m++) {
    dpf_model **model = &committee->models[m];
    dpp_path path = {""};
    const bool loaded = host->rank != 0 || (dpp_restore_accents(paths[m], &path, error) &&
                                            load_file(path.chars, m > 0, model, error));
    if (!dpp_all_ok(host, loaded, error)) return false;
    if (host->rank_count > 1 &&
        !share_model(host->rank == 0 ? path.chars : paths[m], model, host, error))
      return false;
    const dpf_model_info member = dpf_model_describe(*model);
    if (m == 0) committee->info = member;
    if (!check_member(&committee->info, paths[0], &member, paths[m], error)) return false;
    committee->info.rcut = fmax(committee->info.rcut, member.rcut);
    if (!member.default_fparam) committee->info.default_fparam = NULL;
  }
  return true;
}

void dpp_committee_clear(dpp_committee *committee) {
  for (int m = 0; m < committee->count; m++) dpf_model_free(committee->models[m]);
  free(committee->models);
  *committee = (dpp_committee){0};
}
