// DPF_ATTENTION and its way back on tensor cores, for DPA-2's usual sizes in mixed precision. A
// thread block takes a center, and a warp sixteen queries of one head at a time.
//
// A lane's four places in a block are columns 4t to 4t + 3 of features, but edges 2t, 2t + 1, 2t +
// 8 and 2t + 9, which is the hardware's own order. Then any block can be transposed in registers.
#pragma once

#include "graph/attention_rows.cuh"
#include "graph/tiles.cuh"

namespace dpf::graph {

constexpr int kTiledWidth = 32, kMostTiledEdges = 48;
constexpr int kFeatureBlocks = kTiledWidth / kBlock, kEdgeBlocks = kMostTiledEdges / kBlock;

struct alignas(16) SplitBlock : Multiplier<float>::Left {
  SplitBlock() = default;
  __device__ SplitBlock(const Piece<float, 4> &upper, const Piece<float, 4> &lower)
      : Multiplier<float>::Left(Multiplier<float>::left(upper, lower)) {}

  __device__ SplitBlock transposed() const {
    SplitBlock turned = {};
#if __CUDA_ARCH__ >= 750
    for (int r = 0; r < 4; r++) {
      const int from = r / 2 + r % 2 * 2;
      asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(turned.high[r]) : "r"(high[from]));
      asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(turned.low[r]) : "r"(low[from]));
    }
#endif
    return turned;
  }
};

// A sum of products of a block and another's transpose. Both have low parts that are scaled up.
class BlockProduct {
 public:
  __device__ void add(const SplitBlock &left, const SplitBlock &right) {
    for (int half = 0; half < 2; half++) {
      const unsigned high[2] = {right.high[half], right.high[2 + half]};
      Mma<float>::add_halves(left.low, high, small_.halves[half]);
      Mma<float>::add_halves(left.high, high, large_.halves[half]);
      Mma<float>::add_halves(left.high, {right.low[half], right.low[2 + half]},
                             small_.halves[half]);
    }
  }
  __device__ Piece<float, 4> row(int h) {
    Piece<float, 4> piece;
    for (int i = 0; i < 4; i++)
      piece[i] = fmaf(small_.at(h, i), 1 / Multiplier<float>::kLowScale, large_.at(h, i));
    return piece;
  }

 private:
  SumBlock<float> large_ = {}, small_ = {};
};

// A center's edges in shared memory, filled up with zeros.
struct StagedKeys {
  EdgeFactors<float> factors[kMostTiledEdges];
  uint4 blocks[2][kEdgeBlocks][kFeatureBlocks][2][kWarp];  // X and its transpose; high and low

  __device__ void fill(const dpf_bound_op &op, dpf_span edges) {
    const int lane = lane_index(), j = threadIdx.x;
    if (j < kMostTiledEdges)
      factors[j] = j < edges.count ? factors_of<float>(op, edges.first + j) : EdgeFactors<float>{};
    for (int job = warp_index(); job < divide_up(edges.count, kBlock) * kFeatureBlocks;
         job += kAttentionWarps) {
      const int b = job / kFeatureBlocks, c = job % kFeatureBlocks, k = b * kBlock + lane / 4;
      const float *x = data_of<float>(op.in[DPF_X]) +
                       static_cast<size_t>(edges.first + k) * kTiledWidth + c * kBlock +
                       4 * (lane % 4);
      SplitBlock block(load_if(k < edges.count, x),
                       load_if(k + 8 < edges.count, x + 8 * kTiledWidth));
      for (int turned = 0; turned < 2; turned++, block = block.transposed())
        for (int part = 0; part < 2; part++)
          blocks[turned][b][c][part][lane] = reinterpret_cast<const uint4 *>(&block)[part];
    }
    __syncthreads();
  }
  __device__ SplitBlock block(bool turned, int b, int c) const {
    SplitBlock block;
    for (int part = 0; part < 2; part++)
      reinterpret_cast<uint4 *>(&block)[part] = blocks[turned][b][c][part][lane_index()];
    return block;
  }
};

