// DPF_EMBEDDING and DPF_THREE_BODY, in mixed precision. The nets have one input, so the way back
// runs them forward again, with each value's slope beside it.

#include <cuda_pipeline_primitives.h>

#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

// Adds tanh(sum) to `value`, and its slope to `slope`.
__device__ inline void add_tanh(float sum, float sum_slope, float &value, float &slope) {
  const float t = tanhf(sum);
  value += t;
  slope = fmaf(fmaf(-t, t, 1), sum_slope, slope);
}

constexpr int kEmbeddingWarps = 4;

// Sixteen rows of a layer's outputs, in a warp's registers.
template <int kBlocks, bool kSlopes>
struct HiddenTile {
  Piece<float, 4> values[kBlocks][2] = {}, slopes[kBlocks][2] = {};

  // Calls use(block, values, slopes) for each block of the next layer, which is twice as wide.
  template <typename Use>
  __device__ void feed(const WeightBlocks &weights, const float *bias, Use use) const {
    using Unit = Multiplier<float>;
    Unit::Left left[kBlocks], left_slopes[kBlocks];
    for (int k = 0; k < kBlocks; k++) {
      left[k] = Unit::left(values[k][0], values[k][1]);
      if (kSlopes) left_slopes[k] = Unit::left(slopes[k][0], slopes[k][1]);
    }
#pragma unroll
    for (int block = 0; block < 2 * kBlocks; block++) {
      SumBlock<float> sums = {}, sum_slopes = {};
      for (int k = 0; k < kBlocks; k++) {
        const auto right =
            Mma<float>::right(weights.blocks + (2 * kBlocks * k + block) * Mma<float>::kVectors);
        Unit::add(left[k], right, sums);
        if (kSlopes) Unit::add(left_slopes[k], right, sum_slopes);
      }
      const auto biases = load<4>(bias + block * kBlock + 4 * (lane_index() % 4));
      Piece<float, 4> next[2], next_slopes[2];
      for (int h = 0; h < 2; h++) {
        next[h] = values[block % kBlocks][h];
        next_slopes[h] = slopes[block % kBlocks][h];
        for (int i = 0; i < 4; i++)
          add_tanh(fmaf(sums.at(h, i), weights.unscale, biases[i]),
                   sum_slopes.at(h, i) * weights.unscale, next[h][i], next_slopes[h][i]);
      }
      use(block, next, next_slopes);
    }
  }
};

