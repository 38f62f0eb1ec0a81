#include "setup/type_map.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/elements.h"

static bool find_element(const char *name, const dpf_model_info *model, int *type,
                         dpf_error *error) {
  *type = model->type_names ? dpp_find(name, model->type_names, model->type_count) : -1;
  if (*type >= 0 || strcmp(name, "NULL") == 0) return true;
  if (!model->type_names)
    return DPP_FAIL(error, "the model has no type map to find '%s' in; use pair_coeff * * alone",
                    name);
  return DPP_FAIL(error, "element '%s' is not in the model; the choices are: NULL %s", name,
                  dpp_join(model->type_names, model->type_count).chars);
}

static void warn_of_unnamed_choice(int type_count, const dpf_model_info *model,
                                   const dpp_host *host) {
  if (model->type_count <= type_count || !model->type_names) return;
  dpp_text text = {0};
  dpp_append(&text,
             "pair_coeff names no elements, so the atom types are the first %d of the model's "
             "%d: %s",
             type_count, model->type_count, dpp_join(model->type_names, type_count).chars);
  host->warn(host->context, text.chars);
}

bool dpp_type_map_build(dpp_type_map *map, int type_count, const dpp_words *names,
                        const dpf_model_info *model, const dpp_host *host, dpf_error *error) {
  dpp_type_map_clear(map);
  map->model_types = malloc(((size_t)type_count + 1) * sizeof *map->model_types);
  if (!map->model_types) return DPP_OUT_OF_MEMORY(error);
  map->type_count = type_count;
  map->by_name = names->count > 0;
  map->can_name = model->type_names != NULL;
  map->given_count = map->by_name ? names->count : model->type_count;
  for (int t = 0; t <= type_count; t++)
    map->model_types[t] = names->count == 0 && t <= model->type_count ? t - 1 : -1;
  for (int i = 0; i < names->count; i++) {
    int type = -1;
    if (!find_element(names->words[i], model, &type, error)) return false;
    if (i < type_count) map->model_types[i + 1] = type;
  }
  if (!map->by_name) warn_of_unnamed_choice(type_count, model, host);
  return true;
}

dpp_text dpp_type_map_describe(const dpp_type_map *map, const dpf_model_info *model) {
  dpp_text text = {0};
  for (int t = 1; t <= map->type_count; t++) {
    const int type = map->model_types[t];
    dpp_append(&text, t > 1 ? ", %d = " : "%d = ", t);
    if (type < 0 || model->type_names)
      dpp_append(&text, "%s", type < 0 ? "NULL" : model->type_names[type]);
    else dpp_append(&text, "model type %d", type);
  }
  return text;
}

dpp_text dpp_type_map_describe_gap(const dpp_type_map *map, int type) {
  dpp_text text = {0};
  dpp_append(
      &text, "no pair style acts on the atoms of type %d: %s only %d of the %d atom types. %s",
      type, map->by_name ? "pair_coeff names" : "the model covers", map->given_count,
      map->type_count,
      map->can_name ? "Name an element for each type in pair_coeff, and write NULL for those that "
                      "the model is meant to ignore."
                    : "The model has no type map, so NULL cannot be mixed with names. If it is "
                      "meant to ignore them, give them to pair style zero under hybrid/overlay.");
  return text;
}

/* Isotopes pass, unless the mass is just that of another of the model's elements. */
static bool contradicts(double mass, const char *element, const dpf_model_info *model) {
  const double expected = dpp_element_mass(element), offset = fabs(mass - expected);
  if (expected == 0 || offset < 0.5) return false;
  for (int t = 0; t < model->type_count; t++)
    if (fabs(mass - dpp_element_mass(model->type_names[t])) < 0.05) return true;
  return offset > fmax(2.1, 0.1 * expected);
}

bool dpp_type_map_doubts_masses(const dpp_type_map *map, const dpf_model_info *model,
                                const double *masses, double dalton, const dpp_host *host) {
  dpp_text text = {0};
  for (int t = 1; model->type_names && t <= map->type_count; t++) {
    if (map->model_types[t] < 0) continue;
    const char *element = model->type_names[map->model_types[t]];
    if (!contradicts(masses[t] / dalton, element, model)) continue;
    dpp_append(&text, "%s atom type %d is %s (%g g/mol) but has mass %g g/mol",
               *text.chars ? ";" : "masses contradict the type map:", t, element,
               dpp_element_mass(element), masses[t] / dalton);
  }
  if (*text.chars) host->warn(host->context, text.chars);
  return *text.chars;
}

void dpp_type_map_clear(dpp_type_map *map) {
  free(map->model_types);
  *map = (dpp_type_map){0};
}
