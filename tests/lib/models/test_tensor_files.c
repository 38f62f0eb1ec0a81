/* Dipole, polarizability and DPLR files, against DeePMD-kit. */
#include "support/cases.h"

#define TENSORS FIXTURES "tensors"

TEST a_long_range_part_is_never_left_out_unasked(void) {
  dpf_model *model;
  dpf_error error;
  ASSERT(failed_with(DPF_ERROR_UNSUPPORTED, "DPLR",
                     dpf_model_load(TENSORS "/dplr.pb", &model, &error), &error));
  PASS();
}

/* It was made from dipole.pb. */
TEST a_long_range_part_has_its_charges_and_its_dipole_model(void) {
  const dpf_long_range *part = dpf_model_describe(load_model(TENSORS "/dplr.pb")).long_range;
  ASSERT(part && part->ewald_beta == 0.4 && part->ewald_h == 1);
  ASSERT(part->atom_charges[0] == 6 && part->atom_charges[1] == 1);
  ASSERT(part->site_charges[0] == -8 && part->site_charges[1] == 0);
  const dpf_model_info info = dpf_model_describe(part->dipole);
  ASSERT(info.tensor_size == 3 && info.sel_type[0] && !info.sel_type[1] && info.rcut == 5);
  ASSERT_STR_EQ("H", info.type_names[1]);
  test_case given = load_case("../tensors/dipole");
  given.model = (dpf_model *)part->dipole;
  return tensors_match_deepmd(&given);
}

TEST other_models_are_refused_by_name(void) {
  static const char *const files[][2] = {{"dpa3-dipole.pt", "polarizability on DPA-2, DPA-3"},
                                         {"property.pt", "a property fitting"}};
  for (int f = 0; f < COUNT_OF(files); f++) {
    dpf_model *model;
    dpf_error error;
    const dpf_status status =
        dpf_model_load(text(FIXTURES "refused/%s", files[f][0]), &model, &error);
    ASSERT(failed_with(DPF_ERROR_UNSUPPORTED, files[f][1], status, &error));
  }
  PASS();
}

SUITE(tests) {
  RUN_TEST(other_models_are_refused_by_name);
  run_cases_in(TENSORS);
  RUN_TEST(a_long_range_part_is_never_left_out_unasked);
  RUN_TEST(a_long_range_part_has_its_charges_and_its_dipole_model);
}
