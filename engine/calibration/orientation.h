#pragma once

#include <optional>

#include "engine/calibration/calibration.h"

namespace quantscope {

/// A Calibration with only its extents, or nothing unless the tensor is one or more matrices.
std::optional<Calibration> extentsOf(const TensorInfo& tensor);

/// The same for a convolution, whose inputs are all that its kernel covers.
std::optional<Calibration> convolutionExtentsOf(const TensorInfo& tensor);

/// Whether a target has put the matrix's inputs in another order than the network has them.
bool hasPermutedInputs(const TensorInfo& tensor);

}  // namespace quantscope
