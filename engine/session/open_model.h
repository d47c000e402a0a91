#pragma once

#include <filesystem>
#include <memory>

#include "engine/analysis/prepared_model.h"

namespace quantscope {

/// Opens a file, a shard index, a model folder, `org/name` in the Hugging Face cache or a saved
/// analysis, reading only headers. Throws FileError.
ModelPointer openModel(const std::filesystem::path& path);

/// A small transformer of seeded random weights, the same on every machine.
ModelPointer openSampleModel();

}  // namespace quantscope
