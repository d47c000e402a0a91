#pragma once

#include <optional>
#include <string>

#include "engine/readers/reader.h"

namespace quantscope {

bool probeHdf5(std::string_view head);

/// Opens plain HDF5, the layouts of Keras, and our own container.
Contents openHdf5(const std::shared_ptr<const InputFile>& file);

/// The same for `bytes` within `file`. `kerasConfig` is the model's JSON, if it lies beside them.
Contents readHdf5(Extent bytes, const std::filesystem::path& file,
                  std::optional<std::string> kerasConfig = std::nullopt);

}  // namespace quantscope
