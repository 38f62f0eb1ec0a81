/* Models with random weights, and atoms on which they give forces of about 1 eV/A. In a recipe, a
 * zero stands for the default, or for a feature left out. */
#ifndef RANDOM_MODEL_H
#define RANDOM_MODEL_H

#include "model/model.h"
#include "support/outcome.h"

#define RANDOM_RCUT 5.0 /* A: the default, and the largest */

typedef enum {
  AS_NET,
  AS_SMOOTH_TABLE,
  AS_ROUGH_TABLE,
  AS_TABLE_WITH_JUMP,
  AS_FLOAT32_TABLE
} embedding_storage;

typedef struct {
  dpf_form form;
  double rcut, protection;
  int width, axis;
  int sel;         /* of each type; by default, enough */
  int overall_sel; /* with sel by type */
  int shared_slots;
  bool zero_avg, empty_slots_add_nothing;
  dpf_exclusion exclusion; /* between types 0 and 1 */
  bool lacks_an_embedding; /* for centers of type 1 and slots of type 0 */

  dpf_activation_kind activation; /* DPF_LINEAR stands for tanh, unless `linear` */
  bool linear;
  embedding_storage storage;
  int type_inputs; /* how many type vectors the embedding takes: 0, 1 or 2 */
  bool gated;
  dpf_smoothing_kind smoothing;
  dpf_attention attention; /* the sizes and options; the rest is filled in */
} part_recipe;

typedef struct {
  int type_count, part_count;
  part_recipe parts[4];
  dpf_activation_kind activation; /* of the fitting net; as in part_recipe */
  bool linear;
  bool dormant; /* most of its first neurons lie far below 0, and have large weights after them */
  int fitting_width;
  int fparam_count, aparam_count;
  bool short_range;
  dpf_short_range table; /* its part and options; the rest is filled in */

  int centers, neighbors; /* roughly, within RANDOM_RCUT */
  unsigned unused_types;  /* a bit for each type that no atom has */
} model_recipe;

/* The first owned atoms are a lone atom and a dimer. The rest lie in a ball of ghosts. */
enum { LONE_ATOM, DIMER_ATOM, FIRST_CROWDED_ATOM = DIMER_ATOM + 2 };

typedef struct {
  dpf_model *model;
  sample atoms;
} random_case;

random_case make_random_case(model_recipe recipe);

#endif
