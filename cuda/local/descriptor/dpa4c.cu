// Packs DPA4C's tables and launches its kernels. Compiled once for each precision.
#include <algorithm>
#include <numeric>

#include "local/descriptor/dpa4c_forces.cuh"
#include "local/descriptor/dpa4c_forward.cuh"
#include "local/descriptor/dpa4c_readout.cuh"

namespace dpf {
namespace {

using real = DPF_REAL;

template <typename T, typename Value>
const T *upload(Buffer<T> &buffer, size_t count, Value value, cudaStream_t stream) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; i++) values[i] = static_cast<T>(value(i));
  buffer.upload(values, stream);
  return buffer.get();
}

// The rows that one kernel needs. On the way back, the gradients come before the variables.
class PackedReadout {
 public:
  PackedReadout(const dpf_readout &readout, const dpf_readout_rows &rows, bool backward,
                cudaStream_t stream) {
    const int n = readout.starts[DPF_READOUT_LEVELS], offset = backward ? n : 0;
    std::vector<Step> steps;
    for (int pass = 1; pass < DPF_READOUT_LEVELS; pass++) {
      const int level = backward ? DPF_READOUT_LEVELS - 1 - pass : pass;
      // No row is DPF_ONE's gradient, whose number stands for none.
      const int first = std::max<int>(readout.starts[level], DPF_FIRST_DIVISOR);
      add_level(rows, offset + first, offset + readout.starts[level + 1], offset, 2 * n, steps);
      program.level_ends[pass - 1] = static_cast<int>(steps.size()) / kReadoutWorkers;
    }
    steps.resize(steps.size() + kStepsAhead * kReadoutWorkers);
    steps_.upload(steps, stream);
    program.steps = steps_.get();
  }

  ReadoutProgram<real> program;

 private:
  using Step = ReadoutStep<real>;

  // The longest rows go first, each to the worker with the fewest steps so far.
  static void add_level(const dpf_readout_rows &rows, int first, int end, int offset, int row_count,
                        std::vector<Step> &steps) {
    const auto place = [&](int row) { return static_cast<unsigned>((row + offset) % row_count); };
    const auto step_count = [&](int row) {
      return std::max(divide_up(rows.firsts[row + 1] - rows.firsts[row], 2), 1);
    };
    std::vector<int> order(end - first);
    std::iota(order.begin(), order.end(), first);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return step_count(a) > step_count(b); });
    const unsigned idle = place(DPF_ONE) << Step::kRowBits | place(DPF_ONE);
    std::vector<size_t> used(kReadoutWorkers, steps.size() / kReadoutWorkers);
    for (const int row : order) {
      const size_t worker = std::min_element(used.begin(), used.end()) - used.begin(),
                   start = used[worker];
      used[worker] += step_count(row);
      steps.resize(std::max(steps.size(), used[worker] * kReadoutWorkers),
                   Step{{0, 0}, {idle, idle}});
      for (int t = 0; t < rows.firsts[row + 1] - rows.firsts[row]; t++) {
        const dpf_readout_term &term = rows.terms[rows.firsts[row] + t];
        Step &step = steps[(start + t / 2) * kReadoutWorkers + worker];
        step.factors[t % 2] = static_cast<real>(term.factor);
        step.words[t % 2] = place(term.b) << Step::kRowBits | place(term.a);
      }
      Step &last = steps[(used[worker] - 1) * kReadoutWorkers + worker];
      last.words[0] |= place(row) % (1 << Step::kHalfBits) << 2 * Step::kRowBits;
      last.words[1] |= place(row) >> Step::kHalfBits << 2 * Step::kRowBits;
    }
  }

  Buffer<Step> steps_;
};

struct OwnedPool : dpf_pool {
  OwnedPool() : dpf_pool{} {}
  OwnedPool(const OwnedPool &) = delete;
  ~OwnedPool() { dpf_pool_free(this); }
};

struct Kernels {
  void (*forward)(const Row *, Dpa4cTables<real>, Dpa4cArrays<real>, KeySource);
  void (*forces[3])(const Row *, Dpa4cTables<real>, Dpa4cArrays<real>, const Step *,
                    const dpf_site *, Sums);  // by Virial
};

