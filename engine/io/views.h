#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/io/byte_source.h"

/// Bytes that are rearranged as they are read, in bounded memory.
namespace quantscope {

/// Fills `out` with whole elements, from the one numbered `first` on.
using ElementReader = std::function<void(std::int64_t first, std::span<std::byte> out)>;

/// `count` elements of `width` bytes, of which any part can be read.
Extent byElements(std::int64_t count, std::int64_t width, ElementReader reader);

/// `bytes` with the order reversed within every `width` of them. Its size is a multiple of that.
Extent byteSwapped(Extent bytes, int width);

/// Where the elements of an array lie in its storage. `offset` and `strides` count elements.
struct Strided {
  std::int64_t elementBytes = 1;
  std::int64_t offset = 0;
  std::vector<std::int64_t> shape;  ///< Its bytes can be counted without overflow.
  std::vector<std::int64_t> strides;
};

/// The strides of Fortran order, in which the first axis runs fastest.
std::vector<std::int64_t> columnMajorStrides(std::span<const std::int64_t> shape);

/// The elements in row-major order, or nothing if a stride is negative or one of them lies outside
/// `storage`. Where they already are in that order, the result is simply a part of `storage`.
std::optional<Extent> rowMajor(const Extent& storage, const Strided& array);

}  // namespace quantscope
