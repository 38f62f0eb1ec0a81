/* The arguments of fix dplr. */
#ifndef DPP_TENSORS_DPLR_KEYWORDS_H
#define DPP_TENSORS_DPLR_KEYWORDS_H

#include "support/text.h"

typedef struct {
  double value;
  const char *variable; /* its name, or NULL */
} dpp_field_component;

typedef struct {
  dpp_words arguments; /* the strings below point in here */
  const char *model;
  int *site_type_of;  /* by atom type: that of its sites, or 0 */
  bool *is_site_type; /* by atom type */
  bool *is_site_bond; /* by bond type */
  dpp_field_component field[3];
  bool has_field;
  int pair_index; /* from 1, or 0 for all of the pair style's instances */
} dpp_dplr_keywords;

/* `keywords` must be all zeros, and needs dpp_dplr_keywords_clear even after a failure. */
bool dpp_dplr_keywords_parse(dpp_dplr_keywords *keywords, const char *const *arguments, int count,
                             int type_count, int bond_type_count, dpf_error *error);
void dpp_dplr_keywords_clear(dpp_dplr_keywords *keywords);

#endif
