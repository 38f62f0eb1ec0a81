// The ops that only stream rows. Where `lanes` is an argument, that many threads, a power of two,
// share a row or a sum.

#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

constexpr int kRowThreads = 256;

__device__ inline size_t row_of_thread(int lanes) { return thread_in_grid() >> (__ffs(lanes) - 1); }

template <typename real, bool kBackward>
__global__ void geometry(DPF_OP_ARGUMENT op) {
  const size_t edge = thread_in_grid();
  if (edge >= static_cast<size_t>(item_count_after_waiting(op))) return;
  if constexpr (kBackward) dpf_geometry_backward_row<real>(&op, edge);
  else dpf_geometry_row<real>(&op, edge);
}

template <typename real>
__global__ void look_up(DPF_OP_ARGUMENT op, int lanes) {
  const size_t row = row_of_thread(lanes);
  if (row >= static_cast<size_t>(item_count_after_waiting(op))) return;
  const double *values = dpf_looked_up(&op, row);
  for (int c = threadIdx.x & (lanes - 1); c < op.out[0].width; c += lanes)
    dpf_store(op.out, row, c, static_cast<real>(values ? values[c] : 0));
}

constexpr int kRowsOfThread = 4;

// DPF_PRODUCT with no sum, or added in place to the `targets` of its rows. A block is `lanes` wide.
template <typename real, int kSize>
__global__ void __launch_bounds__(kRowThreads, sizeof(real) == sizeof(float) ? 4 : 2)
    product(DPF_OP_ARGUMENT op, const int *targets) {
  const int row_count = op.frame.counts[op.op.rows], width = op.out[0].width;
  const int first_row = blockIdx.x * blockDim.y * kRowsOfThread + threadIdx.y;
  await_earlier_kernels();
  if (first_row >= row_count) return;
  const auto row = [&](int r) {
    return min(first_row + r * static_cast<int>(blockDim.y), row_count - 1);
  };
#pragma unroll 1
  for (int column = threadIdx.x * kSize; column < width; column += blockDim.x * kSize) {
    Piece<real, kSize> pieces[kRowsOfThread], before[kRowsOfThread];
    size_t places[kRowsOfThread];
    const auto scale = load_or<kSize>(constant_of<real>(op, DPF_SCALE), column, real{1});
    for (int r = 0; r < kRowsOfThread; r++) {
      places[r] = static_cast<size_t>(targets ? targets[row(r)] : row(r)) * width + column;
      before[r] = load_or<kSize>(static_cast<const real *>(op.out[0].residual), places[r], real{0});
      const real weight = load_or<1>(data_of<real>(op.in[DPF_WEIGHT]), row(r), real{1})[0];
      for (int i = 0; i < kSize; i++) pieces[r][i] = weight * scale[i];
    }
    for (int slot = DPF_X; slot <= DPF_Y; slot++) {
      if (!op.in[slot].data) continue;
      for (int r = 0; r < kRowsOfThread; r++) {
        const auto factors = load<kSize>(dpf_row_of<real>(&op.in[slot], row(r)) + column);
        for (int i = 0; i < kSize; i++) pieces[r][i] = pieces[r][i] * factors[i];
      }
    }
    for (int r = 0; r < kRowsOfThread; r++) {
      for (int i = 0; i < kSize; i++) pieces[r][i] += before[r][i];
      if (first_row + r * static_cast<int>(blockDim.y) < row_count)
        store(static_cast<real *>(op.out[0].data) + places[r], pieces[r]);
    }
  }
}

