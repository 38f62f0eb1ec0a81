// DPF_LINEAR_LAYER. Loads come in batches before any store, since an output may be its residual.

#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

constexpr int kLinearWarps = 4;

// A lane's pieces of some rows, in some blocks of columns.
template <typename real, int kRows, int kColumns>
struct Patch {
  Piece<real, 4> at[kRows][kColumns];

  // Calls visit(piece, row, column) for each.
  template <typename Visit>
  __device__ void each(Visit visit) {
#pragma unroll
    for (int p = 0; p < kRows * kColumns; p++)
      visit(at[p / kColumns][p % kColumns], p / kColumns, p % kColumns);
  }

  // From row(r), starting at `column`. Past `width` there are other finite numbers.
  template <typename Row>
  __device__ static Patch loaded(Row row, int column, int width) {
    Patch patch;
    if (width % 4 == 0)
      patch.each([&](auto &piece, int r, int c) {
        piece = load<4>(row(r) + min(column + c * kBlock, width - 4));
      });
    else
      patch.each([&](auto &piece, int r, int c) {
        for (int i = 0; i < 4; i++) piece[i] = row(r)[min(column + c * kBlock + i, width - 1)];
      });
    return patch;
  }

  template <typename Combine>
  __device__ void take(const Patch &other, Combine combine) {
    each([&](auto &piece, int r, int c) {
      for (int i = 0; i < 4; i++) piece[i] = combine(piece[i], other.at[r][c][i]);
    });
  }
  __device__ void add(const Patch &other) {
    take(other, [](real a, real b) { return a + b; });
  }
  __device__ void multiply(const Patch &other) {
    take(other, [](real a, real b) { return a * b; });
  }
};

template <typename real>
__device__ __noinline__ real activate_rarely(const dpf_activation *activation, real x,
                                             real *slope) {
  return dpf_activate(activation, x, slope);
}

template <typename real, int kRows, int kColumns>
__device__ void activate_patch(const dpf_activation &activation, const Silu<real> &silu,
                               Patch<real, kRows, kColumns> &z,
                               Patch<real, kRows, kColumns> &slopes) {
  const auto apply = [&](auto function) {
    z.each([&](auto &piece, int r, int c) {
      for (int i = 0; i < 4; i++) {
        real slope;
        piece[i] = function(piece[i], slope);
        slopes.at[r][c][i] = slope;
      }
    });
  };
  constexpr bool kMixed = sizeof(real) == sizeof(float);
  if (activation.kind == DPF_LINEAR) apply([](real x, real &slope) { return slope = 1, x; });
  else if (kMixed && (activation.kind == DPF_SILU || activation.kind == DPF_SILUT)) apply(silu);
  else if (kMixed && activation.kind == DPF_TANH)
    apply([](real x, real &slope) {
      const real value = tanh(x);
      slope = fma(-value, value, real{1});
      return value;
    });
  else apply([&](real x, real &slope) { return activate_rarely(&activation, x, &slope); });
}

// A layer by degree takes one coefficient of all atoms at a time, and blockIdx.y says which.
__device__ inline size_t row_in_array(int row, int row_count) {
  return static_cast<size_t>(min(row, row_count - 1)) * gridDim.y + blockIdx.y;
}

// `z` is at rows 8 apart from `first_row`, and at the lane's pieces from `column`.
template <typename real, int kRows, int kColumns>
__device__ void finish_layer(const dpf_bound_op &op, const Silu<real> &silu, int first_row,
                             int row_count, int column, int width, Patch<real, kRows, kColumns> z) {
  using Values = Patch<real, kRows, kColumns>;
  const auto row = [&](int r) { return row_in_array(first_row + 8 * r, row_count); };
  const auto vector = [&](int slot) {  // they are padded
    return Values::loaded([&](int) { return constant_of<real>(op, slot); }, column,
                          round_up(width, 4));
  };
  const auto write = [&](const dpf_output &out, Values &values) {
    real *const data = static_cast<real *>(out.data);
    values.each([&](auto &piece, int r, int c) {
      const int first = column + c * kBlock;
      if (first_row + 8 * r >= row_count || first >= width) return;
      if (width % 4 == 0) return store(data + row(r) * width + first, piece);
      for (int i = 0; i < 4; i++)
        if (first + i < width) data[row(r) * width + first + i] = piece[i];
    });
  };
  if (op.constants[DPF_BIAS]) z.add(vector(DPF_BIAS));
#pragma unroll 1
  for (int slot = DPF_NEAR; slot <= DPF_FAR; slot++)
    if (op.in[slot].data)
      z.add(Values::loaded([&](int r) { return dpf_row_of<real>(&op.in[slot], row(r)); }, column,
                           width));
  if (op.op.activation.kind != DPF_LINEAR || op.constants[DPF_SCALE]) {
    Values slopes;
    activate_patch(op.op.activation, silu, z, slopes);
    if (op.constants[DPF_SCALE]) {
      const Values scale = vector(DPF_SCALE);
      z.multiply(scale);
      slopes.multiply(scale);
    }
    if (op.out[1].data) write(op.out[1], slopes);
  }
  if (op.constants[DPF_SHIFT]) z.add(vector(DPF_SHIFT));
  const real *residual = static_cast<const real *>(op.out[0].residual);
  if (residual)
    z.add(Values::loaded([&](int r) { return residual + row(r) * width; }, column, width));
  if (op.out[0].data) write(op.out[0], z);
}

