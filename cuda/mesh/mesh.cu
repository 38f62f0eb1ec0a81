// A call is one CUDA graph: spread the charges, transform, solve, transform back, gather forces.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/mesh.h"
#include "mesh/fft.cuh"
#include "mesh/kernels.cuh"

namespace dpf::mesh {
namespace {

constexpr int kCellWords = sizeof(Cell) / sizeof(double);

// The sum over all aliases is the transform of the spline of twice the order, at whole numbers.
std::vector<double> sum_windows(const Shape &shape) {
  double spline[2 * DPF_MAX_MESH_ORDER];
  spline_weights(2 * shape.order, 0, spline);
  std::vector<double> sums;
  for (const int size : shape.size)
    for (int index = 0; index < size; index++) {
      double sum = 0;
      for (int k = 0; k < 2 * shape.order; k++)
        sum += spline[k] * std::cos(2 * kPi * (k + 1 - shape.order) * index / size);
      sums.push_back(sum);
    }
  return sums;
}

// As many as LAMMPS takes, for its tolerance of 1e-7.
int3 count_aliases(const Shape &shape, const dpf_charges &charges) {
  const double reach = charges.beta / kPi * std::pow(-std::log(1e-7), 0.25);
  int counts[3];
  for (int v = 0; v < 3; v++) {
    double count = 0;
    for (int c = 0; c < 3; c++) count += std::fabs(charges.vectors[v][c]) * reach / shape.size[c];
    if (!(count < 32))
      fail(DPF_ERROR_ARGUMENT, "the mesh is far too coarse for a beta of %g", charges.beta);
    counts[v] = static_cast<int>(count);
  }
  return {counts[0], counts[1], counts[2]};
}

Cell describe_cell(const dpf_charges &charges, double total_charge) {
  Cell cell;
  std::copy_n(charges.origin, 3, cell.origin);
  const auto &v = charges.vectors;
  for (int a = 0; a < 3; a++)
    for (int c = 0; c < 3; c++) {
      const double *first = v[(a + 1) % 3], *second = v[(a + 2) % 3];
      cell.reciprocal[a][c] =
          first[(c + 1) % 3] * second[(c + 2) % 3] - first[(c + 2) % 3] * second[(c + 1) % 3];
    }
  double volume = 0;
  for (int c = 0; c < 3; c++) volume += v[0][c] * cell.reciprocal[0][c];
  if (!std::isnormal(volume)) fail(DPF_ERROR_ARGUMENT, "the cell's volume is %g", volume);
  for (auto &row : cell.reciprocal)
    for (double &value : row) value /= volume;
  cell.beta = charges.beta;
  cell.per_volume = 1 / std::fabs(volume);
  // No sum can then wrap, wherever the charges lie.
  cell.fixed_per_charge = total_charge > 0 ? std::ldexp(1, 61 - std::ilogb(total_charge)) : 1;
  return cell;
}

class Mesh : public dpf_mesh {
 public:
  explicit Mesh(const dpf_mesh_options &options)
      : device_(options.gpu_slot, nullptr),
        shape_{{options.size[0], options.size[1], options.size[2]}, options.order},
        solve_blocks_(std::min(divide_up(shape_.waves(), kThreads),
                               4 * device_.properties.multiProcessorCount)),
        to_spectrum_(Fft::kToSpectrum, shape_.size, 1, device_.stream()),
        to_fields_(Fft::kToMesh, shape_.size, 3, device_.stream()) {
    window_sums_.upload(sum_windows(shape_), device_.stream());
    sums_.reserve(shape_.points());
    meshes_.reserve(size_t{3} * shape_.points());
    influences_.reserve(shape_.waves());
    spectra_.reserve(size_t{3} * shape_.waves());
    check(cudaMemsetAsync(sums_.get(), 0, shape_.points() * sizeof(Fixed), device_.stream()),
          "clearing the mesh");
  }

  void run(const dpf_charges &charges, double total_charge, dpf_mesh_result &result) {
    device_.enter(false);
    const Cell cell = describe_cell(charges, total_charge);
    update_influences(charges, cell);
    if (!graph_ || charges.count != count_) prepare(charges.count);
    std::memcpy(host_input_.get(), &cell, sizeof cell);
    std::copy_n(charges.charges, count_,
                std::copy_n(charges.positions, size_t{3} * count_, host_input_.get() + kCellWords));
    check(cudaGraphLaunch(graph_.get(), device_.stream()), "starting the mesh sum");
    device_.synchronise();
    report(charges.coulomb_constant, result);
  }

