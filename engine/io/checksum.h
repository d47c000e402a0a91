#pragma once

#include <cstdint>
#include <filesystem>

#include "engine/task.h"

namespace quantscope {

/// The CRC-32 of a file, as zlib computes it, on all cores. Throws FileError or Cancelled.
std::uint32_t crc32Of(const std::filesystem::path& path, Task& task);

}  // namespace quantscope
