// What the host and the kernel agree on: the kernel's arguments, and where things lie.
#pragma once

#include "gemm/operands.cuh"
#include "gemm/weight_stream.cuh"
#include "local/crowding.cuh"
#include "runtime/rows.cuh"

// A namespace for each precision, since both are linked together.
#define DPF_STREAMED_IN(real) streamed_##real
#define DPF_STREAMED_FOR(real) DPF_STREAMED_IN(real)
#define DPF_STREAMED DPF_STREAMED_FOR(DPF_REAL)

namespace dpf::DPF_STREAMED {

using real = DPF_REAL;
constexpr bool kMixed = sizeof(real) == sizeof(float);
constexpr int kBlockVectors = Mma<real>::kVectors;

constexpr int kColumns = 8;  // blocks in a panel of any product, and so in a row of the stream
constexpr int kAxisQuads = 4, kMostLayers = 8;
constexpr int kRowsInStage = kStageVectors / (kColumns * kBlockVectors);
constexpr int kRowsInGroup = kMixed ? 4 : 1;  // a product's rows are padded to whole groups

// The descriptor comes in blocks [quad of m][quad of a]. Lane (g, t) holds a % 4 = t, and so needs
// only one column in four of the axis. Blocks past the diagonal or the axis have zero weights, and
// double leaves them out.
__host__ __device__ constexpr int axis_quads_of(int quad, int axis_quads) {
  return kMixed ? kAxisQuads : quad < axis_quads ? quad + 1 : axis_quads;
}

// Shared memory has slots for passing blocks of T, then for a layer's inputs, then the ring.
// A slot is a block for every warp.
constexpr int kSlotVectors = kReaderWarps * kBlockVectors, kPassingSlots = kMixed ? 3 : 2;
__host__ __device__ constexpr int ring_start(int widest) {
  return (kPassingSlots + widest) * kSlotVectors;
}

// What a tile keeps in global memory, in units of the widest layer.
enum Kept { kNextInputs, kGradOutputs, kFirstSlopes };

struct Arguments {
  struct Layer {
    int blocks;
    bool residual;
    real unscale;                               // of its products, either way
    const real *bias, *idt, *act_slope_factor;  // [active type][column], as in Activate
  };

  const Row *rows;
  Dense<real> t, grad_t;
  int width_quads, axis_quads;
  int layer_count, widest;  // in blocks, and at least kAxisQuads
  Layer layers[kMostLayers];
  Dense<real> first_bias;  // by row, in place of the first layer's own; or absent
  const double *output_weights, *output_biases;  // as in OutputLayer
  double *energies;                              // by row
  CrowdingGauge gauge;
  uint4 *kept;
  const uint4 *weights;  // [active type][length] stages
  int length, stage_count;
};

}  // namespace dpf::DPF_STREAMED
