#pragma once

#include <optional>
#include <string_view>

namespace quantscope {

/// The type of a tensor's elements, as its file stores them.
enum class DataType {
  F64,
  F32,
  F16,
  BF16,
  F8E4M3,
  F8E5M2,
  I64,
  I32,
  I16,
  I8,
  U64,
  U32,
  U16,
  U8,
  Bool,
  Other,  ///< Listed and carried along as bytes; TensorInfo::typeName says what it is.
};

/// As NumPy and PyTorch call it: "float32", "bfloat16", "float8_e4m3fn".
std::string_view toString(DataType type);
std::optional<DataType> dataTypeNamed(std::string_view name);

/// Zero for Other.
int bytesOf(DataType type);
bool isFloating(DataType type);

}  // namespace quantscope
