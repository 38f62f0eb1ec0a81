// What DPA4C's kernels on edges share. A warp takes a center, and a lane an edge. Neighbors come in
// the order of the table's pieces, so that lanes read the same parts of it.
#pragma once

#include "local/descriptor/dpa4c.cuh"
#include "tables/dpa4c.h"

namespace dpf {

// The table lies in lines of neighboring pieces, so that a load touches few.
constexpr int kLinePieces = 8;

template <typename real>
struct Dpa4cTables {
  int quads, vector_quads, tensor_quads;  // channels of degrees 0, 1 and 2, over 4
  int lmax, mode_count, active_count, piece_count;
  real per_rcut;
  const Quad<real> *lines;  // [line][channel or mode][power / 4][kLinePieces]
  const uint4 *scalars;  // the table again, as dpa4c_scalars_*.cuh packs it for the kernel in hand
  float scalar_unscale;
  const Quad<real> *films;  // [center][neighbor][2 + mode_count][quads]
  const char *excluded;     // [center][neighbor]
  int row_stride;           // of Dpa4cArrays::variables

  // With so few channels, an edge's lane takes degree 0 too.
  __host__ __device__ bool narrow() const { return quads <= 2; }
  __device__ int quads_by_edge() const { return narrow() ? quads : vector_quads; }
  __host__ __device__ int first_vector() const { return DPF_FIRST_MOMENT + 4 * quads; }
  __host__ __device__ int first_tensor() const { return first_vector() + 12 * vector_quads; }
  __host__ __device__ int first_higher() const { return first_tensor() + 20 * tensor_quads; }
  __host__ __device__ int moment_end() const { return first_higher() + lmax * (lmax + 2) - 8; }
  __device__ const Quad<real> *film(int center_type, int type) const {
    return films + (center_type * active_count + type) * (2 + mode_count) * quads;
  }
};

// Sizes that a kernel takes as constants: none, the channels, or all.
template <int kChannels_ = 0, int kLmax = 0, int kModes = 0>
struct Preset {
  static constexpr int kChannels = kChannels_;
  static constexpr int kHeldQuads = kChannels > 0 ? 2 : 1;  // whose moments are summed at once

  // The thread blocks that an SM should hold: as many as leave the kernels enough registers.
  static constexpr int kForwardResident = kChannels == 0 ? 3 : kLmax > 0 && kChannels <= 64 ? 5 : 4;
  static constexpr int kForcesResident = kChannels == 0 ? 2 : 4;
  static constexpr int kLeanForcesResident = kForcesResident + (kLmax > 0 && kChannels == 8);

  template <typename real>
  static bool fits(const Dpa4cTables<real> &in) {
    return 4 * in.quads == kChannels &&
           (kLmax == 0 || (in.lmax == kLmax && in.mode_count == kModes));
  }

  template <typename real>
  __device__ static Dpa4cTables<real> apply(Dpa4cTables<real> in) {
    if constexpr (kChannels > 0) {
      in.quads = kChannels / 4;
      in.vector_quads = dpf_degree_width(kChannels, 1) / 4;
      in.tensor_quads = dpf_degree_width(kChannels, 2) / 4;
    }
    if constexpr (kLmax > 0) {
      in.lmax = kLmax;
      in.mode_count = kModes;
    }
    return in;
  }
};

using AnySizes = Preset<>;

// The types that a product on the tensor cores takes at once, and the room for each one's result.
constexpr int kTypeColumns = 8, kColumnStride = 20;

// A warp's shared memory, for the edges that it takes at once.
template <typename real, bool kBackward>
struct Batch {
  static constexpr int kEdges = kBackward ? kWarp : 4 * kWarp;

  struct alignas(2 * sizeof(real)) Arguments {
    real u, x;  // backward, the slope of x
  };

  real *moments;              // the first level of the readout: sums, or the gradient by them
  real *modes, *mode_slopes;  // [mode][edge]
  int *places;                // forward, the atoms at first; then type << 16 | piece
  Arguments *arguments;
  uint4 *scales;  // these three backward in mixed precision
  float *shifts, *polynomials;
  real *shares;    // backward in double
  int most_edges;  // fewer with many modes, which would not fit on every card
  int size = 0;    // bytes

