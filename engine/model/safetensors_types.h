#pragma once

#include <cstdint>
#include <string_view>

namespace quantscope {

/// An element type of the safetensors format.
struct SafetensorsType {
  std::string_view code;  ///< In the header, as "BF16".
  std::string_view name;  ///< As TensorInfo::typeName has it.
  int bits = 0;

  bool fills(std::int64_t elements, std::int64_t bytes) const {
    return elements * bits % 8 == 0 && elements * bits / 8 == bytes;
  }
};

/// These give null for a type that the format does not have, as far as we know.
const SafetensorsType* safetensorsTypeCoded(std::string_view code);
const SafetensorsType* safetensorsTypeNamed(std::string_view name);

}  // namespace quantscope
