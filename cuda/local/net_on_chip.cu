// A thread block takes some tiles of rows through every layer. A layer's inputs lie in shared
// memory, ready for the tensor cores, and each warp makes a few blocks of its columns. Only the
// activations' slopes leave the chip. Compiled once for each precision.
#include <algorithm>

#include "local/net_on_chip.cuh"

namespace dpf {
namespace {

using real = DPF_REAL;
using Unit = Mma<real>;
constexpr bool kMixed = sizeof(real) == sizeof(float);
constexpr int kMostColumnBlocks = 32;

// A warp holds kTiles x kColumns blocks of sums, and fetches weights kAhead inner blocks early.
// With few rows, a cluster of kTeam thread blocks shares out the columns, since one SM would take
// long to read all the weights.
template <int kTiles_, int kColumns_, int kAhead_, int kTeam_ = 1>
struct NetShape {
  static constexpr int kTiles = kTiles_, kColumns = kColumns_, kAhead = kAhead_, kTeam = kTeam_;
  static constexpr int kMostThreads = kMostColumnBlocks / (kColumns * kTeam) * kWarp;
  static constexpr int kRows = kTiles * kBlock,
                       kEnergyShares = kTeam * kMostThreads / kWarp * kRows;

  static int warp_count(int column_blocks) { return divide_up(column_blocks, kColumns * kTeam); }
  static size_t shared_bytes(int blocks) {
    return (blocks * kTiles * kWarp) * sizeof(Unit::Left) + kEnergyShares * sizeof(double);
  }
};

// A barrier in two halves. Without kPublishes, it only tells that the thread has done reading.
template <int kTeam, bool kPublishes>
__device__ void arrive() {
#if __CUDA_ARCH__ >= 900
  if constexpr (kTeam > 1 && kPublishes) asm volatile("barrier.cluster.arrive;" ::: "memory");
  else if constexpr (kTeam > 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
}
template <int kTeam>
__device__ void await_team() {
#if __CUDA_ARCH__ >= 900
  if constexpr (kTeam > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
  else
#endif
    __syncthreads();
}

// Writes to this place in the shared memory of each of the team's thread blocks.
template <int kTeam, typename T>
__device__ void tell_team(T *place, const T &value) {
#if __CUDA_ARCH__ >= 900
  if constexpr (kTeam > 1)
    for (int rank = 0; rank < kTeam; rank++) {
      T *remote;
      asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(place), "r"(rank));
      *remote = value;
    }
  else
#endif
    *place = value;
}

[[maybe_unused]] __device__ double sigmoid(double x) {
  return dpf_reciprocal(1 + exp(x < -80 ? 80 : -x));
}
// __expf and __fdividef would spend more instructions on subnormal numbers than on these.
[[maybe_unused]] __device__ float sigmoid(float x) {
  float power, result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * static_cast<float>(-M_LOG2E)));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1 + power));
  return result;
}

template <dpf_activation_kind kKind>
__device__ real activate(real x, real &slope) {
  if constexpr (kKind == DPF_TANH) return tanh_with_slope(x, slope);
  else {
    const real gate = sigmoid(x);
    slope = fma(x * gate, 1 - gate, gate);
    return x * gate;
  }
}

template <typename Shape, dpf_activation_kind kKind>
class NetWarp {
  static constexpr int kTiles = Shape::kTiles, kColumns = Shape::kColumns, kAhead = Shape::kAhead;
  static constexpr int kTeam = Shape::kTeam, kPieces = sizeof(Unit::Left) / sizeof(uint4);

 public:
  __device__ NetWarp(const NetOnChip<real> &net, int active_type, uint4 *shared)
      : net_(net),
        active_type_(active_type),
        energy_shares_(reinterpret_cast<double *>(shared)),
        operand_(shared + Shape::kEnergyShares / 2 + lane_index()) {}

  __device__ void load_inputs() {
#pragma unroll 2
    for (int block = warp_index(); block < net_.layers[0].forward.capacity.x;
         block += blockDim.x / kWarp)
      for (int t = 0; t < kTiles; t++) put<1>(t, block, net_.inputs.load(0, tile(t), block));
  }

