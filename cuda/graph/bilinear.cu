// DPF_BILINEAR. A team of `lanes` threads, a power of two, shares the channels of kRows rows. Their
// blocks are dealt out among `groups` teams.

#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

constexpr int kThreads = 128;

template <typename real, int kSize, int kForm>
__device__ void add_term(Piece<real, kSize> &sum, const real *x, const real *y, real factor) {
  const auto left = load<kSize>(x);
  if constexpr (kForm == DPF_SCALING) {
    factor *= *y;
    for (int i = 0; i < kSize; i++) sum[i] += factor * left[i];
  } else {
    const auto right = load_or<kSize>(y, 0, real{1});
    for (int i = 0; i < kSize; i++) sum[i] += factor * left[i] * right[i];
  }
}

// With kRows of 0, a team has one row, which is the sum over a center's edges.
template <typename real, int kSize, int kForm, int kRows>
__global__ void __launch_bounds__(kThreads, 5)
    bilinear(DPF_OP_ARGUMENT op, int outputs, int lanes, int groups) {
  constexpr int kOwn = kRows ? kRows : 1;
  constexpr bool kContracts = kForm == DPF_CONTRACTING;
  const size_t team = thread_in_grid() >> (__ffs(lanes) - 1);
  const int batch = team >> 32 ? team / groups : static_cast<unsigned>(team) / groups;
  const int first_row = batch * kOwn, rows = min(item_count(op) - first_row, kOwn);
  if (rows <= 0) return await_earlier_kernels();
  const int lane = threadIdx.x & (lanes - 1), channels = op.op.count;
  const unsigned team_mask = (kAllLanes >> (kWarp - lanes)) << (lane_index() - lane);
  const int *starts = constant_of<int>(op, DPF_TERM_STARTS);
  const int2 *blocks = constant_of<int2>(op, DPF_TERM_BLOCKS);
  const real *factors = constant_of<real>(op, DPF_TERM_FACTORS);
  const dpf_output &out = op.out[0];
  const size_t start = static_cast<size_t>(first_row) * out.width;
  const real *residual = out.residual ? static_cast<const real *>(out.residual) + start : nullptr;
  const bool has_y = kForm != DPF_BY_CHANNEL || op.in[DPF_Y].data;
  const auto row_of = [&](int slot, int row) { return dpf_row_of<real>(&op.in[slot], row); };
  const real *xs[kOwn], *ys[kOwn];
  for (int r = 0; r < kRows; r++) {
    xs[r] = row_of(DPF_X, first_row + min(r, rows - 1));
    ys[r] = row_of(DPF_Y, first_row + min(r, rows - 1));
  }
  const dpf_span edges = kRows ? dpf_span{} : edges_of(op, first_row);

  const int first_output = team - static_cast<size_t>(batch) * groups;
  int first = __ldg(starts + first_output), end = __ldg(starts + first_output + 1);
  await_earlier_kernels();
  for (int o = first_output; o < outputs; o += groups) {
    if (o > first_output) first = __ldg(starts + o), end = __ldg(starts + o + 1);
    if (first == end && out.residual == out.data) continue;
    real totals[kOwn];
    for (int r = 0; r < kOwn; r++)
      totals[r] = kContracts && residual && lane == 0 && r < rows ? residual[r * out.width + o] : 0;
    for (int c = lane * kSize; c < channels; c += lanes * kSize) {
      Piece<real, kSize> sums[kOwn];
      for (int r = 0; r < kOwn; r++)
        sums[r] = load_or<kSize>(kContracts ? nullptr : residual,
                                 min(r, rows - 1) * out.width + o * channels + c, real{0});
      constexpr int kTermsInFlight = kRows == 1 ? 4 : 1;
#pragma unroll kTermsInFlight
      for (int t = first; t < end; t++) {
        const int2 block = __ldg(blocks + t);
        const real factor = __ldg(factors + t);
        const int in_x = block.x * channels + c;
        const int in_y = kForm == DPF_SCALING ? block.y : block.y * channels + c;
        const auto add = [&](int r, const real *x, const real *y) {
          add_term<real, kSize, kForm>(sums[r], x + in_x, has_y ? y + in_y : nullptr, factor);
        };
        for (int r = 0; r < kRows; r++) add(r, xs[r], ys[r]);
#pragma unroll 8
        for (int edge = edges.first; edge < edges.first + edges.count; edge++)
          add(0, row_of(DPF_X, edge), row_of(DPF_Y, edge));
      }
      for (int r = 0; r < kOwn; r++) {
        for (int i = 0; kContracts && i < kSize; i++) totals[r] += sums[r][i];
        if (!kContracts && r < rows)
          store(static_cast<real *>(out.data) + start + (r * out.width + o * channels + c),
                sums[r]);
      }
    }
    for (int r = 0; kContracts && r < kOwn; r++) {
      for (int gap = 1; gap < lanes; gap *= 2)
        totals[r] += __shfl_xor_sync(team_mask, totals[r], gap);
      if (lane == 0 && r < rows)
        static_cast<real *>(out.data)[start + r * out.width + o] = totals[r];
    }
  }
}

template <typename real, int kSize, int kForm>
void enqueue_form(const Launch &on) {
  constexpr int kManyRows = 16 / sizeof(real);
  const int channels = on.op.op.count;
  const int outputs = on.op.out[0].width / (kForm == DPF_CONTRACTING ? 1 : channels);
  int lanes = 1;
  while (lanes * kSize < channels && lanes < kWarp) lanes *= 2;
  // Edges are many enough to fill the card, and a team that keeps to some finds their rows once.
  const int groups = on.op.items >= DPF_EDGES ? std::min(outputs, std::max(8 / lanes, 1)) : outputs;
  const auto run = [&](auto kernel, int rows) {
    on.run(kernel, divide_up(divide_up(on.items(), rows) * groups * lanes, kThreads), kThreads,
           outputs, lanes, groups);
  };
  const bool are_many = on.items() * groups * lanes > 1000 * on.multiprocessors();
  if (on.op.op.map != DPF_SAME_ROW) run(bilinear<real, kSize, kForm, 0>, 1);
  else if (are_many) run(bilinear<real, kSize, kForm, kManyRows>, kManyRows);
  else run(bilinear<real, kSize, kForm, 1>, 1);
}

template <typename real, int kSize>
void enqueue_in_pieces(const Launch &on) {
  if (on.op.op.variant == DPF_SCALING) enqueue_form<real, kSize, DPF_SCALING>(on);
  else if (on.op.op.variant == DPF_CONTRACTING) enqueue_form<real, kSize, DPF_CONTRACTING>(on);
  else enqueue_form<real, kSize, DPF_BY_CHANNEL>(on);
}

}  // namespace

template <typename real>
void enqueue_bilinear(const Launch &on) {
  if (on.op.op.count % 4) enqueue_in_pieces<real, 1>(on);
  else enqueue_in_pieces<real, 4>(on);
}

template void enqueue_bilinear<DPF_REAL>(const Launch &on);

}  // namespace dpf::graph