template <typename Sizes, typename... Others>
Kernels first_that_fit(const Dpa4cTables<real> &in) {
  if constexpr (sizeof...(Others) > 0)
    if (!Sizes::fits(in)) return first_that_fit<Others...>(in);
  return {dpa4c_forward<real, Sizes>,
          {dpa4c_forces<real, Virial::kNone, Sizes>, dpa4c_forces<real, Virial::kTotal, Sizes>,
           dpa4c_forces<real, Virial::kPerAtom, Sizes>}};
}

// Mixed precision has kernels for each number of channels, and for the published Nano to Plus.
template <typename Real>
Kernels choose_kernels(const Dpa4cTables<Real> &in) {
  if constexpr (sizeof(Real) == sizeof(double)) return first_that_fit<AnySizes>(in);
  else
    return first_that_fit<Preset<8, 2, 0>, Preset<32, 2, 0>, Preset<64, 2, 0>, Preset<64, 3, 4>,
                          Preset<128, 3, 4>, Preset<8>, Preset<16>, Preset<32>, Preset<64>,
                          Preset<128>>(in);
}

class Dpa4cOnDevice : public Dpa4c<real> {
 public:
  Dpa4cOnDevice(const Device &device, const dpf_model &model, const dpf_active_types &active_types,
                const dpf_dpa4c_tables &tables)
      : device_(device),
        descriptor_(*model.dpa4c),
        forward_(descriptor_.readout, tables.rows, false, device.stream()),
        backward_(descriptor_.readout, tables.rows, true, device.stream()) {
    if (!dpf_make_dpa4c_state(&descriptor_, &active_types, &state_, &pool_)) throw std::bad_alloc();
    const int count = active_types.active_count, *starts = descriptor_.readout.starts;
    tables_.quads = descriptor_.channels / 4;
    tables_.vector_quads = descriptor_.widths[1] / 4;
    tables_.tensor_quads = descriptor_.widths[2] / 4;
    tables_.lmax = descriptor_.lmax;
    tables_.mode_count = descriptor_.mode_count;
    tables_.active_count = count;
    tables_.per_rcut = static_cast<real>(1 / descriptor_.rcut);
    tables_.row_stride = starts[DPF_READOUT_LEVELS - 1];
    readout_.first_vector = tables_.first_vector();
    readout_.moment_end = starts[1];
    readout_.first_entry = starts[DPF_READOUT_LEVELS - 1];
    readout_.variable_count = starts[DPF_READOUT_LEVELS];
    readout_.tail_count = descriptor_.tail_count;
    const int *types = active_types.model_type_of;
    const auto excluded = [&](size_t pair) {
      return descriptor_.excluded[types[pair / count] * model.type_count + types[pair % count]];
    };
    tables_.excluded = upload(excluded_, size_t{1} * count * count, excluded, device.stream());
    pack_lines(tables);
    for (int backward = 0; backward < kScalarTables && !tables_.narrow(); backward++)
      scalars_[backward].upload(
          pack_scalars<real>(descriptor_, tables, backward, tables_.scalar_unscale),
          device.stream());
    kernels_ = choose_kernels(tables_);
  }

  int variable_count() const override { return tables_.row_stride; }

  void condition(const double *charge_spin) override {
    if (!dpf_dpa4c_condition(&descriptor_, charge_spin, &state_)) return;
    state_.filled = false;  // in case a copy fails
    const size_t count = tables_.active_count, size = dpf_film_size(&descriptor_);
    const auto film = [&](size_t i) {
      return dpf_film_by_channel(&descriptor_, state_.films + i / size * size,
                                 static_cast<int>(i % size));
    };
    const auto tail = [&](size_t i) { return state_.tails[i]; };
    tables_.films = as_quads(upload(films_, count * count * size, film, device_.stream()));
    readout_.tails = upload(tails_, count * descriptor_.tail_count, tail, device_.stream());
    state_.filled = true;
  }

  void descriptor_forward(const Chunk &chunk, const Dpa4cArrays<real> &arrays) const override {
    const double rcut2 = descriptor_.rcut * descriptor_.rcut;
    const KeySource keys = {chunk.step, chunk.sites,           nullptr,      0,
                            rcut2,      DPF_KEY_STEPS / rcut2, arrays.spill, arrays.spill_size};
    enqueue_edges<false>(chunk, "descriptor", kernels_.forward, arrays, keys);
    enqueue_readout(chunk, false, arrays);
  }