template <typename real, int kSize>
__global__ void __launch_bounds__(kRowThreads) summed_product(DPF_OP_ARGUMENT op, int lanes) {
  constexpr int kInFlight = 4;
  const int side_by_side = kWarp / lanes, pieces = op.out[0].width / kSize;
  const size_t piece =
      thread_in_grid() / kWarp * side_by_side + (lane_index() & (side_by_side - 1));
  const int target = piece >> 32 ? piece / pieces : static_cast<unsigned>(piece) / pieces;
  const int column = (piece - static_cast<size_t>(target) * pieces) * kSize;
  const int share = lane_index() / side_by_side;
  const dpf_map &map = op.edges.maps[op.op.map];
  const bool exists = target < item_count(op);
  const dpf_span span = !exists     ? dpf_span{}
                        : map.spans ? map.spans[target]
                                    : dpf_span{target, 1, 1};
  await_earlier_kernels();
  Piece<real, kSize> sum = {};
#pragma unroll kInFlight
  for (int m = share; m < span.count; m += lanes) {
    const size_t row = dpf_row_in_span(&map, span, m);
    const auto x = load_or<kSize>(dpf_row_of<real>(&op.in[DPF_X], row), column, real{1});
    const auto y = load_or<kSize>(dpf_row_of<real>(&op.in[DPF_Y], row), column, real{1});
    const real weight = load_or<1>(data_of<real>(op.in[DPF_WEIGHT]), row, real{1})[0];
    for (int i = 0; i < kSize; i++) sum[i] += weight * x[i] * y[i];
  }
  const auto scale = load_or<kSize>(constant_of<real>(op, DPF_SCALE), column, real{1});
  for (int i = 0; i < kSize; i++) sum[i] = scale[i] * sum_across(sum[i], side_by_side, kWarp);
  if (exists && share == 0) put(op.out[0], piece * kSize, sum);
}

// A row that several lanes share. Past the last row they take none, but still join in the sums.
template <int kSize>
struct SharedRow {
  size_t row;
  int first, end, stride, lanes;

  __device__ SharedRow(const dpf_bound_op &op, int lane_count)
      : row(row_of_thread(lane_count)),
        first((threadIdx.x & (lane_count - 1)) * kSize),
        end(row < static_cast<size_t>(item_count(op)) ? op.in[DPF_X].width : 0),
        stride(lane_count * kSize),
        lanes(lane_count) {}

  // Of term(column, i) over the row, where the column starts a piece and i lies within it.
  template <typename Term>
  __device__ auto sum(Term term) const {
    decltype(term(0, 0)) total = 0;
    for (int c = first; c < end; c += stride)
      for (int i = 0; i < kSize; i++) total += term(c, i);
    return sum_across(total, 1, lanes);
  }
};

template <typename real, int kSize>
__global__ void __launch_bounds__(kRowThreads) dot(DPF_OP_ARGUMENT op, int lanes) {
  const SharedRow<kSize> own(op, lanes);
  await_earlier_kernels();
  const auto factor = [&](const real *row, int c, int i) {
    return load_or<kSize>(row, c, real{1})[i];
  };
  const auto input = [&](int slot) {
    return own.end ? dpf_row_of<real>(&op.in[slot], own.row) : nullptr;
  };
  const real *x = input(DPF_X), *y = input(DPF_Y), *third = input(DPF_GRADIENT);
  const real *scale = constant_of<real>(op, DPF_SCALE);
  const real total = own.sum([&](int c, int i) {
    return factor(scale, c, i) * factor(x, c, i) * factor(y, c, i) * factor(third, c, i);
  });
  if (own.end && own.first == 0) dpf_store(op.out, own.row, 0, total);
}

template <typename real, int kSize, bool kBackward>
__global__ void __launch_bounds__(kRowThreads) layer_norm(DPF_OP_ARGUMENT op, int lanes) {
  const SharedRow<kSize> own(op, lanes);
  await_earlier_kernels();
  const size_t start = own.row * op.in[DPF_X].width;
  const int centered = op.op.count;
  const auto centered_mean = [&](auto term) {
    if (centered == 0) return real{0};
    return own.sum([&](int c, int i) { return c + i < centered ? term(c, i) : 0; }) / centered;
  };
  const auto x = [&](int c, int i) {
    return load<kSize>(data_of<real>(op.in[DPF_X]) + start + c)[i];
  };
  const auto scale = [&](int c, int i) {
    return load_or<kSize>(constant_of<real>(op, DPF_SCALE), c, real{1})[i];
  };
  const auto weight = [&](int c, int i) {
    return load<kSize>(constant_of<real>(op, DPF_WEIGHTS) + c)[i];
  };
  const real mean = centered_mean(x);
  const auto z = [&](int c, int i) { return x(c, i) - (c + i < centered ? mean : 0); };
  const real variance = own.sum([&](int c, int i) { return weight(c, i) * z(c, i) * z(c, i); });
  const real per_deviation = 1 / sqrt(variance + static_cast<real>(op.op.factor));
  const auto normal = [&](int c, int i) { return z(c, i) * per_deviation; };
  const auto gradient = [&](int c, int i) {
    return scale(c, i) * load<kSize>(data_of<real>(op.in[DPF_GRADIENT]) + start + c)[i];
  };
  real level = 0, tilt = 0;
  if constexpr (kBackward) {
    level = centered_mean(gradient);
    tilt = own.sum([&](int c, int i) { return gradient(c, i) * normal(c, i); });
  }
  for (int c = own.first; c < own.end; c += own.stride) {
    auto piece = load_or<kSize>(kBackward ? nullptr : constant_of<real>(op, DPF_SHIFT), c, real{0});
    for (int i = 0; i < kSize; i++)
      piece[i] += kBackward ? (gradient(c, i) - (c + i < centered ? level : 0) -
                               weight(c, i) * normal(c, i) * tilt) *
                                  per_deviation
                            : normal(c, i) * scale(c, i);
    put(op.out[0], start + c, piece);
  }
}

