/* The public calls of the mesh sum, which check their arguments and hand over to the GPU. */
#include "backend/mesh.h"

#include <math.h>

#include "base/arguments.h"
#include "base/float_traps.h"

#define MAX_POINTS (1 << 29) /* three meshes are then indexed by an int */
#define MAX_SIZE (1 << 16)

static dpf_status create(const dpf_mesh_options *options, dpf_mesh **mesh, dpf_error *error) {
  DPF_REQUIRE_KNOWN_FIELDS(dpf_mesh_options, options, error);
  DPF_REQUIRE(options->gpu_slot >= 0, error, "gpu_slot is %d", options->gpu_slot);
  DPF_REQUIRE(options->order >= 2 && options->order <= DPF_MAX_MESH_ORDER, error,
              "the mesh's order is %d, not 2 to %d", options->order, DPF_MAX_MESH_ORDER);
  const int *size = options->size;
  for (int v = 0; v < 3; v++)
    DPF_REQUIRE(size[v] >= 2 && size[v] <= MAX_SIZE, error,
                "the mesh has %d points along vector %d, not 2 to %d", size[v], v, MAX_SIZE);
  DPF_REQUIRE((double)size[0] * size[1] * size[2] <= MAX_POINTS, error,
              "a mesh of %d x %d x %d has over %d points", size[0], size[1], size[2], MAX_POINTS);
  return dpf_gpu_mesh_create(options, mesh, error);
}

dpf_status dpf_mesh_create(const dpf_mesh_options *options, dpf_mesh **mesh, dpf_error *error) {
  DPF_REQUIRE(options && mesh, error, "dpf_mesh_create was given a null pointer");
  *mesh = NULL;
  const fenv_t traps = dpf_suspend_traps();
  const dpf_status status = create(options, mesh, error);
  dpf_restore_traps(&traps);
  return status;
}

static bool is_near(const double position[3]) {
  return fabs(position[0]) <= DPF_MAX_COORDINATE && fabs(position[1]) <= DPF_MAX_COORDINATE &&
         fabs(position[2]) <= DPF_MAX_COORDINATE;
}

static dpf_status sum(dpf_mesh *mesh, const dpf_charges *charges, dpf_mesh_result *result,
                      dpf_error *error) {
  DPF_REQUIRE_KNOWN_FIELDS(dpf_charges, charges, error);
  DPF_REQUIRE_KNOWN_FIELDS(dpf_mesh_result, result, error);
  DPF_REQUIRE(charges->count >= 0, error, "there cannot be %d charges", charges->count);
  DPF_REQUIRE(charges->count == 0 || (charges->positions && charges->charges && result->forces),
              error, "there is no array of positions, of charges or for the forces");
  DPF_REQUIRE(charges->beta > 0 && isfinite(charges->beta), error, "beta is %g", charges->beta);
  DPF_REQUIRE(isfinite(charges->coulomb_constant), error, "coulomb_constant is %g",
              charges->coulomb_constant);
  DPF_REQUIRE(is_near(charges->origin) && is_near(charges->vectors[0]) &&
                  is_near(charges->vectors[1]) && is_near(charges->vectors[2]),
              error, "the cell's origin or a lattice vector is huge, or not a number");
  double total = 0;
  for (int i = 0; i < charges->count; i++) {
    if (!is_near(charges->positions + 3 * (size_t)i))
      return dpf_report_fault(DPF_FAULT_POSITION, i, error);
    total += fabs(charges->charges[i]);
  }
  if (!isfinite(total)) return DPF_FAIL(error, DPF_ERROR_NUMERIC, "a charge is not finite");
  return mesh->sum(mesh, charges, total, result, error);
}

dpf_status dpf_mesh_sum(dpf_mesh *mesh, const dpf_charges *charges, dpf_mesh_result *result,
                        dpf_error *error) {
  DPF_REQUIRE(mesh && charges && result, error, "dpf_mesh_sum was given a null pointer");
  const fenv_t traps = dpf_suspend_traps();
  const dpf_status status = sum(mesh, charges, result, error);
  dpf_restore_traps(&traps);
  return status;
}

void dpf_mesh_free(dpf_mesh *mesh) {
  if (mesh) mesh->destroy(mesh);
}
