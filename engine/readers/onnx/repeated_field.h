#pragma once

#include <cstdint>
#include <memory>

#include "engine/io/input_file.h"
#include "engine/readers/onnx/wire_reader.h"

namespace quantscope {

/// A field of numbers, which may be packed, written one by one, or both.
struct RepeatedField {
  std::uint32_t number;
  WireType type;
  int width;  ///< How many low bytes of each number count.
};

/// The numbers of that field in `message` as a little-endian array, decoded as it is read.
/// `bytes` reads all of `file`. Throws FileError.
Extent repeatedNumbers(const std::shared_ptr<const InputFile>& file, ByteReader& bytes,
                       Range message, RepeatedField field);

}  // namespace quantscope
