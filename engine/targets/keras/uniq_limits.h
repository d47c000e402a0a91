#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "engine/readers/keras/keras_layer.h"
#include "engine/targets/target.h"

/// What a Uni-Quant archive could hold, but would not give back. These throw FileError.
namespace quantscope {

/// Refuses layers of classes for which the archive has no place.
void requireKnownLayers(const std::vector<KerasLayer>& layers, const std::filesystem::path& path);

/// Refuses a model that Uni-Quant's own reader misreads or rejects. `config` has build shapes.
void requireReadableByUniQuant(const std::string& config, const std::filesystem::path& path);

/// The reader would compile the model, and fail on a loss or a metric of the user's own.
std::string withoutTraining(const std::string& config, const std::filesystem::path& path);

/// Refuses results under which a positive moving variance decodes to zero.
void requirePositiveVariances(const ExportInput& input, Task& task);

}  // namespace quantscope