using EdgeRows = Piece<float, 4>[kEdgeBlocks][2];  // a lane's places, for its two queries

// Sixteen queries of one head, and their softmax.
class QueryTile {
 public:
  __device__ QueryTile(const dpf_bound_op &op, const StagedKeys &keys, dpf_span edges, int job)
      : op_(op), keys_(keys), count_(edges.count), heads_(op.in[DPF_Y].width / kTiledWidth) {
    first_query = job / heads_ * kBlock + lane_index() / 4;
    start_ =
        (static_cast<size_t>(edges.first + first_query) * heads_ + job % heads_) * kTiledWidth +
        4 * (lane_index() % 4);
    for (int h = 0; h < 2; h++) own[h] = keys.factors[first_query + 8 * h];
  }

  __device__ static int key(int b, int i) {
    return b * kBlock + 8 * (i / 2) + 2 * (lane_index() % 4) + i % 2;
  }

  template <typename Body>
  __device__ void for_each_block(Body body) const {
#pragma unroll
    for (int b = 0; b < kEdgeBlocks; b++)
      if (b * kBlock < count_) body(b);
  }

  __device__ void load(int slot, SplitBlock (&blocks)[kFeatureBlocks]) const {
    Piece<float, 4> rows[kFeatureBlocks][2];
    for (int i = 0; i < 2 * kFeatureBlocks; i++)
      rows[i / 2][i % 2] =
          load_if(is_live(i % 2), data_of<float>(op_.in[slot]) + place(i % 2, i / 2));
    for (int c = 0; c < kFeatureBlocks; c++) blocks[c] = SplitBlock(rows[c][0], rows[c][1]);
  }
  __device__ void store(const dpf_output &out, BlockProduct (&sums)[kFeatureBlocks]) const {
    for (int i = 0; i < 2 * kFeatureBlocks; i++)
      if (is_live(i % 2)) put(out, place(i % 2, i / 2), sums[i / 2].row(i % 2));
  }

  __device__ void dot_with_keys(const SplitBlock (&rows)[kFeatureBlocks], EdgeRows &dots) const {
    for_each_block([&](int b) {
      BlockProduct product;
      for (int c = 0; c < kFeatureBlocks; c++) product.add(rows[c], keys_.block(false, b, c));
      for (int h = 0; h < 2; h++) dots[b][h] = product.row(h);
    });
  }

  __device__ Score<float> score(const EdgeRows &dots, int b, int h, int i) const {
    return {op_, own[h], keys_.factors[key(b, i)], dots[b][h][i]};
  }

  __device__ void find_softmax(const EdgeRows &dots, EdgeRows &softmax) const {
    const int empty_slots = op_.set.sel - count_;
    float largest[2], totals[2] = {};
    for (float &value : largest) value = empty_slots > 0 ? 0 : -INFINITY;
    for_each_block([&](int b) {
      for (int e = 0; e < 8; e++) {
        const int h = e % 2, i = e / 2;
        softmax[b][h][i] = key(b, i) < count_ ? score(dots, b, h, i).logit : -INFINITY;
        largest[h] = fmaxf(largest[h], softmax[b][h][i]);
      }
    });
    for (int e = 0; e < 4; e++)
      largest[e % 2] = fmaxf(largest[e % 2], __shfl_xor_sync(kAllLanes, largest[e % 2], 1 + e / 2));
    for_each_block([&](int b) {
      for (int e = 0; e < 8; e++)
        totals[e % 2] += softmax[b][e % 2][e / 2] =
            __expf(softmax[b][e % 2][e / 2] - largest[e % 2]);
    });
    for (int h = 0; h < 2; h++)
      totals[h] =
          1 / (quad_sum(totals[h]) + (empty_slots > 0 ? empty_slots * __expf(-largest[h]) : 0));
    for_each_block([&](int b) {
      for (int e = 0; e < 8; e++) softmax[b][e % 2][e / 2] *= totals[e % 2];
    });
  }

