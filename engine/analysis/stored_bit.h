#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/schemes/layout.h"

namespace quantscope {

/// A bit's owner, and which of its field's items in the record that is.
struct StoredBit : BitOwner {
  std::int64_t item = 0;
};

StoredBit storedBitAt(const Layout& layout, int plane, std::int64_t bit);

/// Whether `weight` is one of those that the bit applies to.
bool appliesTo(const Layout& layout, const BitOwner& owner, std::int64_t weight);

/// The last of the weights that the bit applies to: for a tile, its lower right corner.
std::int64_t lastWeightOf(const Layout& layout, const BitOwner& owner);

/// The plane that holds a field.
const Plane& planeOf(const Layout& layout, const Field& field);

/// Where the tensor stores the level of `code`. Nothing if it stores no codebook.
std::optional<BitRun> levelBitsOf(const Layout& layout, std::int64_t code);

/// Gives a byte of a plane, or nothing if it is not at hand.
using ByteLookup = std::function<std::optional<std::uint8_t>(int plane, std::int64_t offset)>;

/// The number that the bit is part of, before any other field acts on it: a float, or the integer
/// of a code, a sub-scale or a nested scale. Nothing for padding, or while a byte is missing.
std::optional<float> storedValue(const Layout& layout, const StoredBit& bit,
                                 const ByteLookup& byteAt);

}  // namespace quantscope
