#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "engine/analysis/prepared_model.h"

namespace quantscope {

/// One of a prepared model's tensors as its checkpoint has it, whatever a target has rearranged.
struct NetworkTensor {
  /// Values seen as an array of `shape` get their axes in the order `axes`.
  struct Step {
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> axes;
  };

  std::string name;
  std::vector<std::int64_t> shape;
  DataType type = DataType::F32;  ///< F32 for every floating type.
  std::size_t prepared = 0;       ///< Its index in the prepared model.
  std::vector<Step> steps;        ///< From the prepared model's order to the checkpoint's.

  /// Where a target has divided it, as TensorInfo::partOf says. `prepared` is then the last's.
  std::vector<NetworkTensor> parts;

  /// Where the prepared model has the weight at `position` in the checkpoint's tensor.
  std::int64_t preparedPositionOf(std::int64_t position) const;
};

/// Throws FileError for a model whose tensors cannot be given so.
std::vector<NetworkTensor> networkTensorsOf(const PreparedModel& model);

}  // namespace quantscope
