/* The ops of a program. An array is rows of one kind by a fixed width, and is written by one op.
 * Array 0 stands for none. Any output may be absent, and each is added to its residual, if it has
 * one. */
#ifndef DPF_GRAPH_OPS_H
#define DPF_GRAPH_OPS_H

#include <stddef.h>

#include "formulas/activation.h"
#include "model/message_passing.h"

typedef int dpf_array;

/* Kinds of row. To the last two, add the number of an edge set. */
enum {
  DPF_OWNED,
  DPF_SOURCES, /* the owned atoms and then, where ranks exchange features, the ghosts */
  DPF_EDGES,   /* by center, nearest first */
  DPF_ANGLES = DPF_EDGES + DPF_MAX_EDGE_SETS, /* every ordered pair of a center's edges */
  DPF_ROW_KINDS = DPF_ANGLES + DPF_MAX_EDGE_SETS
};

DPF_INLINE int dpf_edge_set_of(int rows) {
  return rows < DPF_EDGES ? 0 : (rows - DPF_EDGES) % DPF_MAX_EDGE_SETS;
}

/* From a row of an op to a row of an array. */
typedef enum {
  DPF_SAME_ROW,
  DPF_TO_CENTER, /* from an edge */
  DPF_TO_SOURCE, /* from an edge to its neighbor or, without an exchange, to that one's owner */
  DPF_TO_WIDEST, /* from an edge to the same one in set 0 */
  DPF_TO_FIRST,  /* from an angle to an edge */
  DPF_TO_SECOND,
  DPF_MAP_KINDS
} dpf_map_kind;

typedef struct {
  dpf_array array;
  dpf_map_kind map;
} dpf_operand;

/* Inputs are in capitals. A WEIGHT has one number a row. f is the activation. */
typedef enum {
  /* The outputs of dpf_geometry_output, for each edge. `weights` has avg and std by active type. */
  DPF_GEOMETRY,
  /* The row of the table `weights` that `key` picks. Zeros for an atom that the model ignores. */
  DPF_LOOKUP,
  /* With z = (X * Y) weights + bias + NEAR + FAR: scale f(z) + shift, and its slope by z. With a
   * `count`, a row is that many pieces, each of which goes through the layer; there is then no NEAR
   * or FAR. With `variant` degrees, pieces are coefficients, and each degree has its own weights.
   */
  DPF_LINEAR_LAYER,
  /* scale * WEIGHT * X * Y, summed over the rows that `map` sends to one. */
  DPF_PRODUCT,
  /* The sum over columns of scale * X * Y * GRADIENT. */
  DPF_DOT,
  /* For each center, M = factor * the sum over its edges of VECTOR (x) X. Gives M[:, :count]' M,
   * and M. With Y, the same for that follows in each output. */
  DPF_SYMMETRIZE,
  /* With y = scale f(X weights + NEAR + FAR): X + shift + the first `count` columns of y, where
   * count is 0 or the width of X; and the other columns times WEIGHT, summed as NEAR is gathered.
   * On edges, NEAR is by center and FAR by source. On angles, they are by first and second. */
  DPF_MESSAGE,
  /* For each head of Y, with p = VECTOR[j] . VECTOR[k] and s = WEIGHT[j] WEIGHT[k], the sum over a
   * center's edges k of s p X[k] softmax((Y[j] . X[k] p + DPF_LOGIT_SHIFT) s). The logit has p only
   * if `gated`. The softmax is filled up to sel terms with s = 0. */
  DPF_ATTENTION,
  /* With z = X, less the mean of its first `count` columns in those: scale z / sqrt(factor + the
   * sum of weights z^2) + shift. Those columns' weights are equal. */
  DPF_LAYER_NORM,
  /* An embedding net of graph/embedding.h, on an edge's one number X. `count` is its first width.
   */
  DPF_EMBEDDING,
  /* For each edge j, the sum over its center's edges k of theta G(theta), where G is such a net and
   * theta = X[j] . X[k]. */
  DPF_THREE_BODY,
  /* Rows are blocks of `count` channels. Each block of the output is a sum of listed terms, a
   * factor times a block of X times one of Y. `variant` is a dpf_bilinear_form. `map` may sum by
   * center. It may have a grid, on which the terms amount to a product of functions. */
  DPF_BILINEAR,
  /* The dpf_function `variant` of each column of X, or of its one column, and its slope. */
  DPF_FUNCTION,
  /* 1, and a right-handed frame: X at length 1, and two vectors across it. How those are turned
   * about X is arbitrary, so the energy must not depend on that. */
  DPF_FRAME,
  /* For each column, Y exp(X) / (shift + the sum of that over the center's edges). */
  DPF_SOFTMAX,
  /* X, and for each ghost its owner's. */
  DPF_EXCHANGE,

  /* The next three take an edge's length as Y and its direction as VECTOR. T is a table of Y, with
   * `count` pieces, `factor` to an A. */
  /* For each center and harmonic, the sum over its edges of WEIGHT times that harmonic times T or,
   * with type terms by pair, SiLU(T + those). */
  DPF_RADIAL_SUM,
  /* A stream of models/dpa4.h's convolution, from the sources' X to the centers' sums with WEIGHT.
   * Degrees are mixed by T + FAR + the type terms of both atoms. */
  DPF_CONVOLUTION,
  /* Of the scalars that would enter its layers: their product with a vector, and their mean square.
   */
  DPF_TURNED_SCALARS,

  /* The rest take the inputs of their forward op, and the gradients by its outputs. Output i is the
   * gradient by input i. */
  DPF_GEOMETRY_BACKWARD,   /* input i is by output i, and the one output by the edge's vector */
  DPF_SYMMETRIZE_BACKWARD, /* takes M as SAVED. The gradient by Y has a row for each edge. */
  DPF_MESSAGE_BACKWARD,    /* the gradient by FAR has no residual, and on edges a row for each */
  DPF_ATTENTION_BACKWARD,
  DPF_LAYER_NORM_BACKWARD,
  DPF_EMBEDDING_BACKWARD,
  DPF_THREE_BODY_BACKWARD,
  DPF_FRAME_BACKWARD,
  DPF_SOFTMAX_BACKWARD,
  DPF_EXCHANGE_BACKWARD,
  DPF_RADIAL_SUM_BACKWARD,
  DPF_CONVOLUTION_BACKWARD, /* these two go through the edges by source, and sum X's gradient */
  DPF_TURNED_SCALARS_BACKWARD,
  DPF_OP_KINDS
} dpf_op_kind;

