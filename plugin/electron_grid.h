/* The electron temperatures of fix ttm, as a model's parameters. */
#ifndef DPP_ELECTRON_GRID_H
#define DPP_ELECTRON_GRID_H

typedef struct {
  const double *temperatures;  /* [cells[2]][cells[1]][cells[0]] */
  int cells[3];                /* along x, y and z */
  const double *low, *lengths; /* [3] of the periodic box */
} dpp_electron_grid;

double dpp_electron_temperature_at(const dpp_electron_grid *grid, const double position[3]);
/* Over the cells that are not at zero. */
double dpp_mean_electron_temperature(const dpp_electron_grid *grid);

#endif
