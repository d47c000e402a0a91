#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/calibration/calibration.h"
#include "engine/task.h"

namespace quantscope {

/// Any path may be empty.
struct CalibrationFiles {
  std::filesystem::path calibration;  ///< Gives the importance and the Fisher diagonal.
  std::filesystem::path imatrix;      ///< Its importance goes before the calibration's.
  std::filesystem::path activations;
};

/// Matches the entries of the files to the model's tensors. Adds notices that name the tensors left
/// without. Throws FileError or Cancelled.
Calibrations calibrate(const Model& model, const CalibrationFiles& files,
                       std::vector<std::string>& notices, Task& task);

}  // namespace quantscope
