#pragma once

#include "kernels/codec/bits.h"
#include "kernels/floats.h"

namespace quantscope {

QS_INLINE float weightAt(const void* data, FloatType type, std::int64_t index) {
  if (type == FloatType::F32) return static_cast<const float*>(data)[index];
  const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[index];
  return type == FloatType::F16 ? halfToFloat(bits) : bfloatToFloat(bits);
}

}  // namespace quantscope
