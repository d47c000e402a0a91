#pragma once

#include <cstddef>
#include <vector>

#include "engine/model/float_conversion.h"
#include "engine/model/model.h"
#include "engine/task.h"
#include "kernels/statistics/statistics.h"

namespace quantscope {

/// Reads weights of a floating-point tensor into `out` as `type`. See convertFloats.
void readAs(DataType type, const Model& model, std::size_t tensor, Range weights, std::byte* out);

/// The same as floats or doubles.
template <typename Float = float>
std::vector<Float> floatsOf(const Model& model, std::size_t tensor, Range weights) {
  std::vector<Float> values(weights.size());
  readAs(sizeof(Float) == sizeof(float) ? DataType::F32 : DataType::F64, model, tensor, weights,
         reinterpret_cast<std::byte*>(values.data()));
  return values;
}

/// The same as their loadedType. Finite values stay finite.
void loadWeights(const Model& model, std::size_t tensor, Range weights, std::byte* out);

/// Whether the tensor's largest magnitude is neither zero nor a normal float32, although its own
/// type can hold it. Then loading changes it by more than a rounding.
bool liesOutsideFloatRange(const Model& model, std::size_t tensor, const Profile& profile,
                           Task& task);

}  // namespace quantscope
