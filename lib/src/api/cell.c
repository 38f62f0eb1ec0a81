#include "api/cell.h"

#include "api/lattice.h"
#include "base/arguments.h"

dpf_status dpf_choose_space(dpf_expansion *expansion, const dpf_setup *setup, bool on_device,
                            dpf_error *error) {
  if (on_device && !expansion->on_gpu)
    DPF_TRY(dpf_gpu_cell_space_create(setup, &expansion->on_gpu, error));
  if (!on_device && !expansion->on_host)
    DPF_TRY(dpf_host_cell_space_create(&expansion->on_host, error));
  expansion->space = on_device ? expansion->on_gpu : expansion->on_host;
  return DPF_OK;
}

static dpf_status count_images(dpf_cell_space *space, const dpf_cell_shapes *shapes,
                               dpf_cell_arrays *arrays, dpf_error *error) {
  const size_t frame_count = shapes->frame_count, count = arrays->atoms.count;
  const size_t lattice_bytes = frame_count * sizeof(dpf_lattice),
               start_bytes = (frame_count + 1) * sizeof(int);
  void *block;
  DPF_TRY(space->reserve(space, DPF_FRAMES_BLOCK,
                         lattice_bytes + start_bytes + (2 * count + 1) * sizeof(int), &block,
                         error));
  arrays->lattices = block;
  arrays->starts = (int *)(arrays->lattices + frame_count);
  arrays->frames = arrays->starts + frame_count + 1;
  arrays->first_ghosts = arrays->frames + count;
  DPF_TRY(space->copy(space, arrays->lattices, shapes->lattices, lattice_bytes, error));
  DPF_TRY(space->copy(space, arrays->starts, shapes->starts, start_bytes, error));
  DPF_TRY(space->run(space, DPF_COUNT_GHOSTS, arrays, error));
  DPF_TRY(
      space->copy(space, &arrays->images.count, arrays->first_ghosts + count, sizeof(int), error));
  return space->wait(space, error);
}

static dpf_status list_images(dpf_cell_space *space, dpf_cell_arrays *arrays, dpf_error *error) {
  const size_t count = arrays->images.count, doubles = (3 + 3 + 3 + 9) * count;
  void *block;
  DPF_TRY(space->reserve(space, DPF_IMAGES_BLOCK,
                         doubles * sizeof(double) + 2 * count * sizeof(int), &block, error));
  arrays->offsets = block;
  arrays->image_positions = arrays->offsets + 3 * count;
  arrays->images.forces = arrays->image_positions + 3 * count;
  arrays->images.virials = arrays->images.forces + 3 * count;
  arrays->owners = (int *)(arrays->offsets + doubles);
  arrays->image_types = arrays->owners + count;
  return space->run(space, DPF_LIST_IMAGES, arrays, error);
}

dpf_status dpf_find_images(dpf_expansion *expansion, const dpf_cell_shapes *shapes,
                           const double *positions, dpf_error *error) {
  dpf_cell_arrays *arrays = &expansion->arrays;
  *arrays = (dpf_cell_arrays){.positions = positions,
                              .atoms.count = shapes->starts[shapes->frame_count],
                              .frame_count = shapes->frame_count,
                              .images.count = INT_MAX};
  if (arrays->atoms.count < INT_MAX) DPF_TRY(count_images(expansion->space, shapes, arrays, error));
  DPF_REQUIRE(arrays->images.count < INT_MAX, error,
              "with their periodic images, the atoms are more than %d", INT_MAX - 1);
  return list_images(expansion->space, arrays, error);
}

dpf_status dpf_expand(dpf_expansion *expansion, dpf_frame *frame, dpf_result *result,
                      dpf_error *error) {
  dpf_cell_arrays *arrays = &expansion->arrays;
  dpf_atoms *atoms = &frame->atoms;
  arrays->positions = atoms->positions;
  arrays->types = atoms->types;
  arrays->atoms.forces = result->forces;
  arrays->atoms.virials = result->atom_virials;
  atoms->count = arrays->images.count;
  atoms->positions = arrays->image_positions;
  atoms->types = arrays->image_types;
  atoms->ids = frame->owners = arrays->owners;
  atoms->id_size = sizeof *arrays->owners;
  result->forces = arrays->images.forces;
  if (result->atom_virials) result->atom_virials = arrays->images.virials;
  DPF_TRY(expansion->space->run(expansion->space, DPF_PLACE_IMAGES, arrays, error));
  return expansion->space->wait(expansion->space, error);
}

dpf_status dpf_fold(dpf_expansion *expansion, bool adds_to_forces, dpf_error *error) {
  expansion->arrays.adds_to_forces = adds_to_forces;
  return expansion->space->run(expansion->space, DPF_FOLD_IMAGES, &expansion->arrays, error);
}

void dpf_expansion_free(dpf_expansion *expansion) {
  if (expansion->on_host) expansion->on_host->destroy(expansion->on_host);
  if (expansion->on_gpu) expansion->on_gpu->destroy(expansion->on_gpu);
}

static dpf_status renew(dpf_single_cell *single, const dpf_setup *setup, const dpf_cell *cell,
                        dpf_error *error) {
  single->cell = *cell;
  DPF_TRY(dpf_make_lattice((const double *)cell->vectors, setup->rcut + cell->skin,
                           &single->lattice, error));
  DPF_TRY(dpf_choose_space(&single->expansion, setup, cell->on_device, error));
  const dpf_cell_shapes shapes = {1, (const int[]){0, cell->count}, &single->lattice};
  return dpf_find_images(&single->expansion, &shapes, cell->positions, error);
}

dpf_status dpf_expand_cell(dpf_single_cell *single, const dpf_setup *setup, const dpf_cell *cell,
                           dpf_frame *frame, dpf_result *result, dpf_error *error) {
  if (cell->change == DPF_ATOMS_NEW) DPF_TRY(renew(single, setup, cell, error));
  const dpf_cell *before = &single->cell;
  DPF_REQUIRE(dpf_same_vectors(&single->lattice, cell->vectors) && before->count == cell->count &&
                  before->skin == cell->skin && before->on_device == cell->on_device,
              error,
              "the count, vectors, skin or on_device has changed, so this call must be "
              "DPF_ATOMS_NEW");
  return dpf_expand(&single->expansion, frame, result, error);
}

dpf_status dpf_fold_cell(dpf_single_cell *single, const dpf_result *with_images, dpf_result *result,
                         dpf_error *error) {
  dpf_expansion *expansion = &single->expansion;
  *result = *with_images;
  result->forces = expansion->arrays.atoms.forces;
  result->atom_virials = expansion->arrays.atoms.virials;
  DPF_TRY(dpf_fold(expansion, true, error));
  return expansion->space->wait(expansion->space, error);
}
