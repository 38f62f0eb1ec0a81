#include "tensors/sites.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int64_t id_of(const dpp_bonded_atoms *atoms, int atom) {
  return dpp_id_of(atoms->ids, atoms->id_size, atom);
}

static int64_t owner_id_of(const dpp_bonded_atoms *atoms, int site) {
  return dpp_id_of(atoms->special_ids[site], atoms->id_size, 0);
}

static int find_owned(const dpp_bonded_atoms *atoms, int64_t id) {
  const int atom = atoms->find(atoms->context, id);
  return atom < atoms->count ? atom : -1;
}

static void *image_of(const dpp_bonded_atoms *atoms, int atom) {
  return (char *)atoms->images + (size_t)atom * atoms->image_size;
}

static bool find_links(dpp_sites *sites, const dpp_bonded_atoms *atoms, dpf_error *error) {
  dpp_sites_free(sites);
  sites->links = malloc(((size_t)atoms->count + 1) * sizeof *sites->links);
  if (!sites->links) return DPP_OUT_OF_MEMORY(error);
  for (int i = 0; i < atoms->count; i++) {
    if (!sites->keywords->is_site_type[atoms->types[i]]) continue;
    if (atoms->special_counts[i][0] != 1)
      return DPP_FAIL(error, "site %" PRId64 " is bonded to %d atoms, not to one", id_of(atoms, i),
                      atoms->special_counts[i][0]);
    sites->links[sites->count++] = (dpp_link){i, find_owned(atoms, owner_id_of(atoms, i))};
  }
  return true;
}

/* All doubles, so that a sum over the ranks gives each what only one of them knows. */
typedef struct {
  double position[3], image_halves[2], found;
} place;

static place place_of(const dpp_bonded_atoms *atoms, int atom) {
  uint32_t halves[2] = {0};
  memcpy(halves, image_of(atoms, atom), atoms->image_size);
  const double *x = atoms->positions[atom];
  return (place){{x[0], x[1], x[2]}, {halves[0], halves[1]}, 1};
}

static void move_to(const dpp_bonded_atoms *atoms, int site, const place *to) {
  const uint32_t halves[2] = {(uint32_t)to->image_halves[0], (uint32_t)to->image_halves[1]};
  memcpy(image_of(atoms, site), halves, atoms->image_size);
  memcpy(atoms->positions[site], to->position, sizeof to->position);
}

/* Of all `total` strays, this rank's start at `first`. `ids` and `places` start as zeros. */
static void fetch_owners(const dpp_sites *sites, const dpp_bonded_atoms *atoms,
                         const dpp_host *host, int first, int total, double *ids, place *places) {
  const dpp_link *end = sites->links + sites->count;
  int at = first;
  for (const dpp_link *link = sites->links; link < end; link++)
    if (link->owner < 0) ids[at++] = (double)owner_id_of(atoms, link->site);
  host->sum(host->context, ids, total);
  for (int k = 0; k < total; k++) {
    const int owner = find_owned(atoms, (int64_t)ids[k]);
    if (owner >= 0) places[k] = place_of(atoms, owner);
  }
  host->sum(host->context, (double *)places, total * (int)(sizeof(place) / sizeof(double)));
  at = first;
  for (const dpp_link *link = sites->links; link < end; link++)
    if (link->owner < 0 && places[at++].found != 0) move_to(atoms, link->site, &places[at - 1]);
}

/* A stray is a site whose owner is another rank's, as after read_data or read_restart. */
static bool send_strays(const dpp_sites *sites, const dpp_bonded_atoms *atoms, const dpp_host *host,
                        int own_count, dpf_error *error) {
  double sum = own_count;
  host->sum(host->context, &sum, 1);
  const int total = (int)sum;
  if (total == 0) return true;
  double *counts = calloc(host->rank_count, sizeof *counts), *ids = calloc(total, sizeof *ids);
  place *places = calloc(total, sizeof *places);
  const bool ok = dpp_all_ok(host, (counts && ids && places) || DPP_OUT_OF_MEMORY(error), error);
  if (ok) {
    counts[host->rank] = own_count;
    host->sum(host->context, counts, host->rank_count);
    int first = 0;
    for (int rank = 0; rank < host->rank; rank++) first += (int)counts[rank];
    fetch_owners(sites, atoms, host, first, total, ids, places);
  }
  free(counts);
  free(ids);
  free(places);
  return ok;
}