enum {
  DPF_X,
  DPF_Y,
  DPF_WEIGHT,
  DPF_NEAR,
  DPF_VECTOR = DPF_NEAR,
  DPF_FAR,
  DPF_SAVED = DPF_FAR,
  DPF_TILE_SUMS = DPF_FAR, /* an output that only its op reads: parts of sums that span tiles */
  DPF_GRADIENT,            /* by output 0 */
  DPF_SECOND_GRADIENT,
  DPF_OP_SLOTS
};

/* With d the vector to the neighbor, and R = ((w / r, w d / r^2) - avg) / std. */
typedef enum {
  DPF_DISTANCE,        /* r */
  DPF_SWITCH,          /* w */
  DPF_ENV_MAT,         /* R */
  DPF_ENV_RADIAL,      /* R[0] */
  DPF_ENV_VECTOR,      /* R[1:] */
  DPF_SWITCHED_VECTOR, /* w R[1:] */
  DPF_DIRECTION,       /* d / (r + 1e-6) */
  DPF_GEOMETRY_OUTPUTS
} dpf_geometry_output;

DPF_INLINE int dpf_geometry_width(int output) {
  return output == DPF_ENV_MAT ? 4 : output > DPF_ENV_RADIAL ? 3 : 1;
}

typedef enum {
  /* An atom's active type. For an edge, center * active_count + neighbor; for an angle, the same of
   * its two neighbors. */
  DPF_BY_ACTIVE_TYPE,
  DPF_BY_CHARGE, /* the frame's, less DPF_LEAST_CHARGE */
  DPF_BY_SPIN,
  DPF_FPARAM, /* these two have no table but the frame's */
  DPF_APARAM
} dpf_lookup_key;

enum { DPF_LEAST_CHARGE = -100, DPF_CHARGE_COUNT = 200, DPF_SPIN_COUNT = 100 };

/* A back end keeps a matrix or a vector in its working precision, and a table as it is. */
typedef enum { DPF_MATRIX, DPF_VECTOR_OF_REALS, DPF_TABLE } dpf_constant_form;

typedef struct {
  dpf_constant_form form;
  const double *values;
  int rows, columns;
  bool transposed; /* `values` is [columns][rows] */
} dpf_constant;

DPF_INLINE double dpf_entry_of(const dpf_constant *constant, size_t row, size_t column) {
  return constant->values[constant->transposed ? column * constant->rows + row
                                               : row * constant->columns + column];
}

