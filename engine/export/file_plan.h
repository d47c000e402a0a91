#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "engine/export/frame.h"
#include "engine/model/model.h"
#include "engine/task.h"

namespace quantscope {

/// A planned file, and where in it the bytes of each tensor go.
struct FilePlan {
  Frame frame;

  /// For each tensor, the index in `frame.offsets` of its one array, or of its first plane. The
  /// other planes follow that.
  std::vector<std::size_t> firstArray;
};

/// Lays out a file of one format for `tensors`, which are the model's as they are to be stored.
/// Throws FileError, naming `file`, or Cancelled.
using FilePlanner = FilePlan (*)(const Catalogue& model, std::vector<TensorInfo> tensors,
                                 const std::filesystem::path& file, Task& task);

}  // namespace quantscope
