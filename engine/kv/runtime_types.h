#pragma once

#include <string_view>
#include <vector>

#include "engine/kv/cache_size.h"

namespace quantscope {

/// The types that any of a target's `runtimes` has, with f16 first. Without runtimes, all types.
std::vector<const KvType*> kvTypesOf(std::string_view runtimes);

/// Those that are worth measuring for a cache of this shape: f16, and the smaller ones of the
/// runtimes whose blocks divide each head. Without runtimes, only f16.
std::vector<const KvType*> kvTypesToTry(std::string_view runtimes, const KvShape& shape);

}  // namespace quantscope
