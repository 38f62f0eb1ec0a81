// DPF_SYMMETRIZE and its way back. A thread block takes a center. Each warp takes some columns, of
// all edges, and eight lanes share an edge.

#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

constexpr int kMostSymmetrizeWarps = 6, kEdgeLanes = 8, kEdgesInWarp = kWarp / kEdgeLanes;
constexpr int kEdgesInFlight = 6;

// In shared memory, by edge.
template <typename real>
struct StagedEdges {
  dpf_span span;
  Piece<real, 4> *vectors;   // padded with 0
  Piece<real, 4> *partials;  // [warp][edge]: on the way back, of the gradient by the vector
  int *sources;

  __host__ __device__ static size_t bytes(int edges, int warps) {
    return edges * ((1 + warps) * sizeof(Piece<real, 4>) + sizeof(int));
  }

  __device__ StagedEdges(const dpf_bound_op &op, size_t offset, int partial_count)
      : span(edges_of(op, blockIdx.x)),
        vectors(reinterpret_cast<Piece<real, 4> *>(dynamic_shared<char>() + offset)),
        partials(vectors + span.count),
        sources(reinterpret_cast<int *>(partials + partial_count * span.count)) {
    const int components = op.in[DPF_VECTOR].width;
#pragma unroll 1
    for (int j = threadIdx.x; j < span.count; j += blockDim.x) {
      const size_t edge = span.first + j;
      if (op.in[DPF_Y].data) sources[j] = op.in[DPF_Y].rows[edge];
      vectors[j] = load_within(data_of<real>(op.in[DPF_VECTOR]) + edge * components, 0, components);
    }
  }
  __device__ size_t row(int slot, int j) const {
    return slot == DPF_Y ? sources[j] : span.first + j;
  }
};

// Leaves lanes 2 c and 2 c + 1 of each eight with the sum of their values[c].
template <typename real>
__device__ real sum_over_edge_lanes(real (&values)[4]) {
  sum_halves<4>(values, 4);
  sum_halves<2>(values, 2);
  return sum_across(values[0], 1, 2);
}

// A warp's columns. The outputs hold X's, and then Y's.
template <typename real, int kSize>
struct ColumnGroup {
  static constexpr int kColumns = kEdgeLanes * kSize;
  int slot, width, before;
  int column;  // the lane's, or the last if it has none
  bool live;

  __host__ __device__ static int count(const dpf_bound_op &op) {
    return divide_up(op.in[DPF_X].width, kColumns) + divide_up(op.in[DPF_Y].width, kColumns);
  }
  __device__ ColumnGroup(const dpf_bound_op &op, int group) {
    const int own_groups = divide_up(op.in[DPF_X].width, kColumns);
    slot = group < own_groups ? DPF_X : DPF_Y;
    width = op.in[slot].width;
    before = slot == DPF_X ? 0 : op.in[DPF_X].width;
    column =
        (slot == DPF_X ? group : group - own_groups) * kColumns + lane_index() % kEdgeLanes * kSize;
    live = column < width;
    column = min(column, width - kSize);
  }
};

template <typename real, int kSize>
__global__ void __launch_bounds__(kMostSymmetrizeWarps *kWarp) symmetrize(DPF_OP_ARGUMENT op) {
  await_earlier_kernels();
  using Group = ColumnGroup<real, kSize>;
  if (static_cast<int>(blockIdx.x) >= item_count(op)) return;
  const StagedEdges<real> edges(op, 0, 0);
  const int components = op.in[DPF_VECTOR].width, axis = op.op.count, n = edges.span.count;
  const int share = lane_index() / kEdgeLanes;
  real *const moments = static_cast<real *>(op.out[1].data) + size_t{blockIdx.x} * op.out[1].width;
  __syncthreads();
  for (int g = warp_index(); g < Group::count(op); g += blockDim.x / kWarp) {
    const Group group(op, g);
    const real *columns = data_of<real>(op.in[group.slot]) + group.column;
    real sums[4 * kSize] = {};
#pragma unroll 1
    for (int first = share; first < n; first += kEdgesInFlight * kEdgesInWarp) {
      Piece<real, kSize> x[kEdgesInFlight];
      for (int e = 0; e < kEdgesInFlight; e++)
        x[e] = load<kSize>(columns + edges.row(group.slot, min(first + e * kEdgesInWarp, n - 1)) *
                                         group.width);
      for (int e = 0; e < kEdgesInFlight; e++) {
        const int j = first + e * kEdgesInWarp;
        const auto vector = j < n ? edges.vectors[j] : Piece<real, 4>{};
        for (int i = 0; i < 4 * kSize; i++) sums[i] += vector[i / kSize] * x[e][i % kSize];
      }
    }
    sum_halves<4 * kSize>(sums, 16);
    sum_halves<2 * kSize>(sums, 8);
    Piece<real, kSize> moment;
    for (int i = 0; i < kSize; i++) moment[i] = static_cast<real>(op.op.factor) * sums[i];
    if (group.live && share < components)
      store(moments + components * group.before + share * group.width + group.column, moment);
  }
  __syncthreads();
  for (int g = warp_index(); g < Group::count(op); g += blockDim.x / kWarp) {
    const Group group(op, g);
    const real *own = moments + components * group.before;
#pragma unroll 1
    for (int a = share; group.live && a < axis; a += kEdgesInWarp) {
      Piece<real, kSize> sum = {};
      for (int c = 0; c < 4; c++) {
        const real *row = own + min(c, components - 1) * group.width,
                   factor = c < components ? row[a] : 0;
        const auto moment = load<kSize>(row + group.column);
        for (int i = 0; i < kSize; i++) sum[i] += factor * moment[i];
      }
      put(op.out[0],
          size_t{blockIdx.x} * op.out[0].width + axis * group.before + a * group.width +
              group.column,
          sum);
    }
  }
}

