// Chooses the shape of a GEMM's thread blocks: the largest that still keeps every SM busy.
#pragma once

#include <algorithm>

#include "gemm/gemm.cuh"
#include "gemm/operands.cuh"
#include "runtime/chunk.cuh"

namespace dpf {

template <typename real, typename Source, typename Sink>
struct GemmLaunch {
  const Device &device;
  const Chunk &chunk;
  const Source &source;
  const Matrix &matrix;
  const Sink &sink;

  void enqueue() const {
    constexpr bool kMixed = sizeof(real) == sizeof(float);
    // Forming the descriptor takes registers, so fewer such blocks fit on an SM.
    constexpr bool kForming = std::is_same_v<Source, Descriptor<real>>;
    using Tall = Shape<4, 1, 2, 8, 2>;
    using Narrow = Shape<4, 1, 1, 5, kForming ? 2 : 3>;
    using Wide = Shape<4, 1, 1, 8, kMixed ? 3 : 2>;
    using Middle = Shape<1, 4, 1, 2, 2>;
    using Small = Shape<1, 8, 1, 1, kForming && !kMixed ? 1 : 2>;

    const int sms = device.properties.multiProcessorCount;
    if constexpr (kMixed) {
      if (try_shape<Tall>(3 * sms / 2)) return;
    } else if constexpr (std::is_same_v<typename Source::Layout, Dense<real>>) {
      if (matrix.capacity.y > Wide::kColumns && try_shape<Narrow>(sms)) return;
    }
    if (!try_shape<Wide>(2 * sms / 3) && !try_shape<Middle>(2 * sms / 3)) try_shape<Small>(0);
  }

 private:
  // Launches the GEMM, unless it would mix active types or make fewer than `least_blocks` blocks.
  template <typename Shape>
  bool try_shape(int least_blocks) const {
    constexpr int kAtoms = Shape::kRowWarps * Shape::kTiles * Source::Layout::kAtomsPerTile;
    dim3 blocks(divide_up(matrix.capacity.y, Shape::kColumns), chunk.row_count / kAtoms);
    if (kAtoms > chunk.tile_rows ||
        static_cast<int>(blocks.x * blocks.y) * chunk.stream_count < least_blocks)
      return false;
    const int four_waves = 4 * Shape::kResident * device.properties.multiProcessorCount;
    if (kIsSparse<Sink>) blocks.x = std::min<int>(blocks.x, divide_up(four_waves, blocks.y));
    const auto kernel = gemm<real, Shape, Source, Sink>;
    const int bytes = stage_count<real>(100 * device.properties.major) * Shape::kStageBlocks *
                      Mma<real>::kVectors * sizeof(uint4);
    launch_with_shared(kernel, blocks, Shape::kThreads, bytes, bytes, chunk.stream, source, matrix,
                       sink, chunk.rows);
    return true;
  }
};

template <typename real, typename Source, typename Sink>
void multiply(const Device &device, const Chunk &chunk, const char *stage, const Source &source,
              const Matrix &matrix, const Sink &sink) {
  GemmLaunch<real, Source, Sink>{device, chunk, source, matrix, sink}.enqueue();
  chunk.clock->mark(stage, chunk.stream);
}

}  // namespace dpf
