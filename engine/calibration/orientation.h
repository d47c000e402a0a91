#pragma once

#include <optional>

#include "engine/calibration/calibration.h"

namespace quantscope {

/// A Calibration with only its extents, or nothing unless the tensor is one or more matrices.
std::optional<Calibration> extentsOf(const TensorInfo& tensor);

}  // namespace quantscope