  // The last layer leaves the gradient by its sums as the operand, and that by its outputs here.
  template <bool kLast>
  __device__ void apply_layer(const NetOnChip<real>::Layer &layer) {
    const int blocks = layer.forward.capacity.y;
    clear();
    multiply(layer.forward, first_block());
    arrive<kTeam, false>();
    await_team<kTeam>();
    Quad<real> *kept = slopes_of(layer);
    double energies[2] = {};
    for_blocks(first_block(), blocks, [&](int t, int j, int block) {
      const Quad<real> idt = layer.idt.quad(active_type_, 0, block, 0);
      const Quad<real> factor = layer.act_slope_factor.quad(active_type_, 0, block, 0);
      const Quad<real> bias = layer.bias.quad(active_type_, 0, block, 0);
      Fragment<real> outputs =
                         layer.residual ? Unit::values_of(get(t, block), kScale) : Fragment<real>{},
                     slopes;
      for_values([&](int h, int i) {
        real slope;
        const real value =
            activate<kKind>(fma(sum(t, j, h, i), unscale(layer.forward), bias[i]), slope);
        outputs.row[h][i] = fma(value, idt[i], outputs.row[h][i]);
        slopes.row[h][i] = slope * factor[i];
      });
      put(t, block, kLast ? slopes : outputs);
      if (!kLast) {
        for (int h = 0; h < 2; h++) kept[slope_place(t, j, h)] = slopes.row[h];
        return;
      }
      const Quad<double> weights = reinterpret_cast<const Quad<double> *>(
          net_.output_weights + (active_type_ * blocks + block) * kBlock)[lane_index() % 4];
      const Quad<real> gradient = net_.output_gradient.quad(active_type_, 0, block, 0);
      for_values([&](int h, int i) {
        energies[h] = fma(double{outputs.row[h][i]}, weights[i], energies[h]);
        sum(t, j, h, i) = gradient[i];
      });
      if (j == kColumns - 1 || block == blocks - 1) share_energies(t, energies);
    });
  }

  // From the gradients of one layer to those of the one before it.
  __device__ void pass_back(const NetOnChip<real>::Layer &layer,
                            const NetOnChip<real>::Layer &before) {
    keep_residual(layer);
    multiply(layer.backward, first_block());
    for_sums([&](real &own) { own *= unscale(layer.backward); });
    arrive<kTeam, false>();
    await_team<kTeam>();
    const Quad<real> *kept = slopes_of(before);
    for_blocks(first_block(), layer.backward.capacity.y, [&](int t, int j, int block) {
      Fragment<real> gradients = {{kept[slope_place(t, j, 0)], kept[slope_place(t, j, 1)]}};
      for_values([&](int h, int i) { gradients.row[h][i] *= sum(t, j, h, i); });
      put(t, block, gradients);
    });
  }

  __device__ void store_input_gradients() {
    const Matrix &matrix = net_.layers[0].backward;
    for (int round = 0; round < matrix.capacity.y; round += warp_count() * kColumns) {
      keep_residual(net_.layers[0]);  // then there is one round
      multiply(matrix, round + first_block(), round == 0);
      for_blocks(round + first_block(), matrix.capacity.y, [&](int t, int j, int block) {
        Fragment<real> gradients;
        for_values([&](int h, int i) { gradients.row[h][i] = sum(t, j, h, i) * unscale(matrix); });
        if (net_.gradient.data != net_.inputs.data) {
          const Fragment<real> slopes = net_.gradient.load(0, tile(t), block);
          for_values([&](int h, int i) { gradients.row[h][i] *= slopes.row[h][i]; });
        }
        net_.gradient.store(tile(t), block, gradients);
      });
    }
  }

  __device__ void store_energies() const {
    const int warps = divide_up(net_.layers[net_.layer_count - 1].forward.capacity.y, kColumns);
    for (int row = warp() * kWarp + lane_index(); row < Shape::kRows; row += warp_count() * kWarp) {
      double energy = net_.output_biases[active_type_];
#pragma unroll 1
      for (int w = 0; w < warps; w++) energy += energy_shares_[w * Shape::kRows + row];
      net_.energies[team() * Shape::kRows + row] = energy;
    }
  }

