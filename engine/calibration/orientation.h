#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/calibration/calibration.h"

namespace quantscope {

/// A Calibration with only its extents, or nothing unless the tensor is one or more matrices.
std::optional<Calibration> extentsOf(const TensorInfo& tensor);

/// The same for a convolution, whose inputs are all that its kernel covers.
std::optional<Calibration> convolutionExtentsOf(const TensorInfo& tensor);

/// Whether a target has put the matrix's inputs in another order than the network has them.
bool hasPermutedInputs(const TensorInfo& tensor);

/// For each input of such a tensor, which of the network's it is.
std::vector<std::int64_t> inputOrderOf(const TensorInfo& tensor);

}  // namespace quantscope
