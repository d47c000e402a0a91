#pragma once

#include <optional>

#include "engine/calibration/calibration.h"

namespace quantscope {

/// A Calibration with only its extents, or nothing unless the tensor is one or more matrices.
std::optional<Calibration> extentsOf(const TensorInfo& tensor);

/// The same for a convolution, whose inputs are all that its kernel covers.
std::optional<Calibration> convolutionExtentsOf(const TensorInfo& tensor);

}  // namespace quantscope