 private:
  __device__ static int warp_count() { return kTeam * blockDim.x / kWarp; }
  __device__ static int team() { return blockIdx.x / kTeam; }
  __device__ static int warp() { return warp_index() * kTeam + blockIdx.x % kTeam; }
  __device__ static int first_block() { return warp() * kColumns; }
  __device__ static int tile(int t) { return team() * kTiles + t; }
  __device__ static real unscale(const Matrix &matrix) {
    return kMixed ? matrix.unscale / kScale : 1;
  }
  // Slopes lie as [thread block][block][tile][row of a fragment][lane].
  __device__ static Quad<real> *slopes_of(const NetOnChip<real>::Layer &layer) {
    const size_t block = size_t{1} * team() * layer.forward.capacity.y + first_block();
    return reinterpret_cast<Quad<real> *>(layer.act_slopes) + block * kTiles * 2 * kWarp +
           lane_index();
  }
  __device__ static int slope_place(int t, int j, int h) {
    return ((j * kTiles + t) * 2 + h) * kWarp;
  }
  __device__ real &sum(int t, int j, int h, int i) { return sums_[t][0][j][i / 2][2 * h + i % 2]; }

  template <typename Body>
  __device__ static void for_values(Body body) {
#pragma unroll
    for (int e = 0; e < 8; e++) body(e / 4, e % 4);
  }
  template <typename Body>
  __device__ static void for_blocks(int first, int end, Body body) {
#pragma unroll
    for (int t = 0; t < kTiles; t++)
#pragma unroll
      for (int j = 0; j < kColumns; j++)
        if (first + j < end) body(t, j, first + j);
  }
  template <typename Body>
  __device__ void for_sums(Body body) {
    for_blocks(0, kColumns, [&](int t, int j, int) {
      for_values([&](int h, int i) { body(sum(t, j, h, i)); });
    });
  }
  __device__ void clear() {
    for_sums([](real &own) { own = 0; });
  }

  // Starts a layer's way back from the gradient by its outputs, which the sums hold, or from 0.
  __device__ void keep_residual(const NetOnChip<real>::Layer &layer) {
    const real scale = 1 / unscale(layer.backward);
    for_sums([&](real &own) { own = layer.residual ? own * scale : 0; });
  }

  template <int kReaders = kTeam>
  __device__ void put(int t, int block, const Fragment<real> &values) const {
    const Unit::Left left =
        Unit::left({{scaled(values.row[0], kScale), scaled(values.row[1], kScale)}});
    uint4 pieces[kPieces];
    memcpy(pieces, &left, sizeof left);
    for (int p = 0; p < kPieces; p++)
      tell_team<kReaders>(operand_ + ((block * kTiles + t) * kPieces + p) * kWarp, pieces[p]);
  }
  __device__ Unit::Left get(int t, int block) const {
    uint4 pieces[kPieces];
    for (int p = 0; p < kPieces; p++)
      pieces[p] = operand_[((block * kTiles + t) * kPieces + p) * kWarp];
    Unit::Left left;
    memcpy(&left, pieces, sizeof left);
    return left;
  }

  // Adds the operand times the columns from `first` on. The first weights are under way while the
  // warp waits for a new operand. Steps past the last add zeros, since a branch would part them.
  __device__ void multiply(const Matrix &matrix, int first, bool waits = true) {
    const int count = first < matrix.capacity.y ? matrix.capacity.x : 0;
    const int stride = matrix.capacity.y * Unit::kVectors;
    const uint4 *weights = matrix.blocks + static_cast<size_t>(active_type_) * count * stride +
                           (count ? first : 0) * Unit::kVectors;
    __builtin_assume(__isGlobal(weights));
    Unit::Right ahead[kAhead][kColumns];
    const auto fetch = [&](Unit::Right(&rights)[kColumns]) {
      for (int j = 0; j < kColumns; j++) rights[j] = Unit::right(weights + j * Unit::kVectors);
      weights += stride;
    };
    if (waits) arrive<kTeam, true>();
#pragma unroll
    for (int a = 0; a < kAhead; a++) fetch(ahead[a]);
    if (waits) await_team<kTeam>();
#pragma unroll 1
    for (int inner = 0; inner < count; inner += kAhead) {
#pragma unroll
      for (int a = 0; a < kAhead; a++) {
#pragma unroll
        for (int t = 0; t < kTiles; t++) {
          const Unit::Left left[] = {a == 0 || inner + a < count ? get(t, inner + a)
                                                                 : Unit::Left{}};
#pragma unroll
          for (int j = 0; j < kColumns; j++) Unit::add(left, ahead[a][j], sums_[t], j);
        }
        if (kTeam == 1 || inner + kAhead < count) fetch(ahead[a]);
      }
    }
  }

