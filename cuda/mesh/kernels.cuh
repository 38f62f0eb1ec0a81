// Hockney and Eastwood's mesh sum, with the field taken in Fourier space. Every convention is that
// of LAMMPS's PPPM, so that both give the same numbers even on a coarse mesh.
#pragma once

#include "runtime/step.cuh"

namespace dpf::mesh {

constexpr int kThreads = 256, kWarps = kThreads / kWarp;
constexpr int kSums = 7;  // the energy, then the virial's xx, yy, zz, xy, xz and yz
constexpr double kPi = 3.14159265358979323846;
constexpr double kFourPi = 12.5663706;  // as LAMMPS rounds it

struct Shape {
  int size[3], order;

  __host__ __device__ int half_row() const { return size[0] / 2 + 1; }
  __host__ __device__ int points() const { return size[0] * size[1] * size[2]; }
  __host__ __device__ int waves() const { return half_row() * size[1] * size[2]; }
};

// What may change from call to call. It lies in memory, so that one CUDA graph serves them all.
struct Cell {
  double origin[3];
  double reciprocal[3][3];  // a row gives a position's coordinate, in cells
  double beta, per_volume, fixed_per_charge;
};

// The cardinal B-spline of this order at t + order - 1, ..., t + 1 and t, for t from 0 to 1.
__host__ __device__ inline void spline_weights(int order, double t, double *weights) {
  weights[0] = 1;
  for (int degree = 1; degree < order; degree++) {
    const double share = 1.0 / degree;
    weights[degree] = share * t * weights[degree - 1];
    for (int k = degree - 1; k > 0; k--)
      weights[k] = share * ((t + degree - k) * weights[k - 1] + (k + 1 - t) * weights[k]);
    weights[0] *= share * (1 - t);
  }
}

// The warp calls `visit` with each point of the mesh that a position touches, and its weight.
template <typename Visit>
__device__ void visit_stencil(const Shape &shape, const Cell &cell, const double *position,
                              Visit visit) {
  __shared__ double all_weights[kWarps][3][DPF_MAX_MESH_ORDER];
  __shared__ int all_places[kWarps][3][DPF_MAX_MESH_ORDER];
  auto &weights = all_weights[warp_index()];
  auto &places = all_places[warp_index()];
  const int order = shape.order;
  if (const int axis = lane_index(); axis < 3) {
    const int size = axis == 0 ? shape.size[0] : axis == 1 ? shape.size[1] : shape.size[2];
    double cells = 0;
    for (int c = 0; c < 3; c++) cells += cell.reciprocal[axis][c] * (position[c] - cell.origin[c]);
    const double start = (cells - floor(cells)) * size - 0.5 * order, before = floor(start);
    spline_weights(order, start - before, weights[axis]);
    for (int k = 0; k < order; k++)
      places[axis][k] = (static_cast<int>(before) + 1 + k + order * size) % size;
  }
  __syncwarp();
  for (int n = lane_index(); n < order * order * order; n += kWarp) {
    const int x = n % order, y = n / order % order, z = n / order / order;
    visit((places[2][z] * shape.size[1] + places[1][y]) * shape.size[0] + places[0][x],
          weights[0][x] * weights[1][y] * weights[2][z]);
  }
}

// A warp for each charge. Fixed point makes the order of the sums immaterial.
__global__ void spread(Shape shape, const Cell *cell, int count, const double *positions,
                       const double *charges, Fixed *sums) {
  await_earlier_kernels();
  const size_t atom = blockIdx.x * kWarps + warp_index();
  if (atom >= static_cast<size_t>(count)) return;
  const double charge = charges[atom] * cell->fixed_per_charge;
  visit_stencil(shape, *cell, positions + 3 * atom, [&](int point, double weight) {
    atomicAdd(sums + point, static_cast<Fixed>(__double2ll_rn(charge * weight)));
  });
}

// Leaves the sums at zero for the next call.
__global__ void take_sums(int points, const Cell *cell, Fixed *sums, double *mesh) {
  await_earlier_kernels();
  const int point = blockIdx.x * kThreads + threadIdx.x;
  if (point >= points) return;
  mesh[point] = static_cast<long long>(sums[point]) / cell->fixed_per_charge;
  sums[point] = 0;
}

// A wave of the half spectrum, by its periods along each lattice vector. It stands for its mirror
// image too. Half the mesh's size counts as negative in both, so there the two are not opposites.
struct Wave {
  int index[3], periods[3], mirrored[3];

