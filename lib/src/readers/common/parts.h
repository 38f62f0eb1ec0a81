/* Checks and fills the parts of a model that every format stores alike. */
#ifndef DPF_READERS_COMMON_PARTS_H
#define DPF_READERS_COMMON_PARTS_H

#include "readers/common/reading.h"

/* The first call sets the count, and later ones must agree. */
bool dpf_set_type_count(dpf_reading *file, int64_t count, dpf_model *model);

bool dpf_check_cutoff(dpf_reading *file, dpf_cutoff cutoff);

/* NULL after a failure. `kind` is a literal. The cutoff's width is radius - start, as the file's
 * back end rounds it. */
dpf_descriptor *dpf_add_part(dpf_reading *file, const char *kind, dpf_form form, dpf_cutoff cutoff,
                             dpf_model *model);

/* Slots for each of `count` types. Also sets the type count. */
bool dpf_set_sel(dpf_reading *file, const int64_t *sel, size_t count, dpf_model *model,
                 dpf_descriptor *part);
/* One set of slots for all types. Needs the type count. */
bool dpf_set_shared_sel(dpf_reading *file, int64_t slots, const dpf_model *model,
                        dpf_descriptor *part);

/* Of the environment matrix, as files store it. */
int dpf_column_count(const dpf_descriptor *part);
/* The statistics are [center type][slot][column]. */
int64_t dpf_statistics_size(const dpf_model *model, const dpf_descriptor *part);
/* Makes the type pairs, all seen and with DPF_NO_EMBEDDING. Fails quietly on a NULL array. */
bool dpf_set_statistics(dpf_reading *file, const double *avg, const double *std,
                        const dpf_model *model, dpf_descriptor *part);

/* The range of a table is stored as lower, upper, limit, the two steps, and one unused number. */
enum { DPF_TABLE_RANGE_SIZE = 6 };

/* Completes a table that has its coefficients and `float32`, from their shape and the range. */
bool dpf_set_table_range(dpf_reading *file, dpf_form form, int64_t rows, int64_t columns,
                         const double range[DPF_TABLE_RANGE_SIZE], dpf_stored_table *table);

/* Takes the part's width from each embedding in turn. */
bool dpf_note_embedding(dpf_reading *file, const dpf_embedding *embedding, dpf_model *model,
                        dpf_descriptor *part);

/* Needs the width. Later calls must agree. */
bool dpf_set_axis(dpf_reading *file, int64_t axis, dpf_descriptor *part);

/* Each of `count` rows of `inputs`, for a type or a pair of types, gives a row of the result. Rows
 * of zeros follow. NULL after a failure. */
double *dpf_apply_type_net(dpf_reading *file, const dpf_net *net, const double *inputs, int count,
                           int spare_rows);

/* From the basis_type of DPA-4 or DPA4C. */
bool dpf_name_basis(dpf_reading *file, const char *name, bool *gaussian);

/* Makes a layer take raw values for its inputs from `first` on, which were normalised. */
void dpf_fold_normalisation(dpf_layer *layer, int first, int count, const double *avg,
                            const double *inverse_std);

#endif
