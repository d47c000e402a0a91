#pragma once

#include <filesystem>

namespace quantscope::cli {

/// Does what --download asks for, if `model` is a name that does not open from the cache.
void downloadIfAbsent(const std::filesystem::path& model);

}  // namespace quantscope::cli
