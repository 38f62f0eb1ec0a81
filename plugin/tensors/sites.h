/* DPLR's Wannier sites: charged atoms that each follow the one atom that they are bonded to, their
 * owner. A site and its owner are kept on one rank. */
#ifndef DPP_TENSORS_SITES_H
#define DPP_TENSORS_SITES_H

#include "support/host.h"
#include "tensors/dplr_keywords.h"

/* LAMMPS's arrays, for the atoms that this rank owns. */
typedef struct {
  int count;
  double *const *positions, *const *velocities, *const *forces;
  const double *charges;
  const int *types;
  const void *ids;
  void *images;
  int id_size, image_size;
  int *const *special_counts; /* the first of a row counts the bonded atoms in `special_ids` */
  const void *const *special_ids;
  const int *bond_counts;
  int *const *bond_types;
  void *context;
  int (*find)(void *context, int64_t id); /* the index of an owned atom or a ghost, or -1 */
} dpp_bonded_atoms;

typedef struct {
  int site, owner; /* the owner is -1 if this rank does not have it */
} dpp_link;

/* Start from {0} with `keywords` set. */
typedef struct {
  const dpp_dplr_keywords *keywords;
  dpp_link *links;
  int count;
} dpp_sites;

/* Puts each site on its owner, wherever that is, so that LAMMPS sends both to one rank. Every rank
 * must call, and all fail together. */
bool dpp_sites_send_to_owners(dpp_sites *sites, const dpp_bonded_atoms *atoms, const dpp_host *host,
                              dpf_error *error);
/* After atoms have changed ranks or places in the arrays. It checks that the atoms of the types in
 * `site_type_of` have one site each. */
bool dpp_sites_link(dpp_sites *sites, const dpp_bonded_atoms *atoms, dpf_error *error);
/* Moves each site to its owner plus that atom's row of `dipoles`, and stops it. */
void dpp_sites_place(const dpp_sites *sites, const dpp_bonded_atoms *atoms, const double *dipoles);
/* Moves each site's force to its owner, and fills `weights` [count][3] with the energy's gradient
 * by the dipoles, times `weight_scale`. Adds to `virial` what moving the forces changes. */
void dpp_sites_hand_over_forces(const dpp_sites *sites, const dpp_bonded_atoms *atoms,
                                const double *dipoles, double weight_scale, double *weights,
                                double virial[3][3]);
void dpp_sites_free(dpp_sites *sites);

#endif
