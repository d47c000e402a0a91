#pragma once

#include <cstddef>
#include <vector>

#include "engine/targets/target.h"

namespace quantscope {

/// All tensors, in sets that must share a scheme: those that the target joins, an embedding or a
/// head with all its copies, and otherwise each by itself. Throws FileError.
std::vector<std::vector<std::size_t>> setsSharingAScheme(const PreparedModel& model,
                                                         const Target& target);

}  // namespace quantscope
