#pragma once

#include <filesystem>

#include "kernels/schemes/scheme.h"

namespace quantscope {

/// `scheme` with the levels in `file`: a JSON array, numbers split by commas or white space, or a
/// NumPy array. Throws SchemeError if the scheme takes no codebook, and FileError for the file.
Scheme withCodebook(Scheme scheme, const std::filesystem::path& file);

}  // namespace quantscope
