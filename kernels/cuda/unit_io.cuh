#pragma once

#include "kernels/codec/load.h"
#include "kernels/cuda/launch.h"

// Moves one thread's unit between memory and registers. Every index into a register array is a
// compile-time constant, or the array would move to local memory.

namespace quantscope::cuda {

/// A unit is worked through in groups of this many weights, each of which packs into whole bytes.
constexpr std::uint32_t kGroup = 8;
constexpr std::uint32_t kGroups = kUnit / kGroup;

/// A unit's codes on their way to memory. Its coder and packCodes agree on the arrangement.
struct Words {
  std::uint32_t at[8] = {};
};

// Shared memory by its 32-bit address, so that a loop can carry an address instead of an index.

__device__ __forceinline__ std::uint32_t sharedAddress(const void* pointer) {
  std::uint32_t address = 0;
  asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }"
      : "=r"(address)
      : "l"(pointer));
  return address;
}

/// For memory that no longer changes.
__device__ __forceinline__ std::uint32_t sharedByte(std::uint32_t address) {
  std::uint32_t byte = 0;
  asm("ld.shared.u8 %0, [%1];" : "=r"(byte) : "r"(address));
  return byte;
}

__device__ __forceinline__ void incrementShared(std::uint32_t address) {
  asm volatile("red.shared.add.u32 [%0], 1;" : : "r"(address));
}

__device__ __forceinline__ void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(global));
}

__device__ __forceinline__ bool isAligned(const void* pointer, unsigned bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

template <std::uint32_t kPairs>
__device__ __forceinline__ void widenPairs(const std::uint32_t (&pairs)[kPairs], FloatType type,
                                           float (&weights)[kUnit]) {
  if (type == FloatType::BF16) {
#pragma unroll
    for (std::uint32_t i = 0; i < kPairs; ++i) {
      weights[2 * i] = floatOf(pairs[i] << 16);
      weights[2 * i + 1] = floatOf(pairs[i] & 0xFFFF0000U);
    }
  } else {
#pragma unroll
    for (std::uint32_t i = 0; i < kPairs; ++i) {
      weights[2 * i] = halfToFloat(pairs[i]);
      weights[2 * i + 1] = halfToFloat(pairs[i] >> 16);
    }
  }
}

/// Fills the entries past `count` with earlier weights, so that extrema need no guard.
__device__ __forceinline__ void loadUnit(const void* first, FloatType type, std::uint32_t count,
                                         float (&weights)[kUnit]) {
  if (count % kGroup != 0 || !isAligned(first, 16)) {
    if (type == FloatType::F32) {
#pragma unroll
      for (std::uint32_t i = 0; i < kUnit; ++i) {
        weights[i] = __ldg(static_cast<const float*>(first) + min(i, count - 1));
      }
      return;
    }
#pragma unroll
    for (std::uint32_t i = 0; i < kUnit; ++i) {
      const std::uint32_t bits =
          __ldg(static_cast<const std::uint16_t*>(first) + min(i, count - 1));
      weights[i] = type == FloatType::F16 ? halfToFloat(bits) : bfloatToFloat(bits);
    }
    return;
  }

  const std::uint32_t lastGroup = count / kGroup - 1;
  if (type == FloatType::F32) {
#pragma unroll
    for (std::uint32_t i = 0; i < kUnit / 4; ++i) {
      const float4 four =
          __ldg(static_cast<const float4*>(first) + 2 * min(i / 2, lastGroup) + i % 2);
      weights[4 * i] = four.x;
      weights[4 * i + 1] = four.y;
      weights[4 * i + 2] = four.z;
      weights[4 * i + 3] = four.w;
    }
    return;
  }
  std::uint32_t pairs[kUnit / 2];
#pragma unroll
  for (std::uint32_t group = 0; group < kGroups; ++group) {
    const uint4 eight = __ldg(static_cast<const uint4*>(first) + min(group, lastGroup));
    pairs[4 * group] = eight.x;
    pairs[4 * group + 1] = eight.y;
    pairs[4 * group + 2] = eight.z;
    pairs[4 * group + 3] = eight.w;
  }
  widenPairs(pairs, type, weights);
}

template <typename Piece>
__device__ __forceinline__ void storePieces(std::byte* out, const Words& words,
                                            std::uint32_t bytes) {
#pragma unroll
  for (std::uint32_t byte = 0; byte < sizeof words; byte += sizeof(Piece)) {
    if (byte >= bytes) return;
    __stwb(reinterpret_cast<Piece*>(out + byte),
           static_cast<Piece>(words.at[byte / 4] >> (8 * (byte % 4))));
  }
}

/// Stores in the widest pieces that the address and the size allow.
__device__ __forceinline__ void storeWords(std::byte* out, const Words& words,
                                           std::uint32_t bytes) {
  const std::uint32_t both =
      static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(out)) | bytes;
  const std::uint32_t* at = words.at;
  if (both % 16 == 0) {
    __stwb(reinterpret_cast<uint4*>(out), {at[0], at[1], at[2], at[3]});
    if (bytes > 16) __stwb(reinterpret_cast<uint4*>(out) + 1, {at[4], at[5], at[6], at[7]});
  } else if (both % 8 == 0 && bytes == 8) {
    __stwb(reinterpret_cast<uint2*>(out), {at[0], at[1]});
  } else if (both % 4 == 0) {
    storePieces<std::uint32_t>(out, words, bytes);
  } else if (both % 2 == 0) {
    storePieces<std::uint16_t>(out, words, bytes);
  } else {
    storePieces<std::uint8_t>(out, words, bytes);
  }
}

