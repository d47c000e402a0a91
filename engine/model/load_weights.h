#pragma once

#include <cstddef>

#include "engine/model/model.h"
#include "engine/task.h"
#include "kernels/floats.h"
#include "kernels/statistics/statistics.h"

namespace quantscope {

/// The type in which the back ends see a floating-point tensor: its own if they take that, or F32.
FloatType loadedType(DataType type);

/// Reads weights of a floating-point tensor into `out` as their loadedType. Finite values stay
/// finite.
void loadWeights(const Model& model, std::size_t tensor, Range weights, std::byte* out);

/// Whether the tensor's largest magnitude is neither zero nor a normal float32, although its own
/// type can hold it. Then loading changes it by more than a rounding.
bool liesOutsideFloatRange(const Model& model, std::size_t tensor, const Profile& profile,
                           Task& task);

}  // namespace quantscope