  int first_query;
  EdgeFactors<float> own[2];

 private:
  __device__ bool is_live(int h) const { return first_query + 8 * h < count_; }
  __device__ size_t place(int h, int c) const {
    return start_ + (8 * h * heads_ * kTiledWidth + c * kBlock);
  }

  const dpf_bound_op &op_;
  const StagedKeys &keys_;
  const int count_, heads_;
  size_t start_;
};

__device__ inline int query_tile_count(const dpf_bound_op &op, dpf_span edges) {
  return divide_up(edges.count, kBlock) * (op.in[DPF_Y].width / kTiledWidth);
}

template <typename real>
__global__ void __launch_bounds__(kAttentionThreads, 5) tiled_attention(DPF_OP_ARGUMENT op) {
  await_earlier_kernels();
  __shared__ StagedKeys keys;
  if (static_cast<int>(blockIdx.x) >= item_count(op)) return;
  const dpf_span edges = edges_of(op, blockIdx.x);
  prefetch(dpf_row_of<float>(&op.in[DPF_Y], edges.first),
           warp_index() ? 0 : edges.count * op.in[DPF_Y].width);
  keys.fill(op, edges);
  for (int job = warp_index(); job < query_tile_count(op, edges); job += kAttentionWarps) {
    const QueryTile tile(op, keys, edges, job);
    SplitBlock queries[kFeatureBlocks];
    EdgeRows dots, weights;
    tile.load(DPF_Y, queries);
    tile.dot_with_keys(queries, dots);
    tile.find_softmax(dots, weights);
    BlockProduct sums[kFeatureBlocks];
    tile.for_each_block([&](int b) {
      for (int e = 0; e < 8; e++) {
        const Score<float> score = tile.score(dots, b, e % 2, e / 2);
        weights[b][e % 2][e / 2] *= score.s * score.p;
      }
      const SplitBlock left(weights[b][0], weights[b][1]);
      for (int c = 0; c < kFeatureBlocks; c++) sums[c].add(left, keys.block(true, b, c));
    });
    tile.store(op.out[0], sums);
  }
}

// One warp's gradients by the edges' X, and then by their factors.
struct EdgeGradients {
  static constexpr int kPieces = kTiledWidth / 4 + 1;
  Piece<float, 4> rows[kMostTiledEdges][kPieces];

  __device__ void add(int edge, int piece, const Piece<float, 4> &terms) {
    Piece<float, 4> sum = rows[edge][piece];
    for (int i = 0; i < 4; i++) sum[i] += terms[i];
    rows[edge][piece] = sum;
  }
};

