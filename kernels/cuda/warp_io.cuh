#pragma once

#include <cuda_bf16.h>
#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/traverse.cuh"

// Moves a warp's 32 consecutive units through shared memory, so that global memory sees only whole
// lines, and the next units arrive while these are worked on.

namespace quantscope::cuda {

constexpr std::uint32_t kPieceBytes = sizeof(uint4);

/// From compute capability 9.0 on, one instruction compares three pairs.
template <typename Pair, std::uint32_t kCount>
__device__ __forceinline__ Extrema extremaOfPairs(const std::uint32_t (&words)[kCount]) {
  Pair pairs[kCount];
  std::memcpy(static_cast<void*>(pairs), words, sizeof pairs);
  Pair low = pairs[0];
  Pair high = pairs[0];
#pragma unroll
  for (std::uint32_t i = 1; i < kCount; ++i) {
    low = __hmin2(low, pairs[i]);
    high = __hmax2(high, pairs[i]);
  }
  return {lesser(__low2float(low), __high2float(low)),
          greater(__low2float(high), __high2float(high))};
}

/// Loads a unit of `kSize` weights for each lane, and then those `kStride` units further on.
template <std::uint32_t kSize, std::uint32_t kStride>
class WarpLoader {
 public:
  /// Requests the units from `firstUnit` on, and none from `endUnit` on. `room` holds the warp's
  /// units, and is aligned to 128 bytes.
  __device__ WarpLoader(const DeviceJob& job, std::uint32_t firstUnit, std::uint32_t endUnit,
                        uint4* room)
      : type_(job.type) {
    const std::uint32_t lane = threadIdx.x % kWarp;
    const std::uint32_t piece = firstUnit * unitPieces() + lane;
    next_ = static_cast<const uint4*>(job.weights) + piece;
    piecesLeft_ = static_cast<int>(endUnit * unitPieces() - piece);
    requested_ = sharedAddress(room + slotOf(lane));
    taken_ = sharedAddress(room + slotOf(lane * unitPieces()));
    // Or the compiler would work them out again in every round.
    asm("" : "+r"(requested_), "+r"(taken_));
    if (type_ == FloatType::F32) {
      start<kWidePieces>();
    } else {
      start<kWidePieces / 2>();
    }
  }

  /// Takes this lane's unit, and requests the next. The extrema are those of `includeUnit`.
  __device__ Extrema take(float (&weights)[kUnit], bool signsMatter) {
    __pipeline_wait_prior(0);
    __syncwarp();
    Extrema extrema;
    if (type_ == FloatType::F32) {
      std::uint32_t words[kSize];
      exchange(words);
#pragma unroll
      for (std::uint32_t i = 0; i < kSize; ++i) weights[i] = floatOf(words[i]);
      includeUnit<kSize>(extrema, signsMatter, weights);
      return extrema;
    }
    std::uint32_t pairs[kSize / 2];
    exchange(pairs);
#if __CUDA_ARCH__ >= 800
    extrema = type_ == FloatType::BF16 ? extremaOfPairs<__nv_bfloat162>(pairs)
                                       : extremaOfPairs<__half2>(pairs);
    widenPairs(pairs, type_, weights);
    return signsMatter ? extrema : Extrema{0, extrema.magnitude()};
#else
    widenPairs(pairs, type_, weights);
    includeUnit<kSize>(extrema, signsMatter, weights);
    return extrema;
#endif
  }

 private:
  static constexpr std::uint32_t kWidePieces = kSize * sizeof(float) / kPieceBytes;

  __device__ std::uint32_t unitPieces() const {
    return type_ == FloatType::F32 ? kWidePieces : kWidePieces / 2;
  }

  /// Lanes that read a whole unit apart then meet in no bank.
  __device__ std::uint32_t slotOf(std::uint32_t piece) const {
    return piece ^ (piece / 8 & (unitPieces() - 1));
  }

  /// The slot whose number differs from that at `address` by the bits of `flips`.
  __device__ static uint4* slotAt(std::uint32_t address, std::uint32_t flips) {
    return static_cast<uint4*>(__cvta_shared_to_generic(address ^ flips * kPieceBytes));
  }