// A warp takes sixteen edges. Their rows pass through shared memory, where the padding drops out.
template <bool kBackward>
__global__ void __launch_bounds__(kEmbeddingWarps *kWarp, kBackward ? 3 : 4)
    embed(DPF_OP_ARGUMENT op, WeightBlocks second, WeightBlocks third) {
  await_earlier_kernels();
  constexpr int kPadded = DPF_EMBEDDING_WIDTH, kBlocks = kPadded / kBlock;
  __shared__ Piece<float, 4> tiles[kEmbeddingWarps][kBlock * kPadded];
  const int first_row = (blockIdx.x * kEmbeddingWarps + warp_index()) * kBlock, lane = lane_index();
  const int row_count = min(kBlock, item_count(op) - first_row), width = op.op.count,
            own_column = 4 * (lane % 4);
  if (row_count <= 0) return;
  Piece<float, 4> *tile = tiles[warp_index()];
  const size_t start = static_cast<size_t>(first_row) * width;  // in pieces
  for (int p = lane; kBackward && p < row_count * width; p += kWarp)
    __pipeline_memcpy_async(tile + p, data_of<float>(op.in[DPF_GRADIENT]) + 4 * (start + p),
                            sizeof *tile);
  __pipeline_commit();

  const float *vectors = constant_of<float>(op, DPF_NET_VECTORS);
  HiddenTile<kBlocks, kBackward> narrow;
  for (int h = 0; h < 2; h++) {
    const size_t row = first_row + min(8 * h + lane / 4, row_count - 1);
    const float x = data_of<float>(op.in[DPF_X])[row];
    const float *bias =
        constant_of<float>(op, DPF_FIRST_BIASES) + dpf_active_type_key(&op, row) * kPadded;
    for (int k = 0; k < kBlocks; k++) {
      const auto weights = load<4>(vectors + k * kBlock + own_column),
                 biases = load<4>(bias + k * kBlock + own_column);
      for (int i = 0; i < 4; i++)
        add_tanh(fmaf(x, weights[i], biases[i]), weights[i], narrow.values[k][h][i],
                 narrow.slopes[k][h][i]);
    }
  }
  HiddenTile<2 * kBlocks, kBackward> wide;
  narrow.feed(second, vectors + kPadded, [&](int block, const auto &values, const auto &slopes) {
    for (int h = 0; h < 2; h++)
      wide.values[block][h] = values[h], wide.slopes[block][h] = slopes[h];
  });
  __pipeline_wait_prior(0);
  __syncwarp();
  float grad_x[2] = {};
  wide.feed(third, vectors + 3 * kPadded, [&](int block, const auto &values, const auto &slopes) {
    const int column = block % kBlocks * kBlock + own_column;
    for (int h = 0; h < 2; h++) {
      float *entries = tile->v + ((8 * h + lane / 4) * 4 + block / kBlocks) * width + column;
      for (int i = 0; i < 4; i++) {
        if (kBackward && column + i < width && 8 * h + lane / 4 < row_count)
          grad_x[h] += entries[i] * slopes[h][i];
        if (!kBackward && column + i < width) entries[i] = values[h][i];
      }
    }
  });
  __syncwarp();
  for (int p = lane; !kBackward && p < row_count * width; p += kWarp)
    store(static_cast<float *>(op.out[0].data) + 4 * (start + p), tile[p]);
  for (int h = 0; kBackward && h < 2; h++) {
    const float total = quad_sum(grad_x[h]);
    if (lane % 4 == 0 && 8 * h + lane / 4 < row_count)
      dpf_store(op.out, first_row + 8 * h + lane / 4, 0, total);
  }
}

// The whole of the three-body block's net, in a thread's registers.
class ThreeBodyNet {
 public:
  static constexpr int kFirst = DPF_THREE_BODY_WIDTH, kOutputs = 4 * kFirst;

  __device__ explicit ThreeBodyNet(const dpf_bound_op &op)
      : biases_(constant_of<float>(op, DPF_FIRST_BIASES)) {
    for (int i = 0; i < 7 * kFirst; i++) vectors_[i] = constant_of<float>(op, DPF_NET_VECTORS)[i];
    for (int i = 0; i < kFirst * 2 * kFirst; i++)
      second_[i] = constant_of<float>(op, DPF_SECOND_WEIGHTS)[i];
    for (int i = 0; i < 2 * kFirst * kOutputs; i++)
      third_[i] = constant_of<float>(op, DPF_THIRD_WEIGHTS)[i];
  }

  __device__ void run(float x, int pair, float (&values)[kOutputs],
                      float (&slopes)[kOutputs]) const {
    for (int i = 0; i < kFirst; i++) {
      values[i] = slopes[i] = 0;
      add_tanh(fmaf(x, vectors_[i], biases_[pair * kFirst + i]), vectors_[i], values[i], slopes[i]);
    }
    widen<kFirst>(second_, values, slopes);
    widen<2 * kFirst>(third_, values, slopes);
  }

 private:
  template <int kInputs>
  __device__ void widen(const float *weights, float *values, float *slopes) const {
    float sums[2 * kInputs], sum_slopes[2 * kInputs] = {};
    for (int n = 0; n < 2 * kInputs; n++) {
      sums[n] = vectors_[2 * kInputs - kFirst + n];
      for (int i = 0; i < kInputs; i++) {
        sums[n] += values[i] * weights[2 * kInputs * i + n];
        sum_slopes[n] += slopes[i] * weights[2 * kInputs * i + n];
      }
    }
    for (int i = 0; i < kInputs; i++)
      values[kInputs + i] = values[i], slopes[kInputs + i] = slopes[i];
    for (int n = 0; n < 2 * kInputs; n++) add_tanh(sums[n], sum_slopes[n], values[n], slopes[n]);
  }

