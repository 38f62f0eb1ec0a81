#include "electron_grid.h"

#include <math.h>
#include <stddef.h>

double dpp_electron_temperature_at(const dpp_electron_grid *grid, const double position[3]) {
  size_t index = 0;
  for (int d = 2; d >= 0; d--) {
    const double fraction = (position[d] - grid->low[d]) / grid->lengths[d];
    /* fmin also keeps a NaN position inside the grid; the engine then reports the atom. */
    const double cell = fmin((fraction - floor(fraction)) * grid->cells[d], grid->cells[d] - 1);
    index = index * grid->cells[d] + (size_t)cell;
  }
  return grid->temperatures[index];
}

double dpp_mean_electron_temperature(const dpp_electron_grid *grid) {
  const size_t count = (size_t)grid->cells[0] * grid->cells[1] * grid->cells[2];
  double sum = 0, used = 0;
  for (size_t k = 0; k < count; k++) {
    sum += grid->temperatures[k];
    used += grid->temperatures[k] != 0;
  }
  return used > 0 ? sum / used : 0;
}