// The gradient by the sums over edges, in shared memory. M's first columns count twice, and each
// group of columns has a share in their second term.
template <typename real, int kSize>
class MomentGradients {
  using Group = ColumnGroup<real, kSize>;

 public:
  __host__ __device__ static size_t bytes(const dpf_bound_op &op) {
    return Group::count(op) * (Group::kColumns + op.op.count) * sizeof(Piece<real, 4>);
  }
  __device__ explicit MomentGradients(const dpf_bound_op &op)
      : op_(op),
        first_terms_(dynamic_shared<Piece<real, kSize>>()),
        shares_(dynamic_shared<Piece<real, 4>>() + Group::count(op) * Group::kColumns) {}

  // Each eight lanes take some of the axes, and leave with one component.
  __device__ void find(int g) const {
    const Group group(op_, g);
    const int components = op_.in[DPF_VECTOR].width, axis = op_.op.count, lane = lane_index();
    const real *moments =
        dpf_row_of<real>(&op_.in[DPF_SAVED], blockIdx.x) + components * group.before;
    const real *grad_entries =
        dpf_row_of<real>(&op_.in[DPF_GRADIENT], blockIdx.x) + axis * group.before;
    real sums[4 * kSize] = {};
#pragma unroll 1
    for (int first = 0; first < axis; first += kEdgesInWarp) {
      const int a = first + lane / kEdgeLanes;
      const auto gradient = load_or<kSize>(a < axis && group.live ? grad_entries : nullptr,
                                           a * group.width + group.column, real{0});
      real dots[4] = {};
      for (int c = 0; c < 4; c++) {
        const real *row = moments + min(c, components - 1) * group.width,
                   on_axis = row[min(a, axis - 1)];
        const auto own = load<kSize>(row + group.column);
        for (int i = 0; i < kSize; i++) {
          sums[c * kSize + i] += on_axis * gradient[i];
          dots[c] += own[i] * gradient[i];
        }
      }
      const real total = sum_over_edge_lanes(dots);
      if (a < axis && lane % 2 == 0) shares_[g * axis + a][lane / 2 % 4] = total;
    }
    sum_halves<4 * kSize>(sums, 16);
    sum_halves<2 * kSize>(sums, 8);
    for (int i = 0; i < kSize; i++) first_terms_[g * kWarp + lane][i] = sums[i];
  }

  // Once all groups are found: those of the lane's columns.
  __device__ void read(int g, const Group &group, Piece<real, kSize> (&gradients)[4]) const {
    const int axis = op_.op.count, first_group = g - group.column / Group::kColumns;
    for (int c = 0; c < 4; c++)
      gradients[c] = first_terms_[g * kWarp + c * kEdgeLanes + lane_index() % kEdgeLanes];
#pragma unroll 1
    for (int other = 0; group.column < axis && other * Group::kColumns < group.width; other++)
      for (int i = 0; i < kSize; i++) {
        const auto share = shares_[(first_group + other) * axis + min(group.column + i, axis - 1)];
        for (int c = 0; c < 4; c++) gradients[c][i] += group.column + i < axis ? share[c] : 0;
      }
    for (int c = 0; c < 4; c++)
      for (int i = 0; i < kSize; i++)
        gradients[c][i] *=
            group.live && c < op_.in[DPF_VECTOR].width ? static_cast<real>(op_.op.factor) : 0;
  }