__device__ __forceinline__ void storeNumber(std::byte* out, std::uint32_t bits, int bytes) {
  if (bytes == 2 && isAligned(out, 2)) {
    __stwb(reinterpret_cast<std::uint16_t*>(out), static_cast<std::uint16_t>(bits));
  } else if (bytes == 4 && isAligned(out, 4)) {
    __stwb(reinterpret_cast<std::uint32_t*>(out), bits);
  } else {
#pragma unroll 1
    for (int i = 0; i < bytes; ++i, bits >>= 8) {
      __stwb(reinterpret_cast<std::uint8_t*>(out) + i, static_cast<std::uint8_t>(bits));
    }
  }
}

/// Decoding stores this many weights in each lane, so that a warp fills whole lines.
constexpr std::uint32_t kQuad = 4;

__device__ __forceinline__ void storeQuad(float* out, const float (&values)[kQuad], int count) {
  if (count >= static_cast<int>(kQuad) && isAligned(out, 16)) {
    __stwb(reinterpret_cast<float4*>(out), {values[0], values[1], values[2], values[3]});
    return;
  }
#pragma unroll
  for (int i = 0; i < static_cast<int>(kQuad); ++i) {
    if (i < count) __stwb(out + i, values[i]);
  }
}

__device__ __forceinline__ std::uint32_t swapNibbles(std::uint32_t word) {
  return (word & 0x0F0F0F0FU) << 4 | (word >> 4 & 0x0F0F0F0FU);
}

/// Gives the importance of one weight after another.
class ImportanceCursor {
 public:
  __device__ ImportanceCursor(const DeviceJob& job, std::uint32_t firstWeight)
      : values_(job.importance),
        columns_(job.columns),
        column_(values_ == nullptr ? 0 : (job.firstColumn + firstWeight) % columns_) {}

  __device__ float next() {
    if (values_ == nullptr) return 1;
    const float value = __ldg(values_ + column_);
    column_ = column_ + 1 == columns_ ? 0 : column_ + 1;
    return value;
  }

 private:
  const float* values_;
  std::uint32_t columns_;
  std::uint32_t column_;
};

}  // namespace quantscope::cuda