  __host__ __device__ Batch(char *shared, const Dpa4cTables<real> &in)
      : most_edges(!kBackward && in.mode_count > 8 ? kEdges / 2 : kEdges) {
    const auto take = [&](auto *&array, int count) {
      array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(shared + size);
      size += round_up(count * static_cast<int>(sizeof *array), 16);
    };
    const bool blocks_back = kBackward && !in.narrow() && sizeof(real) == sizeof(float);
    const bool shares_back = kBackward && !in.narrow() && !blocks_back;
    take(moments, in.moment_end());
    take(modes, most_edges * in.mode_count);
    take(mode_slopes, kBackward * kEdges * in.mode_count);
    take(places, !kBackward || shares_back ? kEdges : 0);
    take(arguments, (!kBackward && !in.narrow()) || shares_back ? kEdges : 0);
    take(scales, blocks_back * in.quads / 4 * kWarp);
    take(shifts, blocks_back * (1 + in.mode_count) * kTypeColumns);
    take(polynomials, blocks_back * kTypeColumns * kColumnStride);
    take(shares, shares_back * kEdges * (in.quads + 1));
  }
  __device__ static Batch of_warp(const Dpa4cTables<real> &in) {
    extern __shared__ __align__(16) char dpa4c_shared[];
    return {dpa4c_shared + warp_index() * Batch(nullptr, in).size, in};
  }
  __device__ real &mode(int k, int edge) const { return modes[k * most_edges + edge]; }
  __device__ real &mode_slope(int k, int edge) const { return mode_slopes[k * kEdges + edge]; }
};

template <typename real>
__device__ real dot(const Quad<real> &a, const Quad<real> &b, real sum = 0) {
  for (int i = 0; i < 4; i++) sum = fma(a[i], b[i], sum);
  return sum;
}

// Horner's rule. `term` gives each power's coefficient.
template <typename real, typename Term>
__device__ real evaluate_piece(Term term, real u, real &slope) {
  slope = term(DPF_POLY_TERMS - 1);
  real value = fma(slope, u, term(DPF_POLY_TERMS - 2));
#pragma unroll
  for (int power = DPF_POLY_TERMS - 3; power >= 0; power--) {
    slope = fma(slope, u, value);
    value = fma(value, u, term(power));
  }
  return value;
}

// A lane's own edge. Slopes are by u, but for the envelope's.
template <typename real>
struct OwnEdge {
  double wide[3];
  real d[3], direction[3], inverse_r, u, u_per_r, x, x_slope;
  int piece, type;

  __device__ OwnEdge(const Dpa4cTables<real> &in, const dpf_site &origin, const dpf_site &site,
                     bool present)
      : type(site.type), film_(in.film(origin.type, site.type)) {
    const auto r2 = static_cast<real>(dpf_separation(&origin, &site, wide) + DPF_DISTANCE_FLOOR2);
    const real r = sqrt(r2), s = fmin(r * in.per_rcut, real{1});
    inverse_r = 1 / r;
    for (int c = 0; c < 3; c++) {
      d[c] = static_cast<real>(wide[c]);
      direction[c] = d[c] * inverse_r;
    }
    const auto pieces = static_cast<real>(in.piece_count);
    piece = min(static_cast<int>(s * DPF_DPA4C_STRETCH(s) * pieces), in.piece_count - 1);
    u = DPF_DPA4C_PLACE(s, pieces, static_cast<real>(2 * piece + 1));
    u_per_r = DPF_DPA4C_STRETCHED_SLOPE(s) * (2 * in.piece_count * in.per_rcut);
    const bool seen = present && !__ldg(in.excluded + origin.type * in.active_count + site.type);
    x = seen ? DPF_DPA4C_ENVELOPE(s) : 0;
    x_slope = seen ? DPF_DPA4C_ENVELOPE_SLOPE(s) * in.per_rcut : 0;
    const unsigned own = piece;
    terms_ = in.lines + (own / kLinePieces * (4 * in.quads + in.mode_count) * kFunctionStride +
                         own % kLinePieces);
  }

  template <bool kBackward>
  __device__ void share(const Batch<real, kBackward> &batch, int e) const {
    batch.places[e] = type << 16 | piece;
    batch.arguments[e] = {u, kBackward ? x_slope : x};
  }

  template <bool kBackward>
  __device__ void find_modes(const Dpa4cTables<real> &in, const Batch<real, kBackward> &batch,
                             int e) const {
    for (int k = 0; k < in.mode_count; k++) {
      real slope;
      batch.mode(k, e) = radial(4 * in.quads + k, slope);
      if (kBackward) batch.mode_slope(k, e) = slope;
    }
  }

  // Without the envelope. After find_modes.
  template <bool kBackward>
  __device__ Quad<real> amplitudes(const Dpa4cTables<real> &in, const Batch<real, kBackward> &batch,
                                   int e, int quad, Quad<real> &slopes) const {
    const Quad<real> scale = film_[quad];
    Quad<real> values = film_[in.quads + quad];
#pragma unroll
    for (int i = 0; i < 4; i++) {
      values[i] = fma(radial(4 * quad + i, slopes[i]), scale[i], values[i]);
      slopes[i] *= scale[i];
    }
    for (int k = 0; k < in.mode_count; k++) {
      const Quad<real> mix = film_[(2 + k) * in.quads + quad];
      for (int i = 0; i < 4; i++) {
        values[i] = fma(mix[i], batch.mode(k, e), values[i]);
        if (kBackward) slopes[i] = fma(mix[i], batch.mode_slope(k, e), slopes[i]);
      }
    }
    return values;
  }

 private:
  static constexpr int kFunctionStride = DPF_POLY_TERMS / 4 * kLinePieces;

  __device__ real radial(int function, real &slope) const {
    const Quad<real> *stored = terms_ + function * kFunctionStride;
    const Quad<real> terms[] = {stored[0], stored[kLinePieces]};
    return evaluate_piece([&](int power) { return terms[power / 4][power % 4]; }, u, slope);
  }

  const Quad<real> *film_;
  const Quad<real> *terms_;
};

// Degree 0, where the channels are many. Each precision has its own way.
//   add_sums(in, batch, count, center type) adds a batch's shared edges to its moments.
//   find_grad_r(in, batch, center type, edge) gives the gradient by the length of the lane's edge.
template <typename real, typename Sizes>
class Scalars;

// Gives Dpa4cTables::scalars and its `unscale`.
template <typename real>
std::vector<uint4> pack_scalars(const dpf_dpa4c &descriptor, const dpf_dpa4c_tables &tables,
                                bool backward, float &unscale);

}  // namespace dpf
