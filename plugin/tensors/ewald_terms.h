/* The terms of an Ewald sum that need no mesh. */
#ifndef DPP_TENSORS_EWALD_TERMS_H
#define DPP_TENSORS_EWALD_TERMS_H

#include "dpforce.h"

/* What PPPM takes off for one charge's self energy and its share of the background, and DPLR does
 * not. `net_charge` is that of all ranks. */
double dpp_self_energy(const dpf_charges *charges, int atom, double net_charge);

/* Adds Yeh and Berkowitz's correction for a slab across z, as `kspace_modify slab` does. The
 * charges must be all that there are, and their cell must hold the vacuum. */
void dpp_correct_for_slab(const dpf_charges *charges, dpf_mesh_result *result);

#endif
