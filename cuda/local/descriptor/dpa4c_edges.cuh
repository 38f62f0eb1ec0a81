// What DPA4C's two kernels share. A warp takes a center, and its neighbors nearest first, 32 to a
// round. Within a round a lane takes an edge for its geometry, and four channels for the
// amplitudes. Neighbors in a row mostly lie on one piece of the table, which stays in registers.
#pragma once

#include "local/descriptor/dpa4c.cuh"
#include "tables/dpa4c.h"

namespace dpf {

// Two terms of one of the readout's rows. A word holds a term's two operands, and above those half
// of the row that the sum then goes to; or of 0, if the row has more terms.
template <typename real>
struct alignas(16) ReadoutStep {
  static constexpr int kRowBits = 11, kHalfBits = 6;
  real factors[2];
  unsigned words[2];
};

// Within a level, each lane sums its own share of the rows.
template <typename real>
struct ReadoutProgram {
  using Step = ReadoutStep<real>;
  const Step *steps;  // [step][lane], with two to spare
  int level_ends[DPF_READOUT_LEVELS - 1];

  __device__ Step load(int step) const {
    constexpr int kCount = sizeof(Step) / sizeof(uint4);
    const auto *stored = reinterpret_cast<const uint4 *>(steps + step * kWarp + lane_index());
    uint4 pieces[kCount];
    for (int i = 0; i < kCount; i++) pieces[i] = __ldg(stored + i);
    Step own;
    memcpy(&own, pieces, sizeof own);
    return own;
  }

  __device__ void run(real *rows) const {
    constexpr int kBits = Step::kRowBits, kMask = (1 << kBits) - 1;
    Step next = load(0), after = load(1);
    int step = 0;
#pragma unroll
    for (const int end : level_ends) {
      real sum = 0;
      __syncwarp();
#pragma unroll 2
      for (; step < end; step++) {
        const Step own = next;
        next = after;
        after = load(step + 2);
        for (int i = 0; i < 2; i++)
          sum = fma(own.factors[i] * rows[own.words[i] & kMask],
                    rows[own.words[i] >> kBits & kMask], sum);
        const int row = own.words[0] >> 2 * kBits | own.words[1] >> 2 * kBits << Step::kHalfBits;
        if (row) rows[row] = sum;
        sum = row ? 0 : sum;
      }
    }
    __syncwarp();
  }
};

// The table's channels lie in bands, so that a lane's powers are a fixed distance apart.
constexpr int kBandQuads = 8;

// One harmonic times up to four channels.
struct alignas(16) MomentQuad {
  int harmonic, quad, first_variable, count;
};

template <typename real>
struct Dpa4cTables {
  int quads, vector_quads, tensor_quads;  // channels of degrees 0, 1 and 2, over 4
  int lmax, mode_count, active_count, piece_count;
  real per_rcut;
  const Quad<real> *radial;  // [band][piece][power][kBandQuads]
  const real *modes;         // [piece][mode][power]
  const Quad<real> *films;   // [center][neighbor][2 + mode_count][quads]
  const char *excluded;      // [center][neighbor]
  const real *tails;         // [center][tail_count]
  int tail_count;
  const MomentQuad *moment_quads;
  int moment_quad_count;
  int moment_end, first_entry, variable_count;
  ReadoutProgram<real> readout;  // of the kernel in hand
  int shared_per_warp;           // reals
};

// Sizes that a kernel may take as constants.
template <int kChannels, int kLmax, int kModes>
struct Preset {
  static constexpr int kHeldModes = kModes;  // whose mix stays in registers

  template <typename real>
  static bool fits(const Dpa4cTables<real> &in) {
    return 4 * in.quads == kChannels && in.lmax == kLmax && in.mode_count == kModes;
  }

  template <typename real>
  __device__ static Dpa4cTables<real> apply(Dpa4cTables<real> in) {
    if constexpr (kChannels > 0) {
      in.quads = kChannels / 4;
      in.vector_quads = dpf_degree_width(kChannels, 1) / 4;
      in.tensor_quads = dpf_degree_width(kChannels, 2) / 4;
      in.lmax = kLmax;
      in.mode_count = kModes;
      in.moment_end = DPF_FIRST_MOMENT + kChannels;
      in.moment_quad_count = 0;
      for (int l = 1; l <= kLmax; l++) {
        in.moment_end += (2 * l + 1) * dpf_degree_width(kChannels, l);
        in.moment_quad_count += (2 * l + 1) * divide_up(dpf_degree_width(kChannels, l), 4);
      }
    }
    return in;
  }
};

using AnySizes = Preset<0, 0, 0>;

template <typename real>
struct alignas(16) Edge {
  real u, x, x_slope;  // u is the place within the piece
  int place;           // type << 16 | piece

  __device__ int piece() const { return place & 0xffff; }
  __device__ int type() const { return place >> 16; }
};

// A warp's arrays for a round. They lie where the readout's later levels do at other times.
template <typename real>
struct RoundArrays {
  static constexpr int kHarmonicStride = kWarp + 4;

  Edge<real> *edges;
  Quad<real> *amplitudes, *slopes;  // [edge][vector_quads], without the envelope
  real *modes, *mode_slopes;        // [mode][edge]
  real *rest;  // forward: [harmonic][kHarmonicStride], times x^2; backward: [edge][quads + 1]
  int end;

