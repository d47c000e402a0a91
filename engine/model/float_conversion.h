#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/data_type.h"
#include "kernels/floats.h"

namespace quantscope {

/// The type in which the back ends see a floating-point tensor: its own if they take that, or F32.
FloatType loadedType(DataType type);

/// Converts elements of any floating type to F64, F32, F16 or BF16, rounding once, to nearest even.
/// A finite value beyond the range becomes the largest, never infinity. Returns how many did.
/// Both sides are aligned to their types.
std::int64_t convertFloats(DataType from, std::span<const std::byte> in, DataType to,
                           std::byte* out);

}  // namespace quantscope