 private:
  size_t input_size() const { return kCellWords + size_t{4} * count_; }
  size_t output_size() const { return size_t{3} * count_ + solve_blocks_ * kSums; }

  void update_influences(const dpf_charges &charges, const Cell &cell) {
    if (cell.beta == influenced_.beta &&
        std::equal(cell.reciprocal[0], cell.reciprocal[0] + 3, influenced_.reciprocal[0]) &&
        std::equal(cell.reciprocal[1], cell.reciprocal[1] + 3, influenced_.reciprocal[1]) &&
        std::equal(cell.reciprocal[2], cell.reciprocal[2] + 3, influenced_.reciprocal[2]))
      return;
    launch(find_influences, divide_up(shape_.waves(), kThreads), kThreads, device_.stream(), shape_,
           cell, count_aliases(shape_, charges), window_sums_.get(), influences_.get());
    influenced_ = cell;
  }

  void prepare(int count) {
    graph_.reset();
    count_ = count;
    host_input_.reserve(input_size());
    input_.reserve(input_size());
    host_output_.reserve(output_size());
    output_.reserve(output_size());
    graph_ = capture(device_, true, [&] { enqueue(); });
  }

  void enqueue() {
    const cudaStream_t stream = device_.stream();
    const auto *cell = reinterpret_cast<const Cell *>(input_.get());
    const double *positions = input_.get() + kCellWords, *charges = positions + size_t{3} * count_;
    const int blocks = count_ / kWarps + 1;
    input_.upload(host_input_.get(), input_size(), stream);
    launch(spread, blocks, kThreads, stream, shape_, cell, count_, positions, charges, sums_.get());
    launch(take_sums, divide_up(shape_.points(), kThreads), kThreads, stream, shape_.points(), cell,
           sums_.get(), meshes_.get());
    to_spectrum_.run(meshes_.get(), spectra_.get());
    launch(solve, solve_blocks_, kThreads, stream, shape_, cell, influences_.get(), spectra_.get(),
           output_.get() + size_t{3} * count_);
    to_fields_.run(meshes_.get(), spectra_.get());
    launch(gather, blocks, kThreads, stream, shape_, cell, count_, positions, charges,
           meshes_.get(), output_.get());
    host_output_.upload(output_.get(), output_size(), stream);
  }

  void report(double factor, dpf_mesh_result &result) const {
    const double *forces = host_output_.get(), *block_sums = forces + size_t{3} * count_;
    for (size_t k = 0; k < size_t{3} * count_; k++) result.forces[k] += factor * forces[k];
    double sums[kSums] = {};
    for (int block = 0; block < solve_blocks_; block++)
      for (int s = 0; s < kSums; s++) sums[s] += block_sums[block * kSums + s];
    result.energy = factor * sums[0];
    for (int a = 0; a < 3; a++)
      for (int b = 0; b < 3; b++) result.virial[a][b] = factor * sums[a == b ? 1 + a : 3 + a + b];
  }

  Device device_;
  Shape shape_;
  int solve_blocks_, count_ = 0;
  Fft to_spectrum_, to_fields_;
  Cell influenced_ = {};  // what the influences are for
  Buffer<double> window_sums_, meshes_;
  Buffer<Fixed> sums_;
  Buffer<double2> influences_, spectra_;
  // In: the cell, positions and charges. Out: forces, and each block's sums.
  Buffer<double> input_, output_;
  PinnedBuffer<double> host_input_, host_output_;
  Graph graph_;
};

dpf_status sum_on_gpu(dpf_mesh *self, const dpf_charges *charges, double total_charge,
                      dpf_mesh_result *result, dpf_error *error) {
  return guarded(error, [&] { static_cast<Mesh *>(self)->run(*charges, total_charge, *result); });
}

}  // namespace
}  // namespace dpf::mesh

dpf_status dpf_gpu_mesh_create(const dpf_mesh_options *options, dpf_mesh **mesh, dpf_error *error) {
  using dpf::mesh::Mesh;
  return dpf::guarded(error, [&] {
    *mesh = new Mesh(*options);
    (*mesh)->sum = dpf::mesh::sum_on_gpu;
    (*mesh)->destroy = [](dpf_mesh *self) { delete static_cast<Mesh *>(self); };
  });
}
