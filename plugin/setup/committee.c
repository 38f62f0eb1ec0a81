#include "setup/committee.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "setup/model_sharing.h"
#include "support/accents.h"
#include "support/hash.h"

/* Every word before the first keyword is taken for a path, a misspelt keyword too. */
static bool find_file(const char *word, bool could_be_keyword, dpp_path *path, dpf_error *error) {
  struct stat status;
  if (!dpp_restore_accents(word, path, error)) return false;
  if (could_be_keyword && stat(path->chars, &status) != 0 && errno == ENOENT)
    return DPP_FAIL(error, "'%s' is neither a model file nor a keyword; the keywords are: %s",
                    path->chars, dpp_keyword_names().chars);
  return true;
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

/* Each member keeps its own defaults, so these only say whether every one has them. */
static void add_needs(dpp_committee *committee, const dpf_model_info *member) {
  dpf_model_info *all = &committee->info;
  all->rcut = fmax(all->rcut, member->rcut);
  if (!member->default_fparam) all->default_fparam = NULL;
  if (member->takes_charge_spin && (!all->takes_charge_spin || !member->default_charge_spin))
    all->default_charge_spin = member->default_charge_spin;
  all->takes_charge_spin |= member->takes_charge_spin;
  if (!all->head) all->head = member->head;
  committee->passes_messages |= member->passes_messages;
  committee->has_long_range |= member->long_range != NULL;
}

static uint64_t hash_file(uint64_t hash, const dpp_path *path) {
  struct stat status = {0};
  (void)stat(path->chars, &status); /* loading says what is wrong */
  return DPP_HASH_ALL(hash, status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                      status.st_ctim.tv_nsec);
}

/* The file may be replaced meanwhile, so it counts both before and after. */
static bool load_member(dpp_committee *committee, int m, const dpp_path *path, const char *head,
                        const dpp_host *host, dpf_error *error) {
  const uint64_t before = hash_file(committee->sources, path);
  if (!dpp_load_everywhere(path->chars, head, &committee->models[m], host, error)) return false;
  committee->sources = dpp_hash_text(hash_file(before, path), head ? head : "");
  return true;
}

bool dpp_committee_load(dpp_committee *committee, const dpp_keywords *keywords,
                        const dpp_host *host, dpf_error *error) {
  const char *const *paths = dpp_words_view(&keywords->arguments);
  const char *head = keywords->head ? keywords->head : getenv("DPFORCE_HEAD");
  committee->models = calloc(keywords->model_count, sizeof(dpf_model *));
  if (committee->models) committee->count = keywords->model_count;
  if (!dpp_all_ok(host, committee->models || DPP_OUT_OF_MEMORY(error), error)) return false;

  for (int m = 0; m < committee->count; m++) {
    dpp_path path = {""};
    if (!dpp_all_ok(host, host->rank != 0 || find_file(paths[m], m > 0, &path, error), error) ||
        !load_member(committee, m, &path, head, host, error))
      return false;
    const dpf_model_info member = dpf_model_describe(committee->models[m]);
    if (m == 0) committee->info = member;
    if (!check_member(&committee->info, paths[0], &member, paths[m], error)) return false;
    add_needs(committee, &member);
  }
  return true;
}

void dpp_committee_clear(dpp_committee *committee) {
  for (int m = 0; m < committee->count; m++) dpf_model_free(committee->models[m]);
  free(committee->models);
  *committee = (dpp_committee){0};
}
