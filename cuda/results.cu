#include <algorithm>

#include "results.cuh"

namespace dpf {
namespace {

__device__ double take(Fixed &sum) {
  const double value = static_cast<long long>(sum) / kFixedPerUnit;
  sum = 0;
  return value;
}

__global__ void store_results(const Step *device_step, Sums sums, Report *host_report) {
  const Step step = *device_step;
  const bool valid = step.tallies->report.sound();
  const size_t first = blockIdx.x * kReportThreads + threadIdx.x,
               stride = gridDim.x * kReportThreads;
  for (size_t i = first; i < size_t{3} * step.count; i += stride) {
    const double before = valid && step.add_to_forces ? step.forces[i] : 0;
    const double force = take(sums.forces[i / 3 * Sums::kForceStride + i % 3]);
    if (valid) step.forces[i] = before + __dmul_rn(step.force_scale, force);
  }
  for (size_t i = first; i < step.owned_count; i += stride) {
    if (step.atom_energies) step.atom_energies[i] = sums.atom_energies[i];
    sums.atom_energies[i] = 0;
  }
  for (size_t i = first; step.atom_virials && i < size_t{9} * step.count; i += stride)
    step.atom_virials[i] = take(sums.atom_virials[i]);
  if (blockIdx.x == gridDim.x - 1) send_report(*step.tallies, host_report);
}

template <typename T>
bool reserve_zeros(Buffer<T> &buffer, size_t count, cudaStream_t stream) {
  if (!buffer.reserve(count)) return false;
  check(cudaMemsetAsync(buffer.get(), 0, buffer.capacity() * sizeof(T), stream), "clearing sums");
  return true;
}

double *stand_in(double *array, PinnedBuffer<double> &buffer, size_t count) {
  if (!array) return nullptr;
  buffer.reserve(count);
  return buffer.get();
}

}  // namespace

bool Results::stage(const dpf_frame &frame, const dpf_result &result, cudaStream_t stream) {
  const size_t capacity = atoms_.capacity(), owned_capacity = atoms_.owned_capacity();
  bool moved = reserve_zeros(forces_, Sums::kForceStride * capacity, stream);
  moved |= reserve_zeros(atom_energies_, owned_capacity, stream);
  if (result.atom_virials) moved |= reserve_zeros(atom_virials_, 9 * capacity, stream);

  Step &step = atoms_.step();
  step.force_scale = result.force_scale;
  step.add_to_forces = true;
  step.forces = result.forces;
  step.atom_energies = result.atom_energies;
  step.atom_virials = result.atom_virials;
  if (frame.atoms.on_device) return moved;

  step.atom_energies = stand_in(result.atom_energies, host_energies_, owned_capacity);
  step.atom_virials = stand_in(result.atom_virials, host_virials_, 9 * capacity);
  step.forces = static_cast<double *>(
      locked_forces_.lock(result.forces, lockable_bytes(frame.atoms, frame.lockable_count)));
  if (!step.forces) {
    step.forces = stand_in(result.forces, host_forces_, 3 * capacity);
    step.add_to_forces = false;
  }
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
  if (!atoms_.step().add_to_forces)
    std::transform(result.forces, result.forces + 3 * count, host_forces_.get(), result.forces,
                   std::plus<>());
  if (result.atom_energies)
    std::copy_n(host_energies_.get(), frame.atoms.owned_count, result.atom_energies);
  if (result.atom_virials) std::copy_n(host_virials_.get(), 9 * count, result.atom_virials);
}

}  // namespace dpf