bool dpp_sites_send_to_owners(dpp_sites *sites, const dpp_bonded_atoms *atoms, const dpp_host *host,
                              dpf_error *error) {
  if (!dpp_all_ok(host, find_links(sites, atoms, error), error)) return false;
  int stray_count = 0;
  for (const dpp_link *link = sites->links; link < sites->links + sites->count; link++) {
    stray_count += link->owner < 0;
    if (link->owner < 0) continue;
    const place owners = place_of(atoms, link->owner);
    move_to(atoms, link->site, &owners);
  }
  return send_strays(sites, atoms, host, stray_count, error);
}

static bool holds_site_bond(const dpp_sites *sites, const dpp_bonded_atoms *atoms, int atom) {
  for (int b = 0; b < atoms->bond_counts[atom]; b++)
    if (sites->keywords->is_site_bond[abs(atoms->bond_types[atom][b])]) return true;
  return false;
}

static bool check_link(const dpp_sites *sites, const dpp_bonded_atoms *atoms, dpp_link link,
                       dpf_error *error) {
  const int64_t site = id_of(atoms, link.site), owner = owner_id_of(atoms, link.site);
  if (link.owner < 0)
    return DPP_FAIL(error, "site %" PRId64 " has lost atom %" PRId64 ", which it is bonded to",
                    site, owner);
  if (sites->keywords->site_type_of[atoms->types[link.owner]] != atoms->types[link.site])
    return DPP_FAIL(error,
                    "site %" PRId64 " is bonded to atom %" PRId64
                    ", but type_associate does not have the pair %d %d",
                    site, owner, atoms->types[link.owner], atoms->types[link.site]);
  return holds_site_bond(sites, atoms, link.site) || holds_site_bond(sites, atoms, link.owner) ||
         DPP_FAIL(error, "the bond from atom %" PRId64 " to site %" PRId64 " is not of a bond_type",
                  owner, site);
}

static bool check_owners(const dpp_sites *sites, const dpp_bonded_atoms *atoms, int *site_counts,
                         dpf_error *error) {
  for (int k = 0; k < sites->count; k++) {
    if (!check_link(sites, atoms, sites->links[k], error)) return false;
    site_counts[sites->links[k].owner]++;
  }
  for (int i = 0; i < atoms->count; i++)
    if (sites->keywords->site_type_of[atoms->types[i]] && site_counts[i] != 1)
      return DPP_FAIL(error, "atom %" PRId64 " has %d sites bonded to it, not one", id_of(atoms, i),
                      site_counts[i]);
  return true;
}

bool dpp_sites_link(dpp_sites *sites, const dpp_bonded_atoms *atoms, dpf_error *error) {
  int *site_counts = calloc((size_t)atoms->count + 1, sizeof *site_counts);
  const bool ok = site_counts ? find_links(sites, atoms, error) &&
                                    check_owners(sites, atoms, site_counts, error)
                              : DPP_OUT_OF_MEMORY(error);
  free(site_counts);
  return ok;
}

void dpp_sites_place(const dpp_sites *sites, const dpp_bonded_atoms *atoms, const double *dipoles) {
  for (const dpp_link *link = sites->links; link < sites->links + sites->count; link++)
    for (size_t c = 0; c < 3; c++) {
      atoms->positions[link->site][c] =
          atoms->positions[link->owner][c] + dipoles[3 * (size_t)link->owner + c];
      atoms->velocities[link->site][c] = 0;
    }
}

void dpp_sites_hand_over_forces(const dpp_sites *sites, const dpp_bonded_atoms *atoms,
                                const double *dipoles, double weight_scale, double *weights,
                                double virial[3][3]) {
  memset(weights, 0, 3 * sizeof *weights * atoms->count);
  for (const dpp_link *link = sites->links; link < sites->links + sites->count; link++) {
    const size_t row = 3 * (size_t)link->owner;
    for (size_t b = 0; b < 3; b++) {
      const double force = atoms->forces[link->site][b];
      atoms->forces[link->site][b] = 0;
      atoms->forces[link->owner][b] += force;
      weights[row + b] = -weight_scale * force;
      for (size_t a = 0; a < 3; a++) virial[a][b] -= dipoles[row + a] * force;
    }
  }
}

void dpp_sites_free(dpp_sites *sites) {
  free(sites->links);
  sites->links = NULL;
  sites->count = 0;
}
