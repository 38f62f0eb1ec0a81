#include "api/cell.h"

#include "base/arguments.h"

static void free_space(dpf_expansion *expansion) {
  if (expansion->space) expansion->space->destroy(expansion->space);
  expansion->space = NULL;
}

static dpf_status choose_space(dpf_expansion *expansion, const dpf_setup *setup, bool on_device,
                               dpf_error *error) {
  if (expansion->space && expansion->cell.on_device == on_device) return DPF_OK;
  free_space(expansion);
  return on_device ? dpf_gpu_cell_space_create(setup, &expansion->space, error)
                   : dpf_host_cell_space_create(&expansion->space, error);
}

/* Shares the space's block out among the images' arrays, and fills those that last. */
static dpf_status lay_out(dpf_expansion *expansion, dpf_error *error) {
  dpf_cell_space *space = expansion->space;
  const dpf_images *images = &expansion->images;
  const size_t count = images->count, bounds = (size_t)expansion->cell.count + 1;
  const size_t doubles = (3 + 3 + 3 + 9) * count, ints = 2 * count + bounds;
  void *block;
  DPF_TRY(space->reserve(space, doubles * sizeof(double) + ints * sizeof(int), &block, error));
  double *reals = block;
  int *integers = (int *)(reals + doubles);
  dpf_cell_arrays *arrays = &expansion->arrays;
  *arrays = (dpf_cell_arrays){.offsets = reals,
                              .image_positions = reals + 3 * count,
                              .images = {images->count, reals + 6 * count, reals + 9 * count},
                              .owners = integers,
                              .image_types = integers + count,
                              .first_ghosts = integers + 2 * count};
  DPF_TRY(
      space->copy(space, arrays->offsets, images->offsets.data, count * sizeof(double[3]), error));
  DPF_TRY(space->copy(space, arrays->owners, images->owners.data, count * sizeof(int), error));
  return space->copy(space, arrays->first_ghosts, images->first_ghosts.data, bounds * sizeof(int),
                     error);
}

static dpf_status renew(dpf_expansion *expansion, const dpf_setup *setup, const dpf_cell *cell,
                        dpf_error *error) {
  DPF_TRY(choose_space(expansion, setup, cell->on_device, error));
  expansion->cell = *cell;
  const size_t bytes = cell->count * sizeof(double[3]);
  DPF_TRY(dpf_reserve(&expansion->host_positions, bytes, 1, error));
  double *positions = expansion->host_positions.data;
  DPF_TRY(expansion->space->copy(expansion->space, positions, cell->positions, bytes, error));
  DPF_TRY(dpf_find_images(cell->vectors, positions, cell->count, setup->rcut + cell->skin,
                          &expansion->images, error));
  return lay_out(expansion, error);
}

static bool keeps_its_images(const dpf_cell *before, const dpf_cell *now) {
  for (int c = 0; c < 9; c++)
    if (before->vectors[c / 3][c % 3] != now->vectors[c / 3][c % 3]) return false;
  return before->count == now->count && before->skin == now->skin &&
         before->on_device == now->on_device;
}

dpf_status dpf_expand_cell(dpf_expansion *expansion, const dpf_setup *setup, const dpf_cell *cell,
                           dpf_atoms *atoms, dpf_result *result, dpf_error *error) {
  if (cell->change == DPF_ATOMS_NEW) DPF_TRY(renew(expansion, setup, cell, error));
  DPF_REQUIRE(keeps_its_images(&expansion->cell, cell), error,
              "the count, vectors, skin or on_device has changed, so this call must be "
              "DPF_ATOMS_NEW");
  dpf_cell_arrays *arrays = &expansion->arrays;
  arrays->positions = cell->positions;
  arrays->types = cell->types;
  arrays->atoms = (dpf_cell_sums){cell->count, result->forces, result->atom_virials};
  atoms->count = arrays->images.count;
  atoms->positions = arrays->image_positions;
  atoms->types = arrays->image_types;
  atoms->ids = arrays->owners;
  atoms->id_size = sizeof *arrays->owners;
  result->forces = arrays->images.forces;
  if (result->atom_virials) result->atom_virials = arrays->images.virials;
  return expansion->space->place(expansion->space, arrays, error);
}

dpf_status dpf_fold_cell(dpf_expansion *expansion, const dpf_result *with_images,
                         dpf_result *result, dpf_error *error) {
  *result = *with_images;
  result->forces = expansion->arrays.atoms.forces;
  result->atom_virials = expansion->arrays.atoms.virials;
  return expansion->space->fold(expansion->space, &expansion->arrays, error);
}

void dpf_expansion_free(dpf_expansion *expansion) {
  free_space(expansion);
  free(expansion->host_positions.data);
  dpf_images_free(&expansion->images);
}
