#pragma once

#include <string>

#include "kernels/schemes/scheme.h"

namespace quantscope {

/// Stands for a stored type that the scheme table lacks, so that it is shown under its own name.
/// Its one plane holds the decoded values as float32. parseScheme does not know it.
Scheme foreignScheme(const std::string& typeName);

bool isForeign(const Scheme& scheme);

}  // namespace quantscope