  __host__ __device__ RoundArrays(real *shared, const Dpa4cTables<real> &in, bool backward)
      : end(round_up(in.moment_end, 4)) {
    const auto take = [&](int count) {
      end += count;
      return shared + (end - count);
    };
    edges = reinterpret_cast<Edge<real> *>(take(kWarp * sizeof(Edge<real>) / sizeof(real)));
    amplitudes = reinterpret_cast<Quad<real> *>(take(4 * kWarp * in.vector_quads));
    slopes = reinterpret_cast<Quad<real> *>(take(backward * 4 * kWarp * in.vector_quads));
    modes = take(kWarp * in.mode_count);
    mode_slopes = take(backward * kWarp * in.mode_count);
    rest = take(backward ? kWarp * (in.quads + 1) : in.lmax * (in.lmax + 2) * kHarmonicStride);
  }
};

template <typename real>
struct EdgeGeometry {
  double wide[3];
  real d[3], direction[3], inverse_r;
  Edge<real> edge;

  __device__ EdgeGeometry(const Dpa4cTables<real> &in, const dpf_site &origin, const dpf_site &site,
                          bool present) {
    const auto r2 = static_cast<real>(dpf_separation(&origin, &site, wide) + DPF_DISTANCE_FLOOR2);
    const real r = sqrt(r2), s = fmin(r * in.per_rcut, real{1});
    inverse_r = 1 / r;
    for (int c = 0; c < 3; c++) {
      d[c] = static_cast<real>(wide[c]);
      direction[c] = d[c] * inverse_r;
    }
    const int piece = min(static_cast<int>(s * in.piece_count), in.piece_count - 1);
    const bool seen = present && !in.excluded[origin.type * in.active_count + site.type];
    edge = {fma(s, static_cast<real>(2 * in.piece_count), static_cast<real>(-2 * piece - 1)),
            seen ? DPF_DPA4C_ENVELOPE(s) : 0, seen ? DPF_DPA4C_ENVELOPE_SLOPE(s) * in.per_rcut : 0,
            site.type << 16 | piece};
  }
};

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

// Each lane gives its edge. Then visit(edge number, edge, quad, amplitudes, their slopes by u) is
// called for at least the first `count` edges, rounded up to 4.
template <bool kBackward, int kHeldModes, typename real, typename Visit>
__device__ void for_each_amplitude(const Dpa4cTables<real> &in, const RoundArrays<real> &round,
                                   int center_type, const Edge<real> &own, int count, Visit visit) {
  const int lane = lane_index(), quads = in.quads, quad = lane & (quads - 1);
  const int mode_count = in.mode_count;
  round.edges[lane] = own;
  for (int k = 0; k < mode_count; k++) {
    const auto *terms =
        reinterpret_cast<const Quad<real> *>(in.modes) + 2 * (own.piece() * in.mode_count + k);
    const Quad<real> halves[] = {terms[0], terms[1]};
    real slope;
    round.modes[k * kWarp + lane] =
        evaluate_piece([&](int power) { return halves[power / 4][power % 4]; }, own.u, slope);
    if (kBackward) round.mode_slopes[k * kWarp + lane] = slope;
  }
  __syncwarp();
  const int share = divide_up(round_up(count, 4) * quads, kWarp);
  const int first = (lane >> (__ffs(quads) - 1)) * share, film_size = (2 + mode_count) * quads;
  const Quad<real> *films = in.films + center_type * in.active_count * film_size + quad;
  const Quad<real> *band = in.radial +
                           quad / kBandQuads * in.piece_count * DPF_POLY_TERMS * kBandQuads +
                           quad % kBandQuads;
  Quad<real> terms[DPF_POLY_TERMS], scale, shift, mixes[kHeldModes + 1];
  int piece = -1, type = -1;
#pragma unroll 1
  for (int e = first; e < first + share; e++) {
    const Edge<real> edge = round.edges[e];
    const Quad<real> *film = films + edge.type() * film_size;
    if (edge.type() != type) {
      type = edge.type();
      scale = film[0];
      shift = film[quads];
#pragma unroll
      for (int k = 0; k != kHeldModes; k++) mixes[k] = film[(2 + k) * quads];
    }
    if (edge.piece() != piece) {
      piece = edge.piece();
      const Quad<real> *stored = band + piece * DPF_POLY_TERMS * kBandQuads;
#pragma unroll
      for (int power = 0; power < DPF_POLY_TERMS; power++)
        terms[power] = stored[power * kBandQuads];
    }
    Quad<real> values, slopes;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const real g = evaluate_piece([&](int power) { return terms[power][i]; }, edge.u, slopes[i]);
      values[i] = fma(g, scale[i], shift[i]);
      slopes[i] *= scale[i];
    }
#pragma unroll 4
    for (int k = 0; k < (kHeldModes ? kHeldModes : mode_count); k++) {
      const Quad<real> mix = kHeldModes ? mixes[k] : film[(2 + k) * quads];
      for (int i = 0; i < 4; i++) {
        values[i] = fma(mix[i], round.modes[k * kWarp + e], values[i]);
        if (kBackward) slopes[i] = fma(mix[i], round.mode_slopes[k * kWarp + e], slopes[i]);
      }
    }
    if (quad < in.vector_quads) {
      round.amplitudes[e * in.vector_quads + quad] = values;
      if (kBackward) round.slopes[e * in.vector_quads + quad] = slopes;
    }
    visit(e, edge, quad, values, slopes);
  }
  __syncwarp();
}

template <typename real>
__device__ real *warp_shared(const Dpa4cTables<real> &in) {
  extern __shared__ __align__(16) char dpa4c_shared[];
  return reinterpret_cast<real *>(dpa4c_shared) + warp_index() * in.shared_per_warp;
}

}  // namespace dpf
