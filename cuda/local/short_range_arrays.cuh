// A model's short-range table on the device, for the active types in use.
#pragma once

#include "local/soft_min_switch.cuh"
#include "runtime/runtime.cuh"

namespace dpf {

class ShortRangeArrays {
 public:
  ShortRangeArrays(const dpf_model &model, const dpf_active_types &active_types,
                   cudaStream_t stream)
      : on_device{model.short_range, active_types.active_count} {
    const dpf_short_range &table = model.short_range;
    if (!table.cubics) return;
    const size_t size = size_t{4} * table.row_count;
    std::vector<double> cubics, biases;
    std::vector<char> ignored;
    for (int center = 0; center < active_types.active_count; center++) {
      biases.push_back(table.biases[active_types.model_type_of[center]]);
      for (int other = 0; other < active_types.active_count; other++) {
        const int pair = active_types.model_type_of[center] * model.type_count +
                         active_types.model_type_of[other];
        cubics.insert(cubics.end(), table.cubics + pair * size, table.cubics + (pair + 1) * size);
        ignored.push_back(table.ignored[pair]);
      }
    }
    cubics_.upload(cubics, stream);
    biases_.upload(biases, stream);
    ignored_.upload(ignored, stream);
    on_device.table.cubics = cubics_.get();
    on_device.table.biases = biases_.get();
    on_device.table.ignored = reinterpret_cast<bool *>(ignored_.get());
  }

  ShortRange on_device;

 private:
  Buffer<double> cubics_, biases_;
  Buffer<char> ignored_;
};

}  // namespace dpf
