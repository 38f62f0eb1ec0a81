/* The pieces of a random model. They last until the running test ends. */
#ifndef RANDOM_PARTS_H
#define RANDOM_PARTS_H

#include "support/random_model.h"

double *random_values(size_t count, double low, double high);

/* Inputs of about 1 give sums of about `gain`. */
dpf_layer random_layer(int inputs, int outputs, double gain, dpf_activation_kind activation);

/* The recipe's sizes must have been filled in. */
dpf_descriptor random_part(const part_recipe *recipe, int type_count, int neighbors);

/* Fills in all but the table's part and options. */
void fill_short_range(dpf_short_range *table, int type_count);

#endif
