// Packs DPA4C's tables and launches its kernels. Compiled once for each precision.
#include <algorithm>
#include <climits>
#include <numeric>

#include "local/descriptor/dpa4c_forces.cuh"
#include "local/descriptor/dpa4c_forward.cuh"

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
      program.level_ends[pass - 1] = static_cast<int>(steps.size()) / kWarp;
    }
    steps.resize(steps.size() + 2 * kWarp);
    steps_.upload(steps, stream);
    program.steps = steps_.get();
  }

  ReadoutProgram<real> program;

 private:
  using Step = ReadoutStep<real>;

  // The longest rows go first, each to the lane with the fewest steps so far.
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
    std::vector<size_t> used(kWarp, steps.size() / kWarp);
    for (const int row : order) {
      const size_t lane = std::min_element(used.begin(), used.end()) - used.begin(),
                   start = used[lane];
      used[lane] += step_count(row);
      steps.resize(std::max(steps.size(), used[lane] * kWarp), Step{{0, 0}, {idle, idle}});
      for (int t = 0; t < rows.firsts[row + 1] - rows.firsts[row]; t++) {
        const dpf_readout_term &term = rows.terms[rows.firsts[row] + t];
        Step &step = steps[(start + t / 2) * kWarp + lane];
        step.factors[t % 2] = static_cast<real>(term.factor);
        step.words[t % 2] = place(term.b) << Step::kRowBits | place(term.a);
      }
      Step &last = steps[(used[lane] - 1) * kWarp + lane];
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
  decltype(&dpa4c_forward<real, AnySizes>) forward;
  decltype(&dpa4c_forces<real, Virial::kNone, AnySizes>) forces[3];  // by Virial
};

template <typename Sizes, typename... Others>
Kernels first_that_fit(const Dpa4cTables<real> &in) {
  if constexpr (sizeof...(Others) > 0)
    if (!Sizes::fits(in)) return first_that_fit<Others...>(in);
  return {dpa4c_forward<real, Sizes>,
          {dpa4c_forces<real, Virial::kNone, Sizes>, dpa4c_forces<real, Virial::kTotal, Sizes>,
           dpa4c_forces<real, Virial::kPerAtom, AnySizes>}};
}