 private:
  const dpf_bound_op &op_;
  Piece<real, kSize> *const first_terms_;  // [group][component][lane of eight]
  Piece<real, 4> *const shares_;           // [group][axis]
};

template <typename real, int kSize>
__global__ void __launch_bounds__(kMostSymmetrizeWarps *kWarp,
                                  sizeof(real) == sizeof(float) ? 4 : 2)
    symmetrize_backward(DPF_OP_ARGUMENT op) {
  await_earlier_kernels();
  using Group = ColumnGroup<real, kSize>;
  constexpr int kInFlight = 4;
  if (static_cast<int>(blockIdx.x) >= item_count(op)) return;
  const int warps = blockDim.x / kWarp, lane = lane_index();
  const MomentGradients<real, kSize> grad_moments(op);
  for (int g = warp_index(); g < Group::count(op); g += warps) grad_moments.find(g);
  const StagedEdges<real> edges(op, grad_moments.bytes(op), warps);
  const int n = edges.span.count, components = op.in[DPF_VECTOR].width;
  __syncthreads();
  for (int g = warp_index(); g < Group::count(op); g += warps) {
    const Group group(op, g);
    Piece<real, kSize> gradients[4];
    grad_moments.read(g, group, gradients);
    const real *columns = data_of<real>(op.in[group.slot]) + group.column;
    const size_t start = static_cast<size_t>(edges.span.first) * group.width + group.column;
    const real *residual = static_cast<const real *>(op.out[group.slot].residual);
    real *out = static_cast<real *>(op.out[group.slot].data);
#pragma unroll 1
    for (int first = 0; first < n; first += kInFlight * kEdgesInWarp) {
      Piece<real, kSize> x[kInFlight], grad_x[kInFlight];
      for (int e = 0; e < kInFlight; e++) {
        const int j = first + e * kEdgesInWarp + lane / kEdgeLanes;
        x[e] = load<kSize>(columns + edges.row(group.slot, min(j, n - 1)) * group.width);
        grad_x[e] = load_or<kSize>(j < n && group.live ? residual : nullptr,
                                   start + j * group.width, real{0});
      }
      for (int e = 0; e < kInFlight; e++) {
        const int j = first + e * kEdgesInWarp + lane / kEdgeLanes;
        const auto vector = edges.vectors[min(j, n - 1)];
        real grad_vector[4] = {};
        for (int c = 0; c < 4; c++)
          for (int i = 0; i < kSize; i++) {
            grad_x[e][i] += vector[c] * gradients[c][i];
            grad_vector[c] += x[e][i] * gradients[c][i];
          }
        if (out && j < n && group.live) store(out + start + j * group.width, grad_x[e]);
        const real total = sum_over_edge_lanes(grad_vector);
        real &partial = edges.partials[warp_index() * n + min(j, n - 1)][lane / 2 % 4];
        if (j < n && lane % 2 == 0) partial = g < warps ? total : partial + total;
      }
    }
  }
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < 4 * n; i += blockDim.x) {
    real total = 0;
#pragma unroll 1
    for (int w = 0; w < warps; w++) total += edges.partials[w * n + i / 4][i % 4];
    if (i % 4 < components) dpf_store(&op.out[DPF_VECTOR], edges.span.first + i / 4, i % 4, total);
  }
}

template <typename real, int kSize>
void enqueue_in_pieces(const Launch &on) {
  const int warps = std::min(ColumnGroup<real, kSize>::count(on.op), kMostSymmetrizeWarps);
  if (on.op.op.kind == DPF_SYMMETRIZE)
    return on.run_by_centers(symmetrize<real, kSize>, warps * kWarp,
                             StagedEdges<real>::bytes(on.most_edges(), 0));
  on.run_by_centers(symmetrize_backward<real, kSize>, warps * kWarp,
                    MomentGradients<real, kSize>::bytes(on.op) +
                        StagedEdges<real>::bytes(on.most_edges(), warps));
}

}  // namespace

template <typename real>
void enqueue_symmetrize(const Launch &on) {
  if (on.op.in[DPF_X].width % 4 || on.op.in[DPF_Y].width % 4) enqueue_in_pieces<real, 1>(on);
  else enqueue_in_pieces<real, 4>(on);
}

template void enqueue_symmetrize<DPF_REAL>(const Launch &on);

}  // namespace dpf::graph
