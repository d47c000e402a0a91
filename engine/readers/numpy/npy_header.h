#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quantscope {

/// The Python dictionary at the start of an .npy file.
struct NpyHeader {
  std::string descr;  ///< As "<f4". Empty for an array of records.
  bool fortranOrder = false;
  std::vector<std::int64_t> shape;
};

/// Nothing for text that is not such a dictionary.
std::optional<NpyHeader> parseNpyHeader(std::string_view text);

/// An element type of NumPy.
struct NumpyType {
  std::string name;        ///< As TensorInfo::typeName has it.
  std::int64_t bytes = 0;  ///< Zero where elements have no size that we know.
  int swapWidth = 1;       ///< For byteSwapped, to make the elements little-endian.
};

/// The type with a `descr` such as "<f4", or nothing.
std::optional<NumpyType> numpyTypeOf(std::string_view descr);

}  // namespace quantscope