// In mixed precision, the published sizes, Nano to Plus, have kernels of their own.
template <typename Real>
Kernels choose_kernels(const Dpa4cTables<Real> &in) {
  if constexpr (sizeof(Real) == sizeof(double)) return first_that_fit<AnySizes>(in);
  else
    return first_that_fit<Preset<8, 2, 0>, Preset<32, 2, 0>, Preset<64, 2, 0>, Preset<64, 3, 4>,
                          Preset<128, 3, 4>, AnySizes>(in);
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
    tables_.tail_count = descriptor_.tail_count;
    tables_.moment_end = starts[1];
    tables_.first_entry = starts[DPF_READOUT_LEVELS - 1];
    tables_.variable_count = starts[DPF_READOUT_LEVELS];
    const int *types = active_types.model_type_of;
    const auto excluded = [&](size_t pair) {
      return descriptor_.excluded[types[pair / count] * model.type_count + types[pair % count]];
    };
    tables_.excluded = upload(excluded_, size_t{1} * count * count, excluded, device.stream());
    sel_.upload(std::vector<int>{INT_MAX}, device.stream());
    pack_radial(tables);
    list_moment_quads();
    kernels_ = choose_kernels(tables_);
  }

  int variable_count() const override { return tables_.first_entry; }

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
    tables_.tails = upload(tails_, count * descriptor_.tail_count, tail, device_.stream());
    state_.filled = true;
  }

  void descriptor_forward(const Chunk &chunk, const Dpa4cArrays<real> &arrays) const override {
    const double rcut2 = descriptor_.rcut * descriptor_.rcut;
    KeySource keys = {chunk.step, chunk.sites,           sel_.get(),   1,
                      rcut2,      DPF_KEY_STEPS / rcut2, arrays.spill, arrays.spill_size};
    keys.type_mask = 0;
    const Dpa4cTables<real> in = tables_for(false);
    enqueue(chunk, "descriptor", in, kernels_.forward, chunk.rows, keys, in, arrays);
  }

  void add_forces(const Chunk &chunk, const Dpa4cArrays<real> &arrays,
                  const OutputLayer<real> &output) const override {
    const auto kernel = kernels_.forces[static_cast<int>(chunk.virial)];
    const Dpa4cTables<real> in = tables_for(true);
    enqueue(chunk, "forces", in, kernel, chunk.rows, chunk.step, chunk.sites, in, arrays, output,
            chunk.sums);
  }

 private:
  static const Quad<real> *as_quads(const real *values) {
    return reinterpret_cast<const Quad<real> *>(values);
  }

  void pack_radial(const dpf_dpa4c_tables &tables) {
    const size_t channels = descriptor_.channels, modes = descriptor_.mode_count;
    const size_t width = channels + modes, rows = size_t{DPF_POLY_TERMS} * tables.piece_count;
    const int band = 4 * kBandQuads;
    const auto radial = [&](size_t i) {
      const size_t channel = i / band / rows * band + i % band;
      return channel < channels ? tables.terms[i / band % rows * width + channel] : 0;
    };
    const auto mode = [&](size_t i) {
      const size_t piece = i / DPF_POLY_TERMS / modes, k = i / DPF_POLY_TERMS % modes;
      return tables.terms[(piece * DPF_POLY_TERMS + i % DPF_POLY_TERMS) * width + channels + k];
    };
    tables_.piece_count = tables.piece_count;
    tables_.radial =
        as_quads(upload(radial_, rows * round_up(channels, band), radial, device_.stream()));
    tables_.modes = upload(modes_, rows * modes, mode, device_.stream());
  }

  void list_moment_quads() {
    std::vector<MomentQuad> quads;
    int variable = DPF_FIRST_MOMENT + descriptor_.channels;
    for (int l = 1; l <= descriptor_.lmax; l++)
      for (int m = 0; m <= 2 * l; m++)
        for (int c = 0; c < descriptor_.widths[l]; c += 4, variable += quads.back().count)
          quads.push_back({l * l - 1 + m, c / 4, variable, std::min(4, descriptor_.widths[l])});
    moment_quads_.upload(quads, device_.stream());
    tables_.moment_quads = moment_quads_.get();
    tables_.moment_quad_count = static_cast<int>(quads.size());
  }

  Dpa4cTables<real> tables_for(bool backward) const {
    Dpa4cTables<real> in = tables_;
    in.readout = (backward ? backward_ : forward_).program;
    const int for_readout = in.variable_count + (backward ? in.first_entry : 0);
    in.shared_per_warp =
        round_up(std::max(for_readout, RoundArrays<real>(nullptr, in, backward).end), 4);
    return in;
  }

  template <typename Kernel, typename... Arguments>
  void enqueue(const Chunk &chunk, const char *stage, const Dpa4cTables<real> &in, Kernel kernel,
               Arguments... arguments) const {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, kernel), "asking about a kernel");
    launch_with_shared(kernel, chunk.row_count / kRowsPerBlock, kRowsPerBlock * kWarp,
                       sizeof(real) * kRowsPerBlock * in.shared_per_warp,
                       device_.properties.sharedMemPerBlockOptin - attributes.sharedSizeBytes,
                       chunk.stream, arguments...);
    chunk.clock->mark(stage, chunk.stream);
  }

  const Device &device_;
  const dpf_dpa4c &descriptor_;
  const PackedReadout forward_, backward_;
  OwnedPool pool_;
  dpf_dpa4c_state state_;
  Dpa4cTables<real> tables_ = {};
  Kernels kernels_;
  Buffer<real> radial_, modes_, films_, tails_;
  Buffer<char> excluded_;
  Buffer<int> sel_;
  Buffer<MomentQuad> moment_quads_;
};

}  // namespace

template <>
std::unique_ptr<Dpa4c<real>> make_dpa4c<real>(const Device &device, const dpf_model &model,
                                              const dpf_active_types &active_types,
                                              const dpf_tables &tables) {
  return std::make_unique<Dpa4cOnDevice>(device, model, active_types, *tables.dpa4c);
}

}  // namespace dpf
