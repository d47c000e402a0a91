#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/calibration/calibration.h"
#include "engine/task.h"

namespace quantscope {

/// Matches the entries of two files, of which either path may be empty, to the model's tensors.
/// Adds notices that name the tensors left without. Throws FileError or Cancelled.
Calibrations calibrate(const Model& model, const std::filesystem::path& imatrix,
                       const std::filesystem::path& activations, std::vector<std::string>& notices,
                       Task& task);

}  // namespace quantscope
