#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "engine/model/model.h"

namespace quantscope {

/// Opens a file of tensors that the capture script may have written. Throws FileError if the
/// metadata under `versionKey` is of a version that this program does not know.
std::shared_ptr<const Model> openTensorFile(const std::filesystem::path& path,
                                            const std::string& versionKey);

}  // namespace quantscope
