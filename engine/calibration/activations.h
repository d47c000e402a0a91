#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/calibration/calibration.h"
#include "engine/task.h"

namespace quantscope {

/// The sample inputs of one layer. Layers that have the same inputs share a tensor.
struct ActivationEntry {
  std::string name;
  std::size_t tensor = 0;
  std::int64_t rows = 0;
  std::int64_t width = 0;
  /// Where the rows of each expert start, and last `rows`. Empty if the file has no batch sizes.
  std::vector<std::int64_t> starts;
};

struct Activations {
  std::shared_ptr<const Model> file;
  std::vector<ActivationEntry> entries;
};

/// Reads the headers and the batch sizes. Throws FileError.
Activations openActivations(const std::filesystem::path& path);

/// For each of `samples`, which have rows, the mean square of each input.
/// Throws FileError if a value is not finite, or Cancelled.
std::vector<std::vector<float>> meanSquaresOf(const Model& file, std::span<const Samples> samples,
                                              Task& task);

}  // namespace quantscope
