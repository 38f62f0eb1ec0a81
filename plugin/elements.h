#ifndef DPP_ELEMENTS_H
#define DPP_ELEMENTS_H

/* The atomic weight in g/mol, to about four figures, or 0 if `symbol` is no element's. */
double dpp_element_mass(const char *symbol);

#endif
