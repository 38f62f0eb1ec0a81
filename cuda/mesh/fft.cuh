// Transforms by cuFFT, which is opened on first use: it is hundreds of MB, and few runs need it.
#pragma once

#include "runtime/runtime.cuh"

namespace dpf {

// Between real meshes [z][y][x] and the halves [z][y][x / 2 + 1] of their spectra, with no scaling.
class Fft {
 public:
  enum Direction { kToSpectrum = 0x6a, kToMesh = 0x6c };  // CUFFT_D2Z and CUFFT_Z2D

  Fft(Direction direction, const int size[3], int mesh_count, cudaStream_t stream);
  Fft(const Fft &) = delete;
  Fft &operator=(const Fft &) = delete;
  ~Fft();

  void run(double *meshes, double2 *spectra) const;  // it may overwrite its input

 private:
  Direction direction_;
  int plan_ = 0;
};

}  // namespace dpf
