// The public formatter on the GPU: sorted keys, laid out in slots, with the environment matrix.
#include <algorithm>
#include <numeric>

#include "frame/atoms.cuh"
#include "frame/sorted_keys.cuh"

namespace dpf {
namespace {

constexpr int kWarpsPerBlock = 4;

template <typename real>
__device__ void fill_environment(const dpf_site *sites, const dpf_cutoff &cutoff, int center,
                                 dpf_key key, size_t slot, const dpf_formatted &out) {
  real row[4] = {}, derivative[12] = {};
  if (key != DPF_KEY_EMPTY) {
    const dpf_site origin = load_site(sites, center), other = load_site(sites, DPF_KEY_INDEX(key));
    double wide[3];
    dpf_separation(&origin, &other, wide);
    const real d[3] = {real(wide[0]), real(wide[1]), real(wide[2])};
    dpf_environment_slot(&cutoff, d, row, derivative);
  }
  for (int i = 0; out.environment && i < 4; i++)
    static_cast<real *>(out.environment)[4 * slot + i] = row[i];
  for (int i = 0; out.derivative && i < 12; i++)
    static_cast<real *>(out.derivative)[12 * slot + i] = derivative[i];
}

template <typename real>
__global__ void __launch_bounds__(kWarpsPerBlock *kWarp, 7)
    fill_slots(KeySource source, dpf_cutoff cutoff, int slot_count, dpf_formatted out) {
  await_earlier_kernels();
  __shared__ KeyTile tiles[kWarpsPerBlock];
  const Step &step = *source.step;
  const int warp = blockIdx.x * kWarpsPerBlock + warp_index();
  for (int c = warp; c < step.list.centre_count; c += gridDim.x * kWarpsPerBlock) {
    const int center = step.list.centres[c];
    if (center < 0 || center >= step.owned_count) {
      step.tallies->report.blame(DPF_FAULT_LIST, center);
      continue;
    }
    const Keys row = format_row(source, center, warp, tiles[warp_index()]);
    size_t first_slot = static_cast<size_t>(c) * slot_count;
    for (int active_type = 0, begin = 0; active_type < source.active_count; active_type++) {
      const int end =
          active_type + 1 < source.active_count ? row.first_of_type(active_type + 1) : row.count;
      for (int i = lane_index(); i < source.sel[active_type]; i += kWarp) {
        const dpf_key key = begin + i < end ? row.keys[begin + i] : DPF_KEY_EMPTY;
        out.keys[first_slot + i] = key;
        if (out.environment || out.derivative)
          fill_environment<real>(source.sites, cutoff, center, key, first_slot + i, out);
      }
      first_slot += source.sel[active_type];
      begin = end;
    }
    __syncwarp();
  }
}

__global__ void finish(Tallies *tallies, Report *to_host) {
  await_earlier_kernels();
  send_report(*tallies, to_host);
}

std::vector<int> identity(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// Where an output is on the host, it passes through a buffer on the device.
class Output {
 public:
  void *open(void *array, size_t bytes, bool on_device) {
    host_ = on_device ? nullptr : array;
    bytes_ = bytes;
    if (!host_) return array;
    buffer_.reserve(bytes);
    return buffer_.get();
  }
  void close() const {
    if (host_)
      check(cudaMemcpy(host_, buffer_.get(), bytes_, cudaMemcpyDefault), "copying results");
  }

 private:
  void *host_ = nullptr;
  size_t bytes_ = 0;
  Buffer<char> buffer_;
};

class Formatter : public dpf_formatter {
 public:
  explicit Formatter(const dpf_formatter_options &options)
      : dpf_formatter{format_atoms, destroy_formatter},
        device_(options.gpu_slot, options.stream),
        atoms_(device_, identity(options.type_count), true, options.float32),
        cutoff_{options.rcut, options.rcut_smth, options.rcut - options.rcut_smth, 0},
        float32_(options.float32),
        active_count_(options.type_count),
        slot_count_(std::accumulate(options.sel, options.sel + options.type_count, 0)) {
    sel_.upload(options.sel, active_count_, device_.stream());
  }

 private:
  static dpf_status format_atoms(dpf_formatter *self, const dpf_atoms *atoms,
                                 const dpf_formatted *out, dpf_error *error) {
    return guarded(error, [&] { static_cast<Formatter *>(self)->run(*atoms, *out); });
  }
  static void destroy_formatter(dpf_formatter *self) { delete static_cast<Formatter *>(self); }

  void run(const dpf_atoms &atoms, const dpf_formatted &out) {
    device_.enter(atoms.on_device);
    PinnedArrays none;
    atoms_.stage(atoms, DPF_ATOMS_NEW, none);
    const size_t slots = static_cast<size_t>(atoms.list->centre_count) * slot_count_;
    const size_t row_bytes = slots * 4 * (float32_ ? sizeof(float) : sizeof(double));
    const dpf_formatted on_device = {
        static_cast<dpf_key *>(
            outputs_[0].open(out.keys, slots * sizeof(dpf_key), atoms.on_device)),
        outputs_[1].open(out.environment, row_bytes, atoms.on_device),
        outputs_[2].open(out.derivative, 3 * row_bytes, atoms.on_device)};
    const int blocks = std::clamp(divide_up(atoms.list->centre_count, kWarpsPerBlock), 1,
                                  32 * device_.properties.multiProcessorCount);
    const double rcut2 = cutoff_.radius * cutoff_.radius;
    for (;;) {
      spill_.reserve(size_t{2} * spill_size_ * blocks * kWarpsPerBlock);
      atoms_.begin_attempt();
      atoms_.enqueue_load(device_.stream());
      launch(float32_ ? fill_slots<float> : fill_slots<double>, blocks, kWarpsPerBlock * kWarp,
             device_.stream(),
             KeySource{atoms_.device_step(), atoms_.sites(), sel_.get(), active_count_, rcut2,
                       DPF_KEY_STEPS / rcut2, spill_.get(), spill_size_},
             cutoff_, slot_count_, on_device);
      launch(finish, 1, kReportThreads, device_.stream(), atoms_.step().tallies,
             atoms_.host_report());
      device_.synchronise();
      atoms_.throw_any_fault(atoms);
      if (atoms_.report().sound()) break;
      spill_size_ = atoms_.report().longest_keys;
    }
    for (const Output &output : outputs_) output.close();
  }

  Device device_;
  Atoms atoms_;
  const dpf_cutoff cutoff_;
  const bool float32_;
  const int active_count_, slot_count_;
  int spill_size_ = 0;
  Buffer<int> sel_;
  Buffer<dpf_key> spill_;
  Output outputs_[3];
};

}  // namespace
}  // namespace dpf

dpf_status dpf_gpu_formatter_create(const dpf_formatter_options *options, dpf_formatter **formatter,
                                    dpf_error *error) {
  return dpf::guarded(error, [&] { *formatter = new dpf::Formatter(*options); });
}
