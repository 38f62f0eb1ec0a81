/* The build makes the plugin's references to LAMMPS's C++ and to MPI weak, so that a LAMMPS that
 * lacks some can load the plugin and be told why it does not fit. */
#ifndef DPP_LOADING_MISSING_SYMBOL_H
#define DPP_LOADING_MISSING_SYMBOL_H

/* The name of one such reference that the program has not filled, or NULL. */
const char *dpp_missing_symbol(void);

#endif
