#include "frame/exclusions.cuh"

namespace dpf {
namespace {

constexpr int kWarps = 8;

__device__ dpf_labels load_labels(const dpf_labels *labels) {
  const int4 words = __ldg(reinterpret_cast<const int4 *>(labels));
  dpf_labels loaded;
  memcpy(&loaded, &words, sizeof loaded);
  return loaded;
}

// One warp for each owned atom. The step's list is the engine's own here, so it may be written.
__global__ void drop_excluded(const Step *step, const dpf_pair_test *staged) {
  await_earlier_kernels();
  const int center = blockIdx.x * kWarps + warp_index(), lane = lane_index();
  if (center >= step->owned_count) return;
  const dpf_pair_test test = *staged;
  const dpf_labels own = load_labels(test.labels + center);
  int *row = const_cast<int *>(step->list.rows[center]);
  int *row_length = const_cast<int *>(step->list.row_lengths + center);
  const int length = *row_length;
  int count = 0;
  for (int first = 0; first < length; first += kWarp) {
    const bool present = first + lane < length;
    const int other = present ? row[first + lane] : center;
    const bool stays = present && !dpf_is_excluded(&test, own, load_labels(test.labels + other));
    const unsigned kept = __ballot_sync(kAllLanes, stays);
    __syncwarp();
    if (stays) row[count + __popc(kept & ((1u << lane) - 1))] = other;
    count += __popc(kept);
  }
  if (lane == 0 && count < length) *row_length = count;
}

}  // namespace

void Exclusions::stage(const dpf_frame &frame, cudaStream_t stream) {
  const dpf_exclusions &given = *frame.exclusions;
  host_labels_.reserve(atoms_.capacity());
  labels_.reserve(atoms_.capacity());
  for (int i = 0; i < frame.atoms.count; i++)
    host_labels_[i] = dpf_labels_of(&frame, type_count_, i);
  labels_.upload(host_labels_.get(), frame.atoms.count, stream);
  if (given.type_pairs)
    type_pairs_.upload(given.type_pairs, size_t{1} * type_count_ * type_count_, stream);
  rules_.upload(given.rules, given.rule_count, stream);
  const dpf_pair_test test = {labels_.get(), given.type_pairs ? type_pairs_.get() : nullptr,
                              rules_.get(), type_count_, given.rule_count};
  test_.upload(&test, 1, stream);
}

void Exclusions::enqueue(cudaStream_t stream) const {
  launch(drop_excluded, divide_up(atoms_.owned_capacity(), kWarps), kWarps * kWarp, stream,
         atoms_.device_step(), test_.get());
}

}  // namespace dpf