// A warp takes kSide x kSide blocks of the output. With kSplit, as for few rows, a thread block's
// warps share those, and each takes some of the inputs.
template <typename real, int kSide, bool kSplit>
__global__ void __launch_bounds__(kLinearWarps *kWarp, sizeof(real) == sizeof(float) ? 4 : 2)
    linear_layer(DPF_OP_ARGUMENT op, WeightBlocks weights, Silu<real> silu, int width) {
  using Unit = Multiplier<real>;
  constexpr int kDepth = 4 / kSide;  // blocks of inputs that are loaded at once
  using Inputs = Patch<real, 2 * kSide, kDepth>;
  const int row_count = item_count(op) * (op.op.variant ? 1 : dpf_piece_count(&op.op)),
            groups = divide_up(width, kSide * kBlock);
  const unsigned job = kSplit ? blockIdx.x : blockIdx.x * kLinearWarps + warp_index();
  const int first_row = job / groups * kSide * kBlock + lane_index() / 4;
  const int first_block = job % groups * kSide, own_column = 4 * (lane_index() % 4);
  if (first_row - lane_index() / 4 >= row_count) return await_earlier_kernels();

  if (op.op.variant)
    weights.blocks = weights.block<real>(dpf_degree_of(blockIdx.y) * weights.inputs, 0);
  const int inputs = op.in[DPF_X].width;
  const auto row = [&](int r) { return row_in_array(first_row + 8 * r, row_count); };
  const auto input = [&](int slot, int k) {
    return Inputs::loaded([&](int r) { return data_of<real>(op.in[slot]) + row(r) * inputs; },
                          k * kBlock + own_column, inputs);
  };
  await_earlier_kernels();
  if (const real *residual = static_cast<const real *>(op.out[0].residual))
    prefetch_line(residual + row(lane_index() % (2 * kSide)) * width + first_block * kBlock);
  Patch<real, 2 * kSide, kSide> sums = {};
#pragma unroll 1
  for (int k = kSplit ? warp_index() * kDepth : 0; k < weights.inputs;
       k += kSplit ? kLinearWarps * kDepth : kDepth) {
    typename Unit::Packed packed[kDepth][kSide];
    for (int d = 0; d < kDepth; d++)
      for (int c = 0; c < kSide; c++)
        packed[d][c] = Mma<real>::right(weights.block<real>(
            min(k + d, weights.inputs - 1), min(first_block + c, weights.outputs - 1)));
    Inputs x = input(DPF_X, k);
    if (op.in[DPF_Y].data) x.multiply(input(DPF_Y, k));
    // Tensor cores round sums toward zero, so a long row is summed outside them.
    SumBlock<real> parts[kSide][kSide] = {};
#pragma unroll
    for (int d = 0; d < kDepth; d++) {
      if (k + d >= weights.inputs) break;
      for (int t = 0; t < kSide; t++) {
        const auto left = Unit::left(x.at[2 * t][d], x.at[2 * t + 1][d]);
        for (int c = 0; c < kSide; c++) Unit::add(left, packed[d][c], parts[t][c]);
      }
    }
    sums.each([&](auto &piece, int r, int c) {
      for (int i = 0; i < 4; i++) piece[i] += parts[r / 2][c].at(r % 2, i) * weights.unscale;
    });
  }
  if constexpr (kSplit) {
    __shared__ Piece<real, 4> shares[kLinearWarps][2 * kSide][kSide][kWarp];
    sums.each([&](auto &piece, int r, int c) { shares[warp_index()][r][c][lane_index()] = piece; });
    __syncthreads();
    const int r = warp_index();
    if (r >= 2 * kSide) return;
    Patch<real, 1, kSide> z = {};
    z.each([&](auto &piece, int, int c) {
      for (int w = 0; w < kLinearWarps; w++)
        for (int i = 0; i < 4; i++) piece[i] += shares[w][r][c][lane_index()][i];
    });
    finish_layer(op, silu, first_row + 8 * r, row_count, first_block * kBlock + own_column, width,
                 z);
  } else {
    finish_layer(op, silu, first_row, row_count, first_block * kBlock + own_column, width, sums);
  }
}

}  // namespace

template <typename real>
void enqueue_linear(const Launch &on) {
  const int width = std::max(on.op.out[0].width, on.op.out[1].width);
  WeightBlocks weights = on.matrix(DPF_WEIGHTS);
  const int degrees = on.op.op.variant, pieces = dpf_piece_count(&on.op.op),
            apart = degrees ? pieces : 1;
  if (degrees) weights.inputs /= degrees;
  const auto jobs = [&](int side) {
    return divide_up(on.items() * pieces / apart, side * kBlock) * divide_up(width, side * kBlock);
  };
  const auto run = [&](auto kernel, size_t blocks) {
    on.run(kernel, dim3(blocks, apart), kLinearWarps * kWarp, weights,
           Silu<real>(on.op.op.activation), width);
  };
  if (jobs(1) * apart < 4 * on.multiprocessors()) run(linear_layer<real, 1, true>, jobs(1));
  else if (jobs(2) * apart < 16 * on.multiprocessors() && weights.inputs >= 8)
    run(linear_layer<real, 2, true>, jobs(2));
  else run(linear_layer<real, 2, false>, divide_up(jobs(2), kLinearWarps));
}

template void enqueue_linear<DPF_REAL>(const Launch &on);

}  // namespace dpf::graph