__device__ inline void reverse_query_tile(const dpf_bound_op &op, const StagedKeys &keys,
                                          const QueryTile &tile, EdgeGradients &gradients) {
  const int lane = lane_index();
  SplitBlock queries[kFeatureBlocks], grad_sums[kFeatureBlocks];
  EdgeRows dots, softmax, grad_weights;
  tile.load(DPF_Y, queries);
  tile.load(DPF_GRADIENT, grad_sums);
  tile.dot_with_keys(queries, dots);
  tile.dot_with_keys(grad_sums, grad_weights);
  tile.find_softmax(dots, softmax);
  float means[2] = {};
  tile.for_each_block([&](int b) {
    for (int e = 0; e < 8; e++) {
      const int h = e % 2, i = e / 2;
      const Score<float> score = tile.score(dots, b, h, i);
      means[h] += softmax[b][h][i] * (grad_weights[b][h][i] * score.s * score.p);
    }
  });
  for (float &mean : means) mean = quad_sum(mean);
  for (int c = 0; c < kFeatureBlocks; c++)
    queries[c] = queries[c].transposed(), grad_sums[c] = grad_sums[c].transposed();

  BlockProduct grad_queries[kFeatureBlocks];
  EdgeFactors<float> grad_own[2] = {};
  tile.for_each_block([&](int b) {
    Piece<float, 4> weights[2], grad_dots[2];
    EdgeFactors<float> grad_keys[4] = {};
    for (int e = 0; e < 8; e++) {
      const int h = e % 2, i = e / 2;
      const ScoreGradient<float> backward(op, tile.score(dots, b, h, i), softmax[b][h][i], means[h],
                                          grad_weights[b][h][i]);
      weights[h][i] = backward.weight;
      grad_dots[h][i] = backward.grad_dot;
      backward.add_to(grad_own[h], keys.factors[tile.key(b, i)]);
      backward.add_to(grad_keys[i], tile.own[h]);
    }
    float *sums = grad_keys->v;
    sum_halves<16>(sums, 16);
    sum_halves<8>(sums, 8);
    sum_halves<4>(sums, 4);
    for (int c = 0; c < 2; c++)
      gradients.rows[tile.key(b, lane / 8)][EdgeGradients::kPieces - 1][lane / 4 % 2 * 2 + c] +=
          sums[c];
    const SplitBlock left(grad_dots[0], grad_dots[1]), turned = left.transposed();
    const SplitBlock turned_weights = SplitBlock(weights[0], weights[1]).transposed();
    for (int c = 0; c < kFeatureBlocks; c++) {
      grad_queries[c].add(left, keys.block(true, b, c));
      BlockProduct grad_x;
      grad_x.add(turned, queries[c]);
      grad_x.add(turned_weights, grad_sums[c]);
      for (int h = 0; h < 2; h++)
        gradients.add(b * kBlock + 8 * h + lane / 4, 4 * c + lane % 4, grad_x.row(h));
    }
  });
  tile.store(op.out[DPF_Y], grad_queries);
  float *sums = grad_own->v;
  sum_halves<8>(sums, 2);
  sum_halves<4>(sums, 1);
  __syncwarp();
  for (int c = 0; c < 2; c++)
    gradients
        .rows[tile.first_query + lane / 2 % 2 * 8][EdgeGradients::kPieces - 1][lane % 2 * 2 + c] +=
        sums[c];
  __syncwarp();
}

template <typename real>
__global__ void __launch_bounds__(kAttentionThreads, 3)
    tiled_attention_backward(DPF_OP_ARGUMENT op) {
  await_earlier_kernels();
  constexpr int kPieces = EdgeGradients::kPieces;
  __shared__ StagedKeys keys;
  __shared__ EdgeGradients gradients[kAttentionWarps];
  if (static_cast<int>(blockIdx.x) >= item_count(op)) return;
  const dpf_span edges = edges_of(op, blockIdx.x);
  prefetch(dpf_row_of<float>(&op.in[warp_index() ? DPF_GRADIENT : DPF_Y], edges.first),
           warp_index() < 2 ? edges.count * op.in[DPF_Y].width : 0);
  for (int p = lane_index(); p < round_up(edges.count, kBlock) * kPieces; p += kWarp)
    gradients[warp_index()].rows[p / kPieces][p % kPieces] = {};
  keys.fill(op, edges);
  for (int job = warp_index(); job < query_tile_count(op, edges); job += kAttentionWarps)
    reverse_query_tile(op, keys, QueryTile(op, keys, edges, job), gradients[warp_index()]);
  __syncthreads();
  for (int p = threadIdx.x; p < edges.count * kPieces; p += kAttentionThreads) {
    const size_t edge = edges.first + p / kPieces;
    Piece<float, 4> sum = {};
    for (const EdgeGradients &part : gradients)
      for (int i = 0; i < 4; i++) sum[i] += part.rows[p / kPieces][p % kPieces][i];
    if (p % kPieces < kPieces - 1) put(op.out[DPF_X], edge * kTiledWidth + 4 * (p % kPieces), sum);
    else store_factor_gradient(op, edge, sum);
  }
}

}  // namespace dpf::graph
