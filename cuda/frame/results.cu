#include <algorithm>

#include "frame/results.cuh"

namespace dpf {
namespace {

__device__ double take(Fixed &sum, double unit) {
  const double value = static_cast<long long>(sum) * unit;
  sum = 0;
  return value;
}

__global__ void store_results(const Step *device_step, Sums sums, Report *host_report) {
  const Step step = *device_step;
  const bool valid = step.tallies->report.sound();
  const double unit = 1 / step.fixed_per_unit;
  const size_t first = blockIdx.x * kReportThreads + threadIdx.x,
               stride = gridDim.x * kReportThreads;
  for (size_t i = first; i < size_t{3} * step.count; i += stride) {
    const double before = valid && step.add_to_forces ? step.forces[i] : 0;
    const double force = take(sums.forces[i / 3 * Sums::kForceStride + i % 3], unit);
    if (valid) step.forces[i] = before + __dmul_rn(step.force_scale, force);
  }
  for (size_t i = first; i < static_cast<size_t>(step.owned_count); i += stride) {
    if (step.atom_energies) step.atom_energies[i] = sums.atom_energies[i];
    sums.atom_energies[i] = 0;
  }
  for (size_t i = first; step.atom_virials && i < size_t{9} * step.count; i += stride)
    step.atom_virials[i] = take(sums.atom_virials[i], unit);
  if (blockIdx.x == gridDim.x - 1) send_report(*step.tallies, host_report);
}

template <typename T>
bool reserve_zeros(Buffer<T> &buffer, size_t count, cudaStream_t stream) {
  if (!buffer.reserve(count)) return false;
  check(cudaMemsetAsync(buffer.get(), 0, buffer.capacity() * sizeof(T), stream), "clearing sums");
  return true;
}

// Where kernels write a host array of `count` values, which may come to hold `room`.
double *target_for(double *array, size_t count, size_t capacity, PinnedArrays &pinned,
                   PinnedBuffer<double> &stand_in) {
  if (!array) return nullptr;
  if (double *in_place = pinned.in_place(array, count)) return in_place;
  stand_in.reserve(capacity);
  return stand_in.get();
}

}  // namespace

bool Results::stage(const dpf_frame &frame, const dpf_result &result, PinnedArrays &pinned,
                    cudaStream_t stream) {
  const size_t capacity = atoms_.capacity(), owned_capacity = atoms_.owned_capacity();
  bool moved = reserve_zeros(forces_, Sums::kForceStride * capacity, stream);
  moved |= reserve_zeros(atom_energies_, owned_capacity, stream);
  if (result.atom_virials) moved |= reserve_zeros(atom_virials_, 9 * capacity, stream);

  Step &step = atoms_.step();
  step.force_scale = result.force_scale;
  step.fixed_per_unit = kUsualFixedPerUnit;
  step.add_to_forces = true;
  step.forces = result.forces;
  step.atom_energies = result.atom_energies;
  step.atom_virials = result.atom_virials;
  if (frame.atoms.on_device) return moved;

  const size_t count = frame.atoms.count, owned_count = frame.atoms.owned_count;
  step.forces = target_for(result.forces, 3 * count, 3 * capacity, pinned, host_forces_);
  step.atom_energies =
      target_for(result.atom_energies, owned_count, owned_capacity, pinned, host_energies_);
  step.atom_virials =
      target_for(result.atom_virials, 9 * count, 9 * capacity, pinned, host_virials_);
  step.add_to_forces = step.forces != host_forces_.get();
  return moved;
}

void Results::enqueue(cudaStream_t stream) const {
  // One block more than the forces need, so that the report does not wait for them.
  const size_t blocks = divide_up(size_t{3} * atoms_.capacity(), kReportThreads) + 1;
  launch(store_results, std::min<size_t>(blocks, 1024), kReportThreads, stream,
         atoms_.device_step(), sums(), atoms_.host_report());
}

void Results::deliver(const dpf_frame &frame, const dpf_result &result) const {
  if (frame.atoms.on_device) return;
  const size_t count = frame.atoms.count;
  const Step &step = atoms_.step();
  if (!step.add_to_forces)
    std::transform(result.forces, result.forces + 3 * count, host_forces_.get(), result.forces,
                   std::plus<>());
  if (result.atom_energies && step.atom_energies == host_energies_.get())
    std::copy_n(host_energies_.get(), frame.atoms.owned_count, result.atom_energies);
  if (result.atom_virials && step.atom_virials == host_virials_.get())
    std::copy_n(host_virials_.get(), 9 * count, result.atom_virials);
}

}  // namespace dpf