  /// Where the i-th piece that this lane requests goes.
  template <std::uint32_t kEach>
  __device__ uint4* target(std::uint32_t i) const {
    return slotAt(requested_, i * kWarp / 8 % kEach) + i * kWarp;
  }

  __device__ bool exists(std::uint32_t i) const {
    return static_cast<int>(i * kWarp) < piecesLeft_;
  }

  /// Lanes past the end get zeros or earlier weights, as anything else could be NaN.
  template <std::uint32_t kEach>
  __device__ void start() {
#pragma unroll
    for (std::uint32_t i = 0; i < kEach; ++i) {
      if (!exists(i)) *target<kEach>(i) = {};
    }
    request<kEach>();
  }

  template <std::uint32_t kEach>
  __device__ void request() {
#pragma unroll
    for (std::uint32_t i = 0; i < kEach; ++i) {
      if (exists(i)) __pipeline_memcpy_async(target<kEach>(i), next_ + i * kWarp, kPieceBytes);
    }
    __pipeline_commit();
    next_ += kStride * kEach;
    piecesLeft_ -= kStride * kEach;
  }

  template <std::uint32_t kWords>
  __device__ void exchange(std::uint32_t (&words)[kWords]) {
    constexpr std::uint32_t kEach = kWords / 4;
#pragma unroll
    for (std::uint32_t i = 0; i < kEach; ++i) {
      const uint4 four = *slotAt(taken_, i);
      words[4 * i] = four.x;
      words[4 * i + 1] = four.y;
      words[4 * i + 2] = four.z;
      words[4 * i + 3] = four.w;
    }
    __syncwarp();
    request<kEach>();
  }

  FloatType type_;
  std::uint32_t requested_;  ///< The slots of this lane's first pieces, as shared addresses.
  std::uint32_t taken_;
  const uint4* next_;  ///< This lane's first piece of the next request.
  int piecesLeft_;     ///< From there to the end.
};

/// Collects what the lanes of a warp write side by side in pieces too narrow for global memory.
class WarpWriter {
 public:
  /// A unit's eight-bit codes and its scale.
  static constexpr std::uint32_t kMostBytes = kWarp * (kUnit + 4);

  __device__ explicit WarpWriter(uint4* room) : room_(room) {}

  template <typename Piece>
  __device__ void put(std::uint32_t offset, const Words& words, std::uint32_t bytes) const {
    auto* out = reinterpret_cast<Piece*>(reinterpret_cast<std::byte*>(room_) + offset);
#pragma unroll
    for (std::uint32_t byte = 0; byte < sizeof words; byte += sizeof(Piece)) {
      if (byte < bytes)
        out[byte / sizeof(Piece)] = static_cast<Piece>(words.at[byte / 4] >> (8 * (byte % 4)));
    }
  }

  /// Both are multiples of four.
  __device__ void flushWords(std::byte* out, std::uint32_t bytes) const {
    __syncwarp();
#pragma unroll
    for (std::uint32_t first = 0; first < kMostBytes / 4; first += kWarp) {
      const std::uint32_t word = first + threadIdx.x % kWarp;
      if (word < bytes / 4)
        __stwb(reinterpret_cast<std::uint32_t*>(out) + word,
               reinterpret_cast<const std::uint32_t*>(room_)[word]);
    }
    __syncwarp();
  }

  /// `out` is aligned to 16 bytes.
  __device__ void flush(std::byte* out, std::uint32_t bytes) const {
    const std::uint32_t lane = threadIdx.x % kWarp;
    __syncwarp();
#pragma unroll
    for (std::uint32_t first = 0; first < kMostBytes / kPieceBytes; first += kWarp) {
      if (first + lane < bytes / kPieceBytes)
        __stwb(reinterpret_cast<uint4*>(out) + first + lane, room_[first + lane]);
    }
    if (lane < bytes % kPieceBytes) {
      const std::uint32_t byte = bytes - 1 - lane;
      __stwb(reinterpret_cast<std::uint8_t*>(out) + byte,
             reinterpret_cast<const std::uint8_t*>(room_)[byte]);
    }
    __syncwarp();
  }

 private:
  uint4* room_;
};

}  // namespace quantscope::cuda
