// What DPA4C's two kernels share. A warp takes a center, and its neighbors nearest first, 32 to a
// round. Within a round a lane takes an edge for its geometry, and four channels for the
// amplitudes. Neighbors in a row mostly lie on one piece of the table, which stays in registers.
#pragma once

#include "local/descriptor/dpa4c.cuh"
#include "tables/dpa4c.h"

namespace dpf {

// Up to 32 of the readout's rows, one for each lane. Shorter ones are padded with zero terms.
struct alignas(16) RowGroup {
  int first_row, row_count, first_step, step_count;
};

template <typename real>
struct alignas(2 * sizeof(real)) ReadoutTerm {
  real factor;
  unsigned short a, b;
};

template <typename real>
struct ReadoutProgram {
  const RowGroup *groups;
  int group_count;
  const ReadoutTerm<real> *terms;  // [step][lane]

  __device__ void run(real *rows) const {
    for (int g = 0; g < group_count; g++) {
      const RowGroup group = groups[g];
      const ReadoutTerm<real> *term = terms + group.first_step * kWarp + lane_index();
      real sum = 0;
      __syncwarp();
#pragma unroll 4
      for (int step = 0; step < group.step_count; step++) {
        const ReadoutTerm<real> own = term[step * kWarp];
        sum = fma(own.factor * rows[own.a], rows[own.b], sum);
      }
      if (lane_index() < group.row_count) rows[group.first_row + lane_index()] = sum;
    }
    __syncwarp();
  }
};

// One harmonic times up to four channels.
struct alignas(16) MomentQuad {
  int harmonic, quad, first_variable, count;
};

template <typename real>
struct Dpa4cTables {
  int quads, vector_quads, tensor_quads;  // channels of degrees 0, 1 and 2, over 4
  int lmax, mode_count, active_count, piece_count;
  real per_rcut;
  const Quad<real> *radial;  // [piece][power][quads]
  const real *modes;         // [piece][mode][power]
  const Quad<real> *films;   // [center][neighbor][2 + mode_count][quads]
  const char *excluded;      // [center][neighbor]
  const real *tails;         // [center][tail_count]
  int tail_count;
  const MomentQuad *moment_quads;
  int moment_quad_count, moment_lanes;  // that many lanes take an edge
  int moment_end, first_entry, variable_count;
  ReadoutProgram<real> readout;  // of the kernel in hand
  int shared_per_warp;           // reals
};

template <typename real>
struct alignas(16) Edge {
  real u, x, x_slope;  // u is the place within the piece
  unsigned short piece, type;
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
            static_cast<unsigned short>(piece), static_cast<unsigned short>(site.type)};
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
template <bool kBackward, typename real, typename Visit>
__device__ void for_each_amplitude(const Dpa4cTables<real> &in, const RoundArrays<real> &round,
                                   int center_type, const Edge<real> &own, int count, Visit visit) {
  const int lane = lane_index(), quads = in.quads, quad = lane & (quads - 1);
  round.edges[lane] = own;
  for (int k = 0; k < in.mode_count; k++) {
    const auto *terms =
        reinterpret_cast<const Quad<real> *>(in.modes) + 2 * (own.piece * in.mode_count + k);
    const Quad<real> halves[] = {terms[0], terms[1]};
    real slope;
    round.modes[k * kWarp + lane] =
        evaluate_piece([&](int power) { return halves[power / 4][power % 4]; }, own.u, slope);
    if (kBackward) round.mode_slopes[k * kWarp + lane] = slope;
  }
  __syncwarp();
  const int share = divide_up(round_up(count, 4) * quads, kWarp);
  const int first = (lane >> (__ffs(quads) - 1)) * share, film_size = (2 + in.mode_count) * quads;
  const Quad<real> *films = in.films + center_type * in.active_count * film_size + quad;
  Quad<real> terms[DPF_POLY_TERMS];
  int piece = -1;
#pragma unroll 1
  for (int e = first; e < first + share; e++) {
    const Edge<real> edge = round.edges[e];
    const Quad<real> *film = films + edge.type * film_size;
    const Quad<real> scale = film[0], shift = film[quads];
    if (edge.piece != piece) {
      piece = edge.piece;
      const Quad<real> *stored = in.radial + (piece * DPF_POLY_TERMS * quads + quad);
#pragma unroll
      for (int power = 0; power < DPF_POLY_TERMS; power++) terms[power] = stored[power * quads];
    }
    Quad<real> values, slopes;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const real g = evaluate_piece([&](int power) { return terms[power][i]; }, edge.u, slopes[i]);
      values[i] = fma(g, scale[i], shift[i]);
      slopes[i] *= scale[i];
    }
    for (int k = 0; k < in.mode_count; k++) {
      const Quad<real> mix = film[(2 + k) * quads];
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
