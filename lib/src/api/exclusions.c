#include "api/exclusions.h"

#include "base/arguments.h"

static dpf_status check_type_pairs(const bool *pairs, size_t type_count, dpf_error *error) {
  for (size_t a = 0; pairs && a < type_count; a++)
    for (size_t b = 0; b < a; b++)
      DPF_REQUIRE(pairs[a * type_count + b] == pairs[b * type_count + a], error,
                  "type_pairs excludes types %zu and %zu in one order only", b, a);
  return DPF_OK;
}

static dpf_status check_rules(const dpf_exclusions *given, const dpf_atoms *atoms,
                              dpf_error *error) {
  DPF_REQUIRE(given->rule_count >= 0, error, "rule_count is %d", given->rule_count);
  DPF_REQUIRE(given->rule_count == 0 || (given->rules && (given->groups || atoms->count == 0)),
              error, "the exclusions have a rule_count, but no rules or no groups");
  DPF_REQUIRE(!given->molecules || atoms->id_size == 4 || atoms->id_size == 8, error,
              "id_size, which is that of molecules too, is %d, not 4 or 8", atoms->id_size);
  for (int r = 0; r < given->rule_count; r++) {
    const dpf_molecule_rule which = given->rules[r].molecules;
    DPF_REQUIRE((unsigned)which <= DPF_BETWEEN_MOLECULES, error, "%d is not a dpf_molecule_rule",
                (int)which);
    DPF_REQUIRE(which == DPF_ANY_MOLECULES || given->molecules || atoms->count == 0, error,
                "rule %d of the exclusions needs molecules", r);
  }
  return DPF_OK;
}

dpf_status dpf_check_exclusions(const dpf_frame *frame, int type_count, dpf_error *error) {
  const dpf_exclusions *given = frame->exclusions;
  if (!given) return DPF_OK;
  DPF_REQUIRE_KNOWN_FIELDS(dpf_exclusions, given, error);
  DPF_REQUIRE(!frame->atoms.list, error,
              "a frame with a list takes no exclusions; leave those pairs out of the list");
  DPF_REQUIRE(!frame->atoms.on_device, error, "exclusions need the atoms in host memory");
  DPF_TRY(check_rules(given, &frame->atoms, error));
  return frame->change == DPF_ATOMS_NEW ? check_type_pairs(given->type_pairs, type_count, error)
                                        : DPF_OK;
}