enum { DPF_WEIGHTS, DPF_TRANSPOSED_WEIGHTS, DPF_BIAS, DPF_SCALE, DPF_SHIFT };
enum { DPF_CONSTANT_SLOTS = 6 };
/* Of an embedding net. Its vectors are the first layer's weights, and the other layers' biases. */
enum { DPF_SECOND_WEIGHTS, DPF_THIRD_WEIGHTS, DPF_NET_VECTORS, DPF_FIRST_BIASES };
/* Of a bilinear op, whose terms are in order of output. The first two are tables that hold ints:
 * where each output's terms start, and each term's blocks of X and Y. */
enum {
  DPF_TERM_STARTS,
  DPF_TERM_BLOCKS,
  DPF_TERM_FACTORS,
  DPF_GRID_OF_X,
  DPF_GRID_OF_Y,
  DPF_GRID_TO_OUTPUT
};
/* Of an op with a table. */
enum { DPF_RADIAL_TERMS, DPF_TYPE_TERMS, DPF_CHANNEL_BASIS, DPF_LAYER_WEIGHTS };

/* A grid is on the sphere. A function on the rotations has three parts at each point, f + sqrt(2)
 * (g cos + h sin) of the turn about it. Its matrices' columns are [points / 16][part][16]. Their
 * rows are the blocks for W's row 0, which give f, and then the others, each padded to 16. */
#define DPF_GRID_STILL_INPUTS(lmax) ((((lmax) + 1) * ((lmax) + 1) + 15) / 16 * 16)
#define DPF_GRID_INPUTS(lmax) \
  (DPF_GRID_STILL_INPUTS(lmax) + (2 * (lmax) * ((lmax) + 2) + 15) / 16 * 16)

/* The block that such a row stands for, or -1. */
DPF_INLINE int dpf_grid_input(int row, int lmax) {
  const int turning = row - DPF_GRID_STILL_INPUTS(lmax);
  const int coefficient = turning < 0 ? row : 1 + turning / 2;
  return coefficient >= (lmax + 1) * (lmax + 1)
             ? -1
             : 3 * coefficient + (turning < 0 ? 0 : 1 + turning % 2);
}

typedef enum {
  DPF_BY_CHANNEL, /* Y may be absent */
  DPF_SCALING,    /* a block of Y is one number */
  DPF_CONTRACTING /* a block of the output is one number, the sum over channels */
} dpf_bilinear_form;

/* The coefficient of degree l and order m is number l^2 + l + m. */
DPF_INLINE int dpf_coefficient_count(int lmax) { return (lmax + 1) * (lmax + 1); }
DPF_INLINE int dpf_degree_of(int coefficient) { return (int)sqrtf((float)coefficient); }

/* Of an op with a table. With no ranks, T scales each degree's channels. */
typedef struct {
  int lmax, channels, layers, ranks, tile_edges;
  bool sums_outside; /* of the tensor cores, which round toward zero */
} dpf_fused_sizes;

typedef struct {
  dpf_op_kind kind;
  int rows;
  dpf_operand in[DPF_OP_SLOTS];
  dpf_array out[DPF_OP_SLOTS], residuals[DPF_OP_SLOTS];
  int constants[DPF_CONSTANT_SLOTS]; /* numbers of the program's constants; 0 for none */
  dpf_map_kind map;
  dpf_activation activation;
  dpf_lookup_key key;
  int count, variant;
  bool gated;
  double factor;
  dpf_fused_sizes sizes;
  int layer; /* of the model, from 1; 0 before the first */
} dpf_op;

/* Of a linear layer's row. */
DPF_INLINE int dpf_piece_count(const dpf_op *op) {
  return op->kind == DPF_LINEAR_LAYER && op->count ? op->count : 1;
}

typedef struct {
  int rows, width;
} dpf_shape;

enum {
  DPF_MESSAGE_BLOCK = 16, /* its widths are multiples of this */
  DPF_MESSAGE_MOST_EDGE_INPUTS = 64,
  DPF_MESSAGE_MOST_ANGLE_INPUTS = 32,
  DPF_MESSAGE_MOST_OUTPUTS = 384,
  DPF_EMBEDDING_WIDTH = 32, /* the first layer's is padded to this */
  DPF_THREE_BODY_WIDTH = 2,
  DPF_ATTENTION_MOST_WIDTH = 64, /* of X */
  DPF_MOST_FUSED_DEGREE = 5,
  DPF_TURNED_SCALARS_MOST_RANKS = 2
};

#endif
