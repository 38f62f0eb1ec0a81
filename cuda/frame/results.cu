#include <algorithm>
#include <array>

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
  const double unit = 1 / step.fixed_per_unit;
  const size_t first = blockIdx.x * kReportThreads + threadIdx.x,
               stride = gridDim.x * kReportThreads;
  const auto force_before = [&](size_t i) {
    return step.add_to_forces && i < size_t{3} * step.count ? step.forces[i] : 0;
  };
  double before = force_before(first);  // from the host, which takes long
  await_earlier_kernels();
  const bool valid = step.tallies->report.sound();
  for (size_t i = first; i < size_t{3} * step.count; i += stride, before = force_before(i)) {
    const double force = take(sums.forces[i / 3 * Sums::kForceStride + i % 3], unit);
    if (valid) step.forces[i] = before + __dmul_rn(step.force_scale, force);
  }
  double *const by_owned[kOwnedResults] = {sums.atom_energies, sums.atom_tensors,
                                           sums.fparam_gradients};
#pragma unroll
  for (int r = 0; r < kOwnedResults; r++)
    for (size_t i = first; i < static_cast<size_t>(step.owned_count) * step.by_owned[r].width;
         i += stride) {
      if (step.by_owned[r].values) step.by_owned[r].values[i] = by_owned[r][i];
      by_owned[r][i] = 0;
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

std::array<double *, kOwnedResults> arrays_by_owned(const dpf_result &result) {
  return {result.atom_energies, result.atom_tensors, result.fparam_gradients};
}

}  // namespace

bool Results::stage(const dpf_model &model, const dpf_frame &frame, const dpf_result &result,
                    PinnedArrays &pinned, cudaStream_t stream) {
  const size_t capacity = atoms_.capacity(), owned_capacity = atoms_.owned_capacity();
  bool moved = reserve_zeros(forces_, Sums::kForceStride * capacity, stream);
  if (result.atom_virials) moved |= reserve_zeros(atom_virials_, 9 * capacity, stream);

  Step &step = atoms_.step();
  step.force_scale = result.force_scale;
  step.fixed_per_unit = kUsualFixedPerUnit;
  step.add_to_forces = true;
  step.forces = result.forces;
  step.atom_virials = result.atom_virials;
  const int widths[kOwnedResults] = {1, dpf_tensor_size(model.tensor.form), model.fparam_count};
  for (int r = 0; r < kOwnedResults; r++) {
    double *array = arrays_by_owned(result)[r];
    const size_t width = array || r == kEnergies ? widths[r] : 0;
    if (width) moved |= reserve_zeros(by_owned_[r], width * owned_capacity, stream);
    if (!frame.atoms.on_device)
      array = target_for(array, width * frame.atoms.owned_count, width * owned_capacity, pinned,
                         host_by_owned_[r]);
    step.by_owned[r] = {array, static_cast<int>(width)};
  }
  if (frame.atoms.on_device) return moved;

  const size_t count = frame.atoms.count;
  step.forces = target_for(result.forces, 3 * count, 3 * capacity, pinned, host_forces_);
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
  for (int r = 0; r < kOwnedResults; r++) {
    const auto [values, width] = step.by_owned[r];
    if (values && values == host_by_owned_[r].get())
      std::copy_n(values, static_cast<size_t>(width) * frame.atoms.owned_count,
                  arrays_by_owned(result)[r]);
  }
  if (result.atom_virials && step.atom_virials == host_virials_.get())
    std::copy_n(host_virials_.get(), 9 * count, result.atom_virials);
}

}  // namespace dpf
