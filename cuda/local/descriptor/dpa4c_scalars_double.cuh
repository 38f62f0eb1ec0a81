// DPA4C's many channels of degree 0 in double, whose table has too many pieces for whole blocks to
// pay. A lane takes four channels and a run of edges, and keeps a piece in registers while it
// serves.
#pragma once

#include "local/descriptor/dpa4c_edges.cuh"

namespace dpf {

constexpr int kBandQuads = 8, kPieceVectors = 2 * DPF_POLY_TERMS * kBandQuads;

// As [band of channels][piece][power][half of a quad][kBandQuads].
template <>
inline std::vector<uint4> pack_scalars<double>(const dpf_dpa4c &descriptor,
                                               const dpf_dpa4c_tables &tables, bool, float &) {
  const int width = descriptor.channels + descriptor.mode_count;
  const int rows = DPF_POLY_TERMS * tables.piece_count;
  std::vector<uint4> packed(size_t{2} * rows * round_up(descriptor.channels / 4, kBandQuads));
  for (int row = 0; row < rows; row++)
    for (int c = 0; c < descriptor.channels; c += 2) {
      const int place = (c / 4 / kBandQuads * rows + row) * 2 + c / 2 % 2;
      memcpy(&packed[place * kBandQuads + c / 4 % kBandQuads], tables.terms + row * width + c,
             sizeof(uint4));
    }
  return packed;
}

template <typename Sizes>
class Scalars<double, Sizes> {
  using Terms = Quad<double>[DPF_POLY_TERMS];

 public:
  __device__ static void add_sums(const Dpa4cTables<double> &in, const Batch<double, false> &batch,
                                  int count, int center_type) {
    Quad<double> sums = {};
    for_edges(
        in, batch.places, count, center_type, [&](int e, const Terms &terms, const Film &film) {
          const auto [u, x] = batch.arguments[e];
          Quad<double> values = film.shift;
          for (int i = 0; i < 4; i++) {
            double slope;
            const double g = evaluate_piece([&](int power) { return terms[power][i]; }, u, slope);
            values[i] = fma(g, film.scale[i], values[i]);
          }
          for (int k = 0; k < in.mode_count; k++) {
            const Quad<double> mix = film.mixes[k * in.quads];
            for (int i = 0; i < 4; i++) values[i] = fma(mix[i], batch.mode(k, e), values[i]);
          }
          for (int i = 0; i < 4; i++) sums[i] = fma(x, values[i], sums[i]);
        });
    for (int gap = in.quads; gap < kWarp; gap *= 2)
      for (int i = 0; i < 4; i++) sums[i] += __shfl_xor_sync(kAllLanes, sums[i], gap);
    for (int i = 0; i < 4 && lane_index() < in.quads; i++)
      batch.moments[DPF_FIRST_MOMENT + 4 * lane_index() + i] += sums[i];
  }

  // An edge's `shares` are x times the slope of u, and then each quad's part of the result.
  __device__ static double find_grad_r(const Dpa4cTables<double> &in,
                                       const Batch<double, true> &batch, int center_type,
                                       const OwnEdge<double> &edge) {
    const int quad = lane_index() & (in.quads - 1), stride = in.quads + 1;
    const Quad<double> gradient =
        reinterpret_cast<Quad<double> *>(batch.moments + DPF_FIRST_MOMENT)[quad];
    edge.share(batch, lane_index());
    batch.shares[lane_index() * stride] = edge.x * edge.u_per_r;
    __syncwarp();
    for_edges(
        in, batch.places, kWarp, center_type, [&](int e, const Terms &terms, const Film &film) {
          const auto [u, x_slope] = batch.arguments[e];
          Quad<double> weights;
          for (int i = 0; i < 4; i++) weights[i] = gradient[i] * film.scale[i];
          double slope, value = evaluate_piece(
                            [&](int power) { return dot(weights, terms[power]); }, u, slope);
          value = dot(gradient, film.shift, value);
          for (int k = 0; k < in.mode_count; k++) {
            const double mix = dot(gradient, film.mixes[k * in.quads]);
            value = fma(mix, batch.mode(k, e), value);
            slope = fma(mix, batch.mode_slope(k, e), slope);
          }
          batch.shares[e * stride + 1 + quad] = batch.shares[e * stride] * slope + x_slope * value;
        });
    __syncwarp();
    double sum = 0;
    for (int q = 1; q <= in.quads; q++) sum += batch.shares[lane_index() * stride + q];
    return sum;
  }

 private:
  struct Film {
    Quad<double> scale, shift;
    const Quad<double> *mixes;
  };

  // Lanes share out the first `count` edges, and perhaps some padding.
  template <typename Visit>
  __device__ static void for_edges(const Dpa4cTables<double> &in, const int *places, int count,
                                   int center_type, Visit visit) {
    const int quad = lane_index() & (in.quads - 1), share = divide_up(count * in.quads, kWarp);
    const int first = (lane_index() >> (__ffs(in.quads) - 1)) * share;
    const double2 *band = reinterpret_cast<const double2 *>(in.scalars) +
                          (quad / kBandQuads * in.piece_count * kPieceVectors + quad % kBandQuads);
    Terms terms = {};  // left unset, these would hold registers throughout the kernel
    Film film = {};
    int piece = -1, type = -1;
#pragma unroll 1
    for (int e = first; e < first + share; e++) {
      const int place = places[e];
      if (place >> 16 != type) {
        type = place >> 16;
        const Quad<double> *own = in.film(center_type, type) + quad;
        film = {own[0], own[in.quads], own + 2 * in.quads};
      }
      if ((place & 0xffff) != piece) {
        piece = place & 0xffff;
        const double2 *stored = band + piece * kPieceVectors;
#pragma unroll
        for (int power = 0; power < DPF_POLY_TERMS; power++) {
          const double2 low = stored[2 * power * kBandQuads],
                        high = stored[(2 * power + 1) * kBandQuads];
          terms[power] = {{low.x, low.y, high.x, high.y}};
        }
      }
      visit(e, terms, film);
    }
  }
};

}  // namespace dpf
