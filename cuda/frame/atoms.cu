#include <algorithm>
#include <cstring>

#include "frame/atoms.cuh"

namespace dpf {
namespace {

constexpr int kLoadThreads = 256;
constexpr int kCallsBeforeShrinking = 32;

struct LoadArguments {
  const Step *host_step;
  Step *device_step;
  const int *active_of_type;
  int type_count;
  bool negative_types_hide;
  dpf_site *sites;
  float4 *moves;
};

__device__ void track_move(const Step &step, const dpf_site &before, const dpf_site &now,
                           float4 &move) {
  float4 total = {0, 0, 0, 0};
  if (!step.new_atoms) {
    double d[3];
    dpf_separation(&before, &now, d);
    total = move;
    total = {total.x + float(d[0]), total.y + float(d[1]), total.z + float(d[2]), 0};
  }
  move = total;
  if (total.x * total.x + total.y * total.y + total.z * total.z > step.half_skin * step.half_skin)
    step.tallies->report.moved_past_half_skin = 1;
}

// The first kernel of a call. Host memory is read once, in whole lines, by way of shared memory.
template <typename Coordinate>
__global__ void load_sites(LoadArguments in) {
  await_earlier_kernels();
  __shared__ Step step;
  __shared__ Coordinate coordinates[3 * kLoadThreads];
  copy_words(&step, in.host_step);
  __syncthreads();
  if (blockIdx.x == 0) {
    copy_words(in.device_step, &step);
    copy_words<Tallies>(step.next_tallies, nullptr);
  }
  for (size_t first = blockIdx.x * kLoadThreads;
       step.positions && first < static_cast<size_t>(step.count);
       first += gridDim.x * kLoadThreads) {
    const int size = min(kLoadThreads, step.count - static_cast<int>(first));
    const int atom = first + threadIdx.x;
    const bool has_atom = static_cast<int>(threadIdx.x) < size;
    const int type = step.types && has_atom ? step.types[atom] : 0;
    Coordinate fetched[3];
    for (int c = 0, i = threadIdx.x; c < 3; c++, i += kLoadThreads)
      fetched[c] =
          i < 3 * size ? static_cast<const Coordinate *>(step.positions)[3 * first + i] : 0;
    __syncthreads();
    for (int c = 0; c < 3; c++) coordinates[c * kLoadThreads + threadIdx.x] = fetched[c];
    __syncthreads();
    if (!has_atom) continue;

    const dpf_site before = step.new_atoms ? dpf_site{} : in.sites[atom];
    dpf_site site = before;
    if (step.types) {
      const bool known = type >= 0 && type < in.type_count;
      site.type = known ? in.active_of_type[type] : -1;
      if (!known && !(type < 0 && in.negative_types_hide))
        step.tallies->report.blame(DPF_FAULT_TYPE, atom);
    }
    for (int c = 0; c < 3; c++) {
      site.x[c] = coordinates[3 * threadIdx.x + c];
      if (fabs(site.x[c]) <= DPF_MAX_COORDINATE) continue;
      step.tallies->report.blame(DPF_FAULT_POSITION, atom);
      site.x[c] = atom;  // hidden, and spread out so that no row of candidates explodes
      site.type = -1;
    }
    in.sites[atom] = site;
    if (atom < step.owned_count) track_move(step, before, site, in.moves[atom]);
  }
}

}  // namespace

Atoms::Atoms(const Device &device, const std::vector<int> &active_of_type, bool negative_types_hide,
             bool float32)
    : device_(device),
      negative_types_hide_(negative_types_hide),
      float32_(float32),
      type_count_(static_cast<int>(active_of_type.size())) {
  active_of_type_.upload(active_of_type, device.stream());
  tallies_.upload(std::vector<Tallies>(2), device.stream());
  device_step_.reserve(1);
  host_report_.reserve(1);
  host_step_.reserve(1);
  std::memset(&step(), 0, sizeof(Step));
  step().tallies = tallies_.get();
  step().next_tallies = tallies_.get() + 1;
}

// Launches for a large system, such as a batch, would slow a small one that follows it.
void Atoms::shrink_if_idle(const dpf_atoms &atoms, bool new_atoms) {
  const bool mostly_idle = owned_capacity_ / 4 > atoms.owned_count + 64;
  idle_calls_ = mostly_idle ? std::min(idle_calls_ + 1, kCallsBeforeShrinking) : 0;
  if (new_atoms && idle_calls_ == kCallsBeforeShrinking) capacity_ = owned_capacity_ = 0;
}

bool Atoms::reserve(const dpf_atoms &atoms) {
  if (capacity_ > 0 && atoms.count <= capacity_ && atoms.owned_count <= owned_capacity_)
    return false;
  const auto with_spare = [](int count, int spare) {
    return static_cast<int>(std::min<int64_t>(int64_t{count} + spare, INT32_MAX));
  };
  // Ghosts come and go at every rebuild. Owned atoms may never, so they get room only once they do.
  const int owned = atoms.owned_count;
  const int owned_wanted = with_spare(owned, owned_capacity_ > 0 ? owned / 64 + 16 : owned == 0);
  const int wanted = with_spare(atoms.count, (atoms.count - owned) / 8 + owned / 64 + 32);
  const int owned_capacity =
      owned > owned_capacity_ || owned_capacity_ == 0 ? owned_wanted : owned_capacity_;
  const int capacity = std::max(capacity_, wanted);
  capacity_ = 0;  // in case an allocation fails
  sites_.reserve(capacity);
  moves_.reserve(owned_capacity);
  capacity_ = capacity;
  owned_capacity_ = owned_capacity;
  return true;
}

void Atoms::stage_list(const dpf_atoms &atoms) {
  const dpf_list &list = *atoms.list;
  const size_t head = static_cast<size_t>(list.centre_count) + atoms.owned_count;
  size_t size = head;
  for (int c = 0; c < list.centre_count; c++) {
    const int center = list.centres[c];
    if (center < 0 || center >= atoms.owned_count)
      fail(DPF_ERROR_ARGUMENT, "the list's center %d is not one of the %d owned atoms", center,
           atoms.owned_count);
    if (list.rows[center]) size += std::max(list.row_lengths[center], 0);
  }
  host_list_.reserve(size);
  list_.reserve(size);
  host_rows_.reserve(atoms.owned_count);
  int *lengths = std::copy_n(list.centres, list.centre_count, host_list_.get());
  size_t filled = head;
  for (int c = 0; c < list.centre_count; c++) {
    const int center = list.centres[c], length = list.row_lengths[center];
    // The kernel blames a negative length on its center.
    lengths[center] = length > 0 && !list.rows[center] ? -1 : length;
    host_rows_[center] = list_.get() + filled;
    if (lengths[center] <= 0) continue;
    std::copy_n(list.rows[center], length, host_list_.get() + filled);
    filled += length;
  }
  list_.upload(host_list_.get(), size, device_.stream());
  rows_.upload(host_rows_.get(), atoms.owned_count, device_.stream());
  step().list = {list.centre_count, list_.get(), list_.get() + list.centre_count, rows_.get(),
                 list.flag_bits};
}

bool Atoms::stage(const dpf_atoms &atoms, dpf_change change, PinnedArrays &pinned) {
  const bool new_atoms = change == DPF_ATOMS_NEW;
  shrink_if_idle(atoms, new_atoms);
  const bool moved = reserve(atoms);
  Step &step = this->step();
  step.owned_count = atoms.owned_count;
  step.count = atoms.count;
  step.id_size = atoms.id_size;
  step.new_atoms = new_atoms;
  if (change == DPF_ATOMS_SAME && !atoms.on_device) {
    step.positions = step.types = nullptr;
    return moved;
  }
  if (atoms.on_device) {
    step.positions = atoms.positions;
    step.types = atoms.types;
    step.ids = atoms.ids;
    if (atoms.list) step.list = *atoms.list;
    types_staged_ = false;
    return moved;
  }

  const size_t count = atoms.count, position_size = 3 * (float32_ ? sizeof(float) : sizeof(double));
  step.positions =
      pinned.in_place(static_cast<const char *>(atoms.positions), count * position_size);
  if (!step.positions) {
    positions_.reserve(capacity_ * position_size);
    std::copy_n(static_cast<const char *>(atoms.positions), count * position_size,
                positions_.get());
    step.positions = positions_.get();
  }

  step.types = nullptr;
  if (new_atoms || !types_staged_ || !std::equal(atoms.types, atoms.types + count, types_.get())) {
    types_.reserve(capacity_);
    std::copy_n(atoms.types, count, types_.get());
    step.types = types_.get();
    types_staged_ = true;
  }
  if (!new_atoms) return moved;

  step.ids = nullptr;
  if (atoms.ids) {  // they stay on the host: kernels read them only to break a tie
    ids_.reserve(static_cast<size_t>(capacity_) * atoms.id_size);
    std::copy_n(static_cast<const char *>(atoms.ids), count * atoms.id_size, ids_.get());
    step.ids = ids_.get();
  }
  if (atoms.list) stage_list(atoms);
  return moved;
}

void Atoms::begin_attempt() { std::swap(step().tallies, step().next_tallies); }

void Atoms::enqueue_load(cudaStream_t stream) const {
  const int blocks =
      std::min(divide_up(capacity_, kLoadThreads), 4 * device_.properties.multiProcessorCount);
  launch(float32_ ? load_sites<float> : load_sites<double>, blocks, kLoadThreads, stream,
         LoadArguments{host_step_.get(), device_step_.get(), active_of_type_.get(), type_count_,
                       negative_types_hide_, sites_.get(), moves_.get()});
}

void Atoms::throw_any_fault(const dpf_atoms &atoms) const {
  const dpf_fault fault = report().fault_kind();
  if (!report().fault || (report().retry && fault == DPF_FAULT_FORCE)) return;
  const int atom = report().faulty_atom();
  int64_t id = atom;
  if (atoms.ids && atom >= 0 && atom < atoms.count) {
    const char *stored = static_cast<const char *>(atoms.ids) + size_t{1} * atom * atoms.id_size;
    check(cudaMemcpy(&id, stored, atoms.id_size, cudaMemcpyDefault), "reading an atom's ID");
    id = dpf_atom_id(&id, atoms.id_size, 0);
  }
  Failure failure;
  failure.status = dpf_report_fault(fault, id, &failure.error);
  throw failure;
}

}  // namespace dpf
