/* Which pairs a dpf_exclusions hides: the one rule of the CPU and the GPU. */
#ifndef DPF_FORMULAS_EXCLUSIONS_H
#define DPF_FORMULAS_EXCLUSIONS_H

#include "base/portable.h"
#include "formulas/keys.h"

/* What the rules read of an atom. */
typedef struct {
  int64_t molecule;
  int groups, type; /* the caller's type */
} dpf_labels;

typedef struct {
  const dpf_labels *labels; /* by atom */
  const bool *type_pairs;
  const dpf_group_rule *rules;
  int type_count, rule_count;
} dpf_pair_test;

/* A type that is out of range fails the call elsewhere. */
DPF_INLINE dpf_labels dpf_labels_of(const dpf_frame *frame, int type_count, int atom) {
  const dpf_exclusions *given = frame->exclusions;
  const int type = frame->atoms.types[atom];
  const dpf_labels labels = {
      given->molecules ? dpf_atom_id(given->molecules, frame->atoms.id_size, atom) : 0,
      given->groups ? given->groups[atom] : 0, type >= 0 && type < type_count ? type : 0};
  return labels;
}

DPF_INLINE bool dpf_is_excluded(const dpf_pair_test *test, dpf_labels a, dpf_labels b) {
  bool excluded = test->type_pairs && test->type_pairs[(size_t)a.type * test->type_count + b.type];
  const dpf_molecule_rule spared =
      a.molecule == b.molecule ? DPF_BETWEEN_MOLECULES : DPF_IN_MOLECULE;
  for (int r = 0; r < test->rule_count; r++) {
    const dpf_group_rule rule = test->rules[r];
    excluded |= rule.molecules != spared && ((a.groups & rule.first && b.groups & rule.second) ||
                                             (a.groups & rule.second && b.groups & rule.first));
  }
  return excluded;
}

#endif
