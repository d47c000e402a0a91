#pragma once

#include <cstdint>
#include <string_view>

namespace quantscope {

/// A tensor type of GGUF.
struct GgufType {
  std::uint32_t id = 0;
  /// As TensorInfo::typeName has it. A block type's name is also that of its scheme, if we have
  /// one.
  std::string_view name;
  int blockWeights = 1;
  int blockBytes = 0;  ///< Zero where we do not know it.
  bool isScheme = false;
};

/// Null for a number that ggml has retired or not given out.
const GgufType* ggufTypeNumbered(std::uint32_t id);

}  // namespace quantscope
