/* dpforce info: what a model is. The text is a plain view of the JSON. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "dpforce.h"

/* A cutoff that went through float32 shows as it was typed. */
#define DIGITS JSON_REAL_PRECISION(7)

/* Paths and names need not be UTF-8, as JSON must be. */
static json_t *text_of(const char *text) {
  json_t *valid = json_string(text);
  if (valid) return valid;
  char *ascii = strdup(text);
  for (char *at = ascii; at && *at; at++)
    if ((unsigned char)*at > 127) *at = '?';
  valid = json_string(ascii);
  free(ascii);
  return valid;
}

static json_t *elements_of(const dpf_model_info *model) {
  if (!model->type_names) return json_null();
  json_t *names = json_array();
  for (int t = 0; t < model->type_count; t++)
    json_array_append_new(names, text_of(model->type_names[t]));
  return names;
}

/* `sel` is one number where all types share it, as in a training input. */
static json_t *describe_part(const dpf_part_info *part, int type_count) {
  json_t *sel = part->shares_sel ? json_integer(part->sel[0]) : json_array();
  for (int t = 0; !part->shares_sel && t < type_count; t++)
    json_array_append_new(sel, json_integer(part->sel[t]));
  return json_pack("{ss sf sf so so*}", "kind", part->kind, "rcut", part->rcut, "rcut_smth",
                   part->rcut_smth, "sel", sel, "attention_layers",
                   part->attention_layers > 0 ? json_integer(part->attention_layers) : NULL);
}

/* NULL, which leaves the line out, if there are none. */
static json_t *numbers_of(const double *values, int count) {
  json_t *numbers = values ? json_array() : NULL;
  for (int v = 0; numbers && v < count; v++) json_array_append_new(numbers, json_real(values[v]));
  return numbers;
}

/* By name, or else by number. */
static json_t *selected_types_of(const dpf_model_info *model) {
  json_t *types = json_array();
  for (int t = 0; t < model->type_count; t++)
    if (model->sel_type[t])
      json_array_append_new(types,
                            model->type_names ? text_of(model->type_names[t]) : json_integer(t));
  return types;
}

/* What only tensor models and DPLR models have. */
static json_t *describe_outputs(const dpf_model_info *model) {
  if (model->tensor_size)
    return json_pack("{ss so}", "output", model->tensor_size == 3 ? "dipole" : "polarizability",
                     "sel_type", selected_types_of(model));
  const dpf_long_range *part = model->long_range;
  if (!part) return json_object();
  const dpf_model_info dipole = dpf_model_describe(part->dipole);
  return json_pack("{ss so so so sf sf sf}", "long_range", "dipole_charge", "site_types",
                   selected_types_of(&dipole), "atom_charges",
                   numbers_of(part->atom_charges, model->type_count), "site_charges",
                   numbers_of(part->site_charges, model->type_count), "dipole_rcut", dipole.rcut,
                   "ewald_beta", part->ewald_beta, "ewald_h", part->ewald_h);
}

static json_t *describe(const dpf_model_info *model) {
  json_t *parts = json_array();
  for (int p = 0; p < model->part_count; p++)
    json_array_append_new(parts, describe_part(&model->parts[p], model->type_count));
  return json_pack("{sb ss si so ss si so* si so* so* so}", "supported", true, "kind", model->kind,
                   "types", model->type_count, "elements", elements_of(model), "precision",
                   model->float32 ? "float32" : "float64", "fparam", model->fparam_count,
                   "default_fparam", numbers_of(model->default_fparam, model->fparam_count),
                   "aparam", model->aparam_count, "charge_spin",
                   model->takes_charge_spin ? json_true() : NULL, "default_charge_spin",
                   numbers_of(model->default_charge_spin, 2), "descriptor", parts);
}

static void print_value(json_t *value) {
  if (json_is_string(value)) printf(" %s", json_string_value(value));
  else if (json_is_number(value)) printf(" %.7g", json_number_value(value));
  else if (json_is_boolean(value)) printf(" %s", json_is_true(value) ? "yes" : "no");
  else if (json_is_null(value)) printf(" not named");
  for (size_t k = 0; k < json_array_size(value); k++) print_value(json_array_get(value, k));
}

static void print_part(json_t *part) {
  const char *name;
  json_t *value;
  json_object_foreach(part, name, value) {
    if (strcmp(name, "kind") == 0) printf("descriptor");
    else printf(", %s", name);
    print_value(value);
  }
  printf("\n");
}

static void print_text(json_t *facts) {
  const char *name;
  json_t *value;
  json_object_foreach(facts, name, value) {
    if (strcmp(name, "descriptor") == 0) {
      for (size_t p = 0; p < json_array_size(value); p++) print_part(json_array_get(value, p));
    } else {
      printf("%-10s", name);
      print_value(value);
      printf("\n");
    }
  }
}

int info_command(const dpf_load_options *source, bool as_json) {
  dpf_model *model;
  dpf_error error;
  const dpf_status status = dpf_model_load_with(source, &model, &error);
  if (status != DPF_OK && status != DPF_ERROR_UNSUPPORTED)
    return complain_of_loading(status, &error);
  json_t *facts;
  if (model) {
    const dpf_model_info info = dpf_model_describe(model);
    facts = describe(&info);
    json_object_update_new(facts, describe_outputs(&info));
    dpf_model_free(model);
  } else {
    facts = json_pack("{sb so}", "supported", false, "reason", text_of(error.message));
  }
  if (!facts) return complain(EXIT_FAILURE, "out of host memory");
  if (!as_json) print_text(facts);
  else if (json_dumpf(facts, stdout, DIGITS) == 0) printf("\n");
  json_decref(facts);
  return status == DPF_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
