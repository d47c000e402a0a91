#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

namespace quantscope::cuda {

/// These round as `narrow` does: a finite value never becomes infinite.
__device__ __forceinline__ float withinRange(float value, float largest) {
  return isfinite(value) ? fminf(fmaxf(value, -largest), largest) : value;
}

__device__ __forceinline__ std::uint16_t halfOf(float value) {
  return __half_as_ushort(__float2half_rn(withinRange(value, 0x1.ffcp15F)));
}

__device__ __forceinline__ std::uint16_t bfloatOf(float value) {
  return __bfloat16_as_ushort(__float2bfloat16_rn(withinRange(value, 0x1.fep127F)));
}

}  // namespace quantscope::cuda
