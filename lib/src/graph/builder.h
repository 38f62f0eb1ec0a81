/* What a model's forward program is written with. ops.h gives each op's formula. Weights are
 * [inputs][outputs], and must outlive the program. */
#ifndef DPF_GRAPH_BUILDER_H
#define DPF_GRAPH_BUILDER_H

#include <setjmp.h>

#include "graph/functions.h"
#include "graph/program.h"

typedef struct dpf_builder {
  const dpf_model *model;
  const dpf_active_types *active_types;
  dpf_program *program;
  dpf_sequence *sequence;  /* the one that grows */
  int layer;               /* a model raises it at the start of each of its layers */
  dpf_array displacements; /* [edges of set 0][3]; only its gradient exists */
  jmp_buf out_of_memory;
} dpf_builder;

/* Zeros that last as long as the program. Never NULL: it jumps to `out_of_memory`. */
void *dpf_take(dpf_builder *b, size_t count, size_t item_size);
double *dpf_filled(dpf_builder *b, int count, double value);
/* `values` times `factor`; NULL stands for ones. */
double *dpf_scaled(dpf_builder *b, const double *values, size_t count, double factor);
/* The rows of a [type_count][width] table for the active types in use. */
double *dpf_rows_by_active_type(dpf_builder *b, const double *table, int width);

static inline dpf_shape dpf_shape_of(const dpf_builder *b, dpf_array array) {
  return b->sequence->shapes[array];
}
static inline int dpf_width_of(const dpf_builder *b, dpf_array array) {
  return dpf_shape_of(b, array).width;
}
static inline dpf_operand dpf_as_is(dpf_array array) { return (dpf_operand){array, DPF_SAME_ROW}; }

/* The rows that dpf_exchange gives, and that DPF_TO_SOURCE reads. */
static inline int dpf_source_rows(const dpf_builder *b) {
  return b->program->options.exchanges ? DPF_SOURCES : DPF_OWNED;
}

typedef struct {
  dpf_array of[DPF_GEOMETRY_OUTPUTS];
} dpf_geometry_arrays;

/* What is never read is never computed. */
dpf_geometry_arrays dpf_geometry(dpf_builder *b, int edge_set);
dpf_array dpf_lookup(dpf_builder *b, int rows, dpf_lookup_key key, int width, const double *table);

typedef struct {
  dpf_array x; /* if there is none, `near` gives the rows */
  const double *weights;
  int outputs; /* of a piece */
  int pieces;  /* of a row; 0 for one */
  int degrees; /* if pieces are coefficients, and the weights [degree][input][output] */
  const double *bias;
  dpf_operand near, far;
  dpf_activation activation;
  const double *scale, *shift;
  dpf_array residual;
} dpf_linear_terms;

dpf_array dpf_linear(dpf_builder *b, dpf_linear_terms terms);
/* A layer of a net, with `near` and `far` added before the activation. */
dpf_array dpf_net_layer(dpf_builder *b, dpf_array x, const dpf_layer *layer, dpf_operand near,
                        dpf_operand far);

typedef struct {
  int rows;
  dpf_operand x, y;
  dpf_array weight;
  const double *scale;
  int width; /* needed only without x */
  dpf_map_kind sum_by;
  dpf_array residual;
} dpf_product_terms;

dpf_array dpf_product(dpf_builder *b, dpf_product_terms terms);
dpf_array dpf_dot(dpf_builder *b, int rows, dpf_operand x, dpf_operand y, dpf_array residual);
/* For each angle, of its two edges' rows. */
dpf_array dpf_pair_dots(dpf_builder *b, dpf_array x);
dpf_array dpf_concatenate(dpf_builder *b, dpf_array left, dpf_array right);
/* `own` is on the edges of `vector`, and `of_sources` on sources. Either may be absent. */
dpf_array dpf_symmetrize(dpf_builder *b, dpf_array vector, dpf_array own, dpf_array of_sources,
                         int axis, double factor);
/* `queries` is [heads][width of x]. */
dpf_array dpf_self_attention(dpf_builder *b, dpf_array x, dpf_array queries, dpf_array vector,
                             dpf_array weight, bool gated);

typedef struct {
  int centered;          /* columns */
  const double *weights; /* NULL for the mean */
  double variance_floor;
  const double *scale, *shift;
  dpf_array residual;
} dpf_norm_terms;

dpf_array dpf_layer_norm(dpf_builder *b, dpf_array x, dpf_norm_terms terms);

/* `parameters` are one for each output, if the function has any. */
typedef struct {
  dpf_function kind;
  int count;
  double factor;
  const double *parameters;
} dpf_function_terms;

dpf_array dpf_apply(dpf_builder *b, dpf_array x, dpf_function_terms function);
dpf_array dpf_frame_along(dpf_builder *b, dpf_array vector);
dpf_array dpf_softmax(dpf_builder *b, dpf_array logits, dpf_array weights, const double *rest);
dpf_array dpf_exchange_features(dpf_builder *b, dpf_array x);
/* From sources to owned atoms: each ghost's row is added to its owner's. */
dpf_array dpf_sum_onto_owners(dpf_builder *b, dpf_array x);

/* ---- For the passes that follow the forward program ---- */

/* A list has room up to the next power of two. */
void *dpf_with_one_spare(dpf_builder *b, void *items, int count, size_t item_size);
dpf_array dpf_add_array(dpf_builder *b, int rows, int width);
void dpf_add_op(dpf_builder *b, dpf_op op);
/* Gives a convolution, either way, its DPF_TILE_SUMS. */
void dpf_add_room_for_tiles(dpf_builder *b, dpf_op *op);
/* 0 if it has no values. */
int dpf_add_constant(dpf_builder *b, dpf_constant constant);
int dpf_add_vector(dpf_builder *b, const double *values, int count);
int dpf_add_matrix(dpf_builder *b, const double *values, int rows, int columns);
int dpf_add_transposed(dpf_builder *b, int constant);
/* The kind of row that `map` leads to. */
int dpf_mapped_rows(const dpf_builder *b, int rows, dpf_map_kind map);

#endif