  const float *biases_;
  float vectors_[7 * kFirst], second_[kFirst * 2 * kFirst], third_[2 * kFirst * kOutputs];
};

constexpr int kThreeBodyThreads = 128;

// `lanes` threads, a power of two, share an edge's angles.
template <bool kBackward>
__global__ void __launch_bounds__(kThreeBodyThreads) three_body(DPF_OP_ARGUMENT op, int lanes) {
  await_earlier_kernels();
  constexpr int kOutputs = ThreeBodyNet::kOutputs;
  const int edge_count = item_count(op), share = threadIdx.x & (lanes - 1);
  const size_t row = thread_in_grid() / lanes;
  if (row - lane_index() / lanes >= static_cast<size_t>(edge_count)) return;
  const size_t edge = min(row, static_cast<size_t>(edge_count - 1));
  const dpf_span edges = edges_of(op, op.edges.maps[DPF_TO_CENTER].targets[edge]);
  const auto vector_of = [&](size_t other) {
    return load_within(data_of<float>(op.in[DPF_X]) + 3 * other, 0, 3);
  };
  const auto type_of = [&](size_t other) { return op.frame.sites[op.edges.neighbors[other]].type; };
  const ThreeBodyNet net(op);
  const auto own = vector_of(edge);
  const int own_type = type_of(edge);
  float sums[kOutputs] = {}, values[kOutputs], slopes[kOutputs];
  for (size_t other = edges.first + share; other < static_cast<size_t>(edges.first + edges.count);
       other += lanes) {
    const auto vector = vector_of(other);
    const float theta = own[0] * vector[0] + own[1] * vector[1] + own[2] * vector[2];
    const int type = type_of(other);
    float grad_theta = 0;
    // On the way back, the edge is first in one angle and second in another.
    for (int place = 0; place <= kBackward; place++) {
      net.run(theta, place ? type * op.active_count + own_type : own_type * op.active_count + type,
              values, slopes);
      const float *gradient =
          data_of<float>(op.in[DPF_GRADIENT]) + kOutputs * (place ? other : edge);
      for (int n = 0; n < kOutputs; n++) {
        if constexpr (kBackward)
          grad_theta += load<4>(gradient + n / 4 * 4)[n % 4] * fmaf(theta, slopes[n], values[n]);
        else sums[n] += theta * values[n];
      }
    }
    for (int c = 0; kBackward && c < 3; c++) sums[c] += grad_theta * vector[c];
  }
  for (int n = 0; n < (kBackward ? 3 : kOutputs); n++) {
    const float total = sum_across(sums[n], 1, lanes);
    if (share == 0 && row == edge) dpf_store(op.out, edge, n, total);
  }
}

}  // namespace

void enqueue_embedding(const Launch &on) {
  const dpf_op_kind kind = on.op.op.kind;
  if (kind == DPF_EMBEDDING || kind == DPF_EMBEDDING_BACKWARD)
    return on.run(kind == DPF_EMBEDDING ? embed<false> : embed<true>,
                  divide_up(on.items(), kEmbeddingWarps * kBlock), kEmbeddingWarps * kWarp,
                  on.matrix(DPF_SECOND_WEIGHTS), on.matrix(DPF_THIRD_WEIGHTS));
  const int lanes = on.items() < 256 * on.multiprocessors() ? 8 : 2;
  on.run(kind == DPF_THREE_BODY ? three_body<false> : three_body<true>,
         divide_up(on.items() * lanes, kThreeBodyThreads), kThreeBodyThreads, lanes);
}

}  // namespace dpf::graph
