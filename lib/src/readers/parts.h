/* Checks and fills the parts of a model that every format stores alike. */
#ifndef DPF_PARTS_H
#define DPF_PARTS_H

#include "reading.h"

/* `width` is radius - start, as the file's back end rounds it. */
bool dpf_set_cutoff(dpf_reading *file, dpf_cutoff cutoff, dpf_model *model);

/* Also sets the type count. */
bool dpf_set_sel(dpf_reading *file, const int64_t *sel, size_t count, dpf_model *model);

/* Makes the type pairs. `avg` and `std` are [centre type][slot][4], or NULL after a failure. */
bool dpf_set_statistics(dpf_reading *file, const double *avg, const double *std, dpf_model *model);

/* The range of a table is stored as lower, upper, limit, the two steps, and one unused number. */
enum { DPF_TABLE_RANGE_SIZE = 6 };

/* Completes a table that has its coefficients and `float32`, from their shape and the range. */
bool dpf_set_table_range(dpf_reading *file, int64_t rows, int64_t columns,
                         const double range[DPF_TABLE_RANGE_SIZE], dpf_stored_table *table);

/* Takes the descriptor's width from each embedding in turn. */
bool dpf_note_embedding(dpf_reading *file, const dpf_embedding *embedding, dpf_model *model);

/* Checks what model.h promises of one type's fitting net. */
bool dpf_check_fitting(dpf_reading *file, const dpf_model *model, int type);

/* Makes a layer take raw values for its inputs from `first` on, which were normalised. */
void dpf_fold_normalisation(dpf_layer *layer, int first, int count, const double *avg,
                            const double *inverse_std);

#endif
