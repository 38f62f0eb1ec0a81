/* The arguments of pair_style, and the environment variables that stand in for them. */
#ifndef DPP_SETUP_KEYWORDS_H
#define DPP_SETUP_KEYWORDS_H

#include "support/buffer.h"
#include "support/text.h"

typedef enum { DPP_NEIGHBORS_AUTO, DPP_NEIGHBORS_LAMMPS, DPP_NEIGHBORS_OWN } dpp_neighbors;
typedef enum { DPP_BATCHES_AUTO, DPP_BATCHES_NEVER, DPP_BATCHES_ALWAYS } dpp_batches;

typedef enum {
  DPP_FROM_NOWHERE,
  DPP_FROM_VALUES,
  DPP_FROM_COMPUTE,
  DPP_FROM_FIX,
  DPP_FROM_TTM
} dpp_source_kind;

/* Where fparam, aparam or charge_spin comes from. */
typedef struct {
  dpp_source_kind kind;
  const char *keyword;
  const char *id; /* of the compute or fix */
  int index;      /* from 1, into a fix's vector; 0 for its scalar */
  int count;      /* of values */
  dpp_buffer given;
} dpp_source;

typedef struct {
  bool on;
  double level;
} dpp_relative;

typedef struct {
  dpp_words arguments; /* the first model_count are paths; the strings below point in here */
  int model_count;
  const char *head; /* or NULL */
  dpf_device device;
  dpf_precision precision;
  dpp_neighbors neighbors;
  dpp_batches batches;
  int out_freq;
  const char *out_file;
  bool atomic;
  dpp_relative relative_force, relative_virial;
  dpp_source fparam, aparam, charge_spin;
} dpp_keywords;

/* `keywords` must be all zeros, and needs dpp_keywords_clear even after a failure. */
bool dpp_keywords_parse(dpp_keywords *keywords, const char *const *arguments, int count,
                        dpf_error *error);
/* Checks that the model has one source for each parameter that it takes, and none for others. */
bool dpp_keywords_fit_model(dpp_keywords *keywords, const dpf_model_info *model, dpf_error *error);
void dpp_keywords_clear(dpp_keywords *keywords);

dpp_text dpp_keyword_names(void);
const char *dpp_precision_name(dpf_precision precision);

#endif
