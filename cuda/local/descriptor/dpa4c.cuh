// DPA4C's descriptor on the device: from candidates to the fitting net's inputs, and from the
// gradient by those to forces.
#pragma once

#include "frame/sorted_keys.cuh"
#include "frame/tally.cuh"
#include "runtime/chunk.cuh"
#include "tables/tables.h"

namespace dpf {

template <typename real>
struct Dpa4cArrays {
  dpf_key *spill;  // these two as in KeySource
  int spill_size;
  int *neighbors;  // [row][neighbor_stride], a multiple of 4
  int neighbor_stride;
  int *neighbor_counts;
  Dense<real> entries;  // on the way back, the gradient by them
  // [row][variable_count()]. Its start is first the sums over edges, and last the gradient by them.
  real *variables;
  double *energies;  // [row]
  dpf_crowding *crowdings;
};

template <typename real>
class Dpa4c {
 public:
  virtual ~Dpa4c() = default;
  virtual int variable_count() const = 0;
  // As in Pipeline.
  virtual void condition(const double *charge_spin) = 0;
  virtual void descriptor_forward(const Chunk &chunk, const Dpa4cArrays<real> &arrays) const = 0;
  virtual void descriptor_backward(const Chunk &chunk, const Dpa4cArrays<real> &arrays) const = 0;
  // This adds the energy too, and changes no array of the chunk.
  virtual void add_forces(const Chunk &chunk, const Dpa4cArrays<real> &arrays) const = 0;
};

template <typename real>
std::unique_ptr<Dpa4c<real>> make_dpa4c(const Device &device, const dpf_model &model,
                                        const dpf_active_types &active_types,
                                        const dpf_tables &tables);

}  // namespace dpf
