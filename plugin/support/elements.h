#ifndef DPP_SUPPORT_ELEMENTS_H
#define DPP_SUPPORT_ELEMENTS_H

/* The atomic weight in g/mol, to about four figures, or 0 if `symbol` is no element's. */
double dpp_element_mass(const char *symbol);

#endif