  void descriptor_backward(const Chunk &chunk, const Dpa4cArrays<real> &arrays) const override {
    enqueue_readout(chunk, true, arrays);
  }

  void add_forces(const Chunk &chunk, const Dpa4cArrays<real> &arrays) const override {
    enqueue_edges<true>(chunk, "forces", kernels_.forces[static_cast<int>(chunk.virial)], arrays,
                        chunk.step, chunk.sites, chunk.sums);
  }

 private:
  // Mixed precision packs its table for each direction.
  static constexpr int kScalarTables = sizeof(real) == sizeof(float) ? 2 : 1;

  static const Quad<real> *as_quads(const real *values) {
    return reinterpret_cast<const Quad<real> *>(values);
  }

  void pack_lines(const dpf_dpa4c_tables &tables) {
    const size_t width = descriptor_.channels + descriptor_.mode_count, pieces = tables.piece_count;
    const size_t per_function = DPF_POLY_TERMS * kLinePieces;
    const auto term = [&](size_t i) {
      const size_t piece = i / per_function / width * kLinePieces + i / 4 % kLinePieces;
      const size_t power = i % per_function / (4 * kLinePieces) * 4 + i % 4;
      if (piece >= pieces) return 0.0;
      return tables.terms[(piece * DPF_POLY_TERMS + power) * width + i / per_function % width];
    };
    tables_.piece_count = tables.piece_count;
    tables_.lines = as_quads(upload(lines_, divide_up(pieces, kLinePieces) * width * per_function,
                                    term, device_.stream()));
  }

  template <bool kBackward, typename Kernel, typename... Arguments>
  void enqueue_edges(const Chunk &chunk, const char *stage, Kernel kernel,
                     const Dpa4cArrays<real> &arrays, Arguments... arguments) const {
    Dpa4cTables<real> in = tables_;
    in.scalars = scalars_[kBackward % kScalarTables].get();
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, kernel), "asking about a kernel");
    launch_with_shared(kernel, chunk.row_count / kRowsPerBlock, kRowsPerBlock * kWarp,
                       kRowsPerBlock * Batch<real, kBackward>(nullptr, in).size,
                       device_.properties.sharedMemPerBlockOptin - attributes.sharedSizeBytes,
                       chunk.stream, chunk.rows, in, arrays, arguments...);
    chunk.clock->mark(stage, chunk.stream);
  }

  // A thread block takes as many centers as leave room for a second one.
  void enqueue_readout(const Chunk &chunk, bool backward, const Dpa4cArrays<real> &arrays) const {
    ReadoutTables<real> in = readout_;
    in.program = (backward ? backward_ : forward_).program;
    const size_t most_bytes = device_.properties.sharedMemPerBlockOptin;
    const auto bytes = [&](int quads) {
      return sizeof(Quad<real>) * ReadoutRows<real>::stride(quads) *
             (in.variable_count + backward * in.first_entry);
    };
    int quads = std::min(kMostReadoutQuads, chunk.tile_rows / 4);
    while (quads > 1 && bytes(quads) > most_bytes / 2) quads /= 2;
    launch_with_shared(backward ? dpa4c_read_out_backward<real> : dpa4c_read_out<real>,
                       chunk.row_count / (4 * quads), quads * kWarp, bytes(quads), most_bytes,
                       chunk.stream, chunk.rows, in, arrays);
    chunk.clock->mark(backward ? "readout, back" : "readout", chunk.stream);
  }

  const Device &device_;
  const dpf_dpa4c &descriptor_;
  const PackedReadout forward_, backward_;
  OwnedPool pool_;
  dpf_dpa4c_state state_;
  Dpa4cTables<real> tables_ = {};
  ReadoutTables<real> readout_ = {};
  Kernels kernels_;
  Buffer<real> lines_, films_, tails_;
  Buffer<uint4> scalars_[kScalarTables];
  Buffer<char> excluded_;
};

}  // namespace

template <>
std::unique_ptr<Dpa4c<real>> make_dpa4c<real>(const Device &device, const dpf_model &model,
                                              const dpf_active_types &active_types,
                                              const dpf_tables &tables) {
  return std::make_unique<Dpa4cOnDevice>(device, model, active_types, *tables.dpa4c);
}

}  // namespace dpf
