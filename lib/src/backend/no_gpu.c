/* Takes the place of cuda/ in a build without nvcc. */
#include "backend/backend.h"
#include "backend/cell_space.h"
#include "backend/mesh.h"

const char *dpf_gpu_absence(void) { return "this build has no CUDA"; }

static dpf_status refuse(dpf_error *error) {
  return DPF_FAIL(error, DPF_ERROR_DEVICE, "cannot use a GPU: %s; use `device cpu`",
                  dpf_gpu_absence());
}

dpf_status dpf_gpu_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error) {
  (void)setup;
  (void)backend;
  return refuse(error);
}

dpf_status dpf_gpu_formatter_create(const dpf_formatter_options *options, dpf_formatter **formatter,
                                    dpf_error *error) {
  (void)options;
  (void)formatter;
  return refuse(error);
}

dpf_status dpf_gpu_mesh_create(const dpf_mesh_options *options, dpf_mesh **mesh, dpf_error *error) {
  (void)options;
  (void)mesh;
  return refuse(error);
}

dpf_status dpf_gpu_cell_space_create(const dpf_setup *setup, dpf_cell_space **space,
                                     dpf_error *error) {
  (void)setup;
  (void)space;
  return refuse(error);
}
