// Centres in the order that the kernels work on them.
#pragma once

namespace dpf {

// Each kind's centres fill consecutive rows, padded so that no tile of a product mixes kinds.
struct alignas(8) Row {
  int atom;  // -1 in padding
  int kind;  // -1 past the last kind's padding
};

}  // namespace dpf