  __device__ Wave(const Shape &shape, int wave)
      : index{wave % shape.half_row(), wave / shape.half_row() % shape.size[1],
              wave / shape.half_row() / shape.size[1]} {
    for (int axis = 0; axis < 3; axis++) {
      const int twice = 2 * index[axis], size = shape.size[axis];
      periods[axis] = twice < size ? index[axis] : index[axis] - size;
      mirrored[axis] = twice == size ? periods[axis] : -periods[axis];
    }
  }
};

__device__ inline double3 wave_vector(const Cell &cell, int a, int b, int c) {
  const auto component = [&](int k) {
    return 2 * kPi *
           (a * cell.reciprocal[0][k] + b * cell.reciprocal[1][k] + c * cell.reciprocal[2][k]);
  };
  return {component(0), component(1), component(2)};
}

__device__ inline double dot(double3 a, double3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

// The square of the spline's transform along one axis.
__device__ inline double window(int periods, int size, int order) {
  const double angle = static_cast<double>(periods) / size;
  const double sinc = periods == 0 ? 1 : sinpi(angle) / (kPi * angle);
  double power = 1;
  for (int k = 0; k < order; k++) power *= sinc * sinc;
  return power;
}

// The optimal influence function, but for its denominator. `aliases` reach that far on each side.
__device__ inline double influence(const Shape &shape, const Cell &cell, int3 aliases,
                                   const int periods[3]) {
  const double3 k = wave_vector(cell, periods[0], periods[1], periods[2]);
  if (dot(k, k) == 0) return 0;
  const int *size = shape.size;
  double sum = 0;
  for (int x = -aliases.x; x <= aliases.x; x++)
    for (int y = -aliases.y; y <= aliases.y; y++)
      for (int z = -aliases.z; z <= aliases.z; z++) {
        const int a = periods[0] + x * size[0], b = periods[1] + y * size[1],
                  c = periods[2] + z * size[2];
        const double3 q = wave_vector(cell, a, b, c);
        sum += dot(k, q) / dot(q, q) * exp(-0.25 * dot(q, q) / (cell.beta * cell.beta)) *
               window(a, size[0], shape.order) * window(b, size[1], shape.order) *
               window(c, size[2], shape.order);
      }
  return kFourPi * sum / dot(k, k);
}

// `window_sums` holds, for each axis in turn, the sum of `window` over all of an index's aliases.
__global__ void find_influences(Shape shape, Cell cell, int3 aliases, const double *window_sums,
                                double2 *influences) {
  await_earlier_kernels();
  const int at = blockIdx.x * kThreads + threadIdx.x;
  if (at >= shape.waves()) return;
  const Wave wave(shape, at);
  double product = 1;
  bool opposite = true;
  for (int axis = 0; axis < 3; window_sums += shape.size[axis++]) {
    product *= window_sums[wave.index[axis]];
    opposite &= wave.mirrored[axis] == -wave.periods[axis];
  }
  const double own = influence(shape, cell, aliases, wave.periods);
  const double mirrored = opposite ? own : influence(shape, cell, aliases, wave.mirrored);
  const double factor = cell.per_volume / (product * product);
  influences[at] = {factor * own, factor * mirrored};
}

__device__ inline void add_terms(double3 k, double beta, double energy, double sums[kSums]) {
  if (energy == 0) return;
  const double slope = -2 * energy * (1 / dot(k, k) + 0.25 / (beta * beta));
  const double terms[kSums] = {energy,
                               energy + slope * k.x * k.x,
                               energy + slope * k.y * k.y,
                               energy + slope * k.z * k.z,
                               slope * k.x * k.y,
                               slope * k.x * k.z,
                               slope * k.y * k.z};
  for (int s = 0; s < kSums; s++) sums[s] += terms[s];
}

__device__ inline void store_block_sums(const double sums[kSums], double *block_sums) {
  __shared__ double by_warp[kSums][kWarps];
  for (int s = 0; s < kSums; s++) {
    const double sum = warp_sum(sums[s]);
    if (lane_index() == 0) by_warp[s][warp_index()] = sum;
  }
  __syncthreads();
  if (threadIdx.x >= kSums) return;
  double total = 0;
  for (int warp = 0; warp < kWarps; warp++) total += by_warp[threadIdx.x][warp];
  block_sums[blockIdx.x * kSums + threadIdx.x] = total;
}

// `spectra` comes with the charges' spectrum, and leaves with the three of the field.
__global__ void solve(Shape shape, const Cell *cell, const double2 *influences, double2 *spectra,
                      double *block_sums) {
  await_earlier_kernels();
  const int waves = shape.waves();
  double sums[kSums] = {};
  for (int at = blockIdx.x * kThreads + threadIdx.x; at < waves; at += gridDim.x * kThreads) {
    const Wave wave(shape, at);
    const double3 k = wave_vector(*cell, wave.periods[0], wave.periods[1], wave.periods[2]);
    const double3 m = wave_vector(*cell, wave.mirrored[0], wave.mirrored[1], wave.mirrored[2]);
    const double2 charge = spectra[at], g = influences[at];
    const bool mirror_is_stored = wave.mirrored[0] == wave.periods[0];
    const double power =
        (charge.x * charge.x + charge.y * charge.y) * (mirror_is_stored ? 0.25 : 0.5);
    add_terms(k, cell->beta, g.x * power, sums);
    add_terms(m, cell->beta, g.y * power, sums);
    const double slopes[3] = {g.x * k.x - g.y * m.x, g.x * k.y - g.y * m.y, g.x * k.z - g.y * m.z};
    for (size_t c = 0; c < 3; c++)
      spectra[c * waves + at] = {0.5 * slopes[c] * charge.y, -0.5 * slopes[c] * charge.x};
  }
  store_block_sums(sums, block_sums);
}

// A warp for each charge.
__global__ void gather(Shape shape, const Cell *cell, int count, const double *positions,
                       const double *charges, const double *fields, double *forces) {
  await_earlier_kernels();
  const size_t atom = blockIdx.x * kWarps + warp_index(), points = shape.points();
  if (atom >= static_cast<size_t>(count)) return;
  double field[3] = {};
  visit_stencil(shape, *cell, positions + 3 * atom, [&](int point, double weight) {
    for (int c = 0; c < 3; c++) field[c] += weight * fields[c * points + point];
  });
  for (int c = 0; c < 3; c++) {
    const double sum = warp_sum(field[c]);
    if (lane_index() == c) forces[3 * atom + c] = charges[atom] * sum;
  }
}

}  // namespace dpf::mesh