int power_of_two_from(int least, int most) {
  int power = 1;
  while (power < least && power < most) power *= 2;
  return power;
}

template <typename Kernel>
void share_rows(const Launch &on, int width, Kernel in_fours, Kernel in_ones) {
  const int lanes = power_of_two_from(divide_up(width, 4),
                                      on.op.op.kind == DPF_LOOKUP || width > 256 ? kWarp : 8);
  on.run(width % 4 ? in_ones : in_fours, divide_up(on.items() * lanes, kRowThreads), kRowThreads,
         lanes);
}

template <typename real>
void enqueue_product(const Launch &on) {
  const dpf_output &out = on.op.out[0];
  const int row_pieces = out.width % 4 ? out.width : out.width / 4;
  const dpf_map_kind map = on.op.op.map;
  if (map != DPF_SAME_ROW && map != DPF_TO_WIDEST) {
    // Several lanes share a sum where its rows are narrow, or there are few sums.
    const size_t pieces = on.items() * row_pieces;
    const int lanes = out.width < 16 || pieces < 512 * on.multiprocessors() ? 8
                      : out.width < 128                                     ? 2
                                                                            : 1;
    return on.run(out.width % 4 ? summed_product<real, 1> : summed_product<real, 4>,
                  divide_up(pieces * lanes, kRowThreads), kRowThreads, lanes);
  }
  if (map == DPF_TO_WIDEST && out.residual != out.data) {
    const size_t bytes = on.items() * out.width * sizeof(real);
    check(out.residual
              ? cudaMemcpyAsync(out.data, out.residual, bytes, cudaMemcpyDeviceToDevice, on.stream)
              : cudaMemsetAsync(out.data, 0, bytes, on.stream),
          "filling an array");
  }
  const unsigned lanes = power_of_two_from(row_pieces, kWarp), rows = kRowThreads / lanes;
  const int row_count = std::max(on.capacities.rows[on.op.op.rows], 1);
  on.run(out.width % 4 ? product<real, 1> : product<real, 4>,
         divide_up(row_count, rows * kRowsOfThread), {lanes, rows}, on.op.edges.maps[map].targets);
}

}  // namespace

template <typename real>
void enqueue_by_rows(const Launch &on) {
  const int width = on.op.in[DPF_X].width;
  switch (on.op.op.kind) {
    case DPF_GEOMETRY:
      return on.run(geometry<real, false>, divide_up(on.items(), kRowThreads), kRowThreads);
    case DPF_GEOMETRY_BACKWARD:
      return on.run(geometry<real, true>, divide_up(on.items(), kRowThreads), kRowThreads);
    case DPF_LOOKUP:
      return share_rows(on, on.op.out[0].width, look_up<real>, look_up<real>);
    case DPF_DOT:
      return share_rows(on, width, dot<real, 4>, dot<real, 1>);
    case DPF_LAYER_NORM:
      return share_rows(on, width, layer_norm<real, 4, false>, layer_norm<real, 1, false>);
    case DPF_LAYER_NORM_BACKWARD:
      return share_rows(on, width, layer_norm<real, 4, true>, layer_norm<real, 1, true>);
    default:
      return enqueue_product<real>(on);
  }
}

template void enqueue_by_rows<DPF_REAL>(const Launch &on);

}  // namespace dpf::graph