  __device__ void share_energies(int t, double (&energies)[2]) const {
    for (int h = 0; h < 2; h++) {
      const double share = quad_sum(energies[h]);
      const int row = kBlock * t + 8 * h + lane_index() / 4;
      if (lane_index() % 4 == 0)
        tell_team<kTeam>(energy_shares_ + warp() * Shape::kRows + row, share);
      energies[h] = 0;
    }
  }

  const NetOnChip<real> &net_;
  const int active_type_;
  double *const energy_shares_;  // [warp][row]
  uint4 *const operand_;         // [block][tile][piece][lane]
  real sums_[kTiles][1][kColumns][2][4];
};

template <typename Shape, dpf_activation_kind kKind>
__global__ void __launch_bounds__(Shape::kMostThreads, 1)
    net_on_chip(const __grid_constant__ NetOnChip<real> net, const Row *rows) {
  await_earlier_kernels();
  extern __shared__ uint4 net_shared[];
  const int active_type = rows[blockIdx.x / Shape::kTeam * Shape::kRows].active_type,
            last = net.layer_count - 1;
  if (active_type < 0) return;
  NetWarp<Shape, kKind> warp(net, active_type, net_shared);
  warp.load_inputs();
#pragma unroll 1
  for (int l = 0; l < last; l++) warp.template apply_layer<false>(net.layers[l]);
  warp.template apply_layer<true>(net.layers[last]);
#pragma unroll 1
  for (int l = last; l > 0; l--) warp.pass_back(net.layers[l], net.layers[l - 1]);
  warp.store_input_gradients();
  warp.store_energies();
}

// Launches the kernel, unless it would not fit, mix active types, or make too few or too many
// thread blocks.
template <typename Shape>
bool try_shape(const Device &device, const Chunk &chunk, const NetOnChip<real> &net,
               int least_blocks) {
  int widest = 0;
  for (int l = 0; l < net.layer_count; l++)
    widest = std::max(widest, net.layers[l].forward.capacity.y);
  const int blocks = chunk.row_count / Shape::kRows, threads = kWarp * Shape::warp_count(widest);
  const size_t bytes = Shape::shared_bytes(std::max(widest, net.layers[0].forward.capacity.x));
  const size_t most_bytes = device.properties.sharedMemPerBlockOptin;
  if (Shape::kRows > chunk.tile_rows || blocks * chunk.stream_count < least_blocks ||
      bytes > most_bytes)
    return false;
  if (Shape::kTeam > 1 &&
      (!device.has_clusters || blocks * Shape::kTeam > 2 * device.properties.multiProcessorCount))
    return false;
  const auto kernel =
      net.activation == DPF_TANH ? net_on_chip<Shape, DPF_TANH> : net_on_chip<Shape, DPF_SILU>;
  allow_shared(kernel, most_bytes);
  launch(kernel, Grid{blocks * Shape::kTeam, threads, bytes, Shape::kTeam}, chunk.stream, net,
         chunk.rows);
  return true;
}

using Tall = std::conditional_t<kMixed, NetShape<4, 1, 1>, NetShape<2, 2, 1>>;
using Teamed = NetShape<1, 1, kMixed ? 8 : 4, 4>;
using Flat = NetShape<1, 2, kMixed ? 4 : 2>;

}  // namespace

template <>
bool suits_net_on_chip<real>(const Device &device, const dpf_net &net, int first_layer,
                             int input_count) {
  const int count = net.layer_count - 1 - first_layer;
  if (count < 1 || count > NetOnChip<real>::kMostLayers) return false;
  int widest = 0;
  for (int l = first_layer; l < first_layer + count; l++) {
    const dpf_activation_kind kind = net.layers[l].activation.kind;
    if (kind != net.layers[first_layer].activation.kind || (kind != DPF_TANH && kind != DPF_SILU))
      return false;
    widest = std::max(widest, divide_up(net.layers[l].outputs, kBlock));
  }
  return widest <= kMostColumnBlocks &&
         Flat::shared_bytes(std::max(widest, divide_up(input_count, kBlock))) <=
             device.properties.sharedMemPerBlockOptin;
}

template <>
void enqueue_net_on_chip<real>(const Device &device, const Chunk &chunk,
                               const NetOnChip<real> &net) {
  if (!try_shape<Tall>(device, chunk, net, device.properties.multiProcessorCount / 2) &&
      !try_shape<Teamed>(device, chunk, net, 0))
    try_shape<Flat>(device, chunk, net, 0);
  chunk.clock->mark("fitting net", chunk.stream);
}

}  // namespace dpf
