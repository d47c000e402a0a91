#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace quantscope {

/// A tensor type of GGUF, with its number in `enum ggml_type` of ggml.h.
struct GgufType {
  std::uint32_t id = 0;
  std::string_view name;  ///< As TensorInfo::typeName has it.
  int blockWeights = 1;
  int blockBytes = 0;  ///< Zero where we do not know it.
  bool isScheme = false;
  /// The general.file_type of a file that is mostly of this type, where we may write one.
  std::optional<std::uint32_t> fileType;
  std::string_view otherSchemeName;  ///< Where `name` is that of another layout among our schemes.

  /// The name of its scheme, or nothing.
  std::string scheme() const;
};

/// Null for a number that ggml has retired or not given out.
const GgufType* ggufTypeNumbered(std::uint32_t id);

/// By the name of a scheme's type. Null if there is none.
const GgufType* ggufTypeOfScheme(std::string_view name);

/// In any letter case. Null if there is none.
const GgufType* ggufTypeNamed(std::string_view name);

}  // namespace quantscope
