#pragma once

#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/unit_io.cuh"

// Moves a warp's 32 consecutive units through shared memory, so that global memory sees only whole
// lines, and the next units arrive while these are worked on.

namespace quantscope::cuda {

constexpr std::uint32_t kPieceBytes = sizeof(uint4);

template <std::uint32_t kSize>
class WarpLoader {
 public:
  /// `room` holds the warp's units. Nothing is read from `endUnit` on.
  __device__ WarpLoader(const DeviceJob& job, std::uint32_t endUnit, uint4* room)
      : weights_(static_cast<const uint4*>(job.weights)),
        type_(job.type),
        endUnit_(endUnit),
        room_(room) {}

  __device__ void request(std::uint32_t firstUnit) const {
    if (type_ == FloatType::F32) {
      requestPieces<kSize / 4>(firstUnit);
    } else {
      requestPieces<kSize / 8>(firstUnit);
    }
    __pipeline_commit();
  }

  /// Brings a unit as far as the cache. Requests that wait for memory hold up every access to
  /// shared memory behind them, such as the lookups in a codebook.
  __device__ void announce(std::uint32_t unit) const {
    if (unit < endUnit_)
      prefetch(weights_ + unit * (type_ == FloatType::F32 ? kSize / 4 : kSize / 8));
  }

  /// Takes this lane's unit of the last request, and makes the next if there is one.
  __device__ void take(float (&weights)[kUnit], std::uint32_t nextUnit) const {
    __pipeline_wait_prior(0);
    __syncwarp();
    if (type_ == FloatType::F32) {
      std::uint32_t words[kSize];
      takePieces(words);
#pragma unroll
      for (std::uint32_t i = 0; i < kSize; ++i) weights[i] = floatOf(words[i]);
    } else {
      std::uint32_t pairs[kSize / 2];
      takePieces(pairs);
      widenPairs(pairs, type_, weights);
    }
#pragma unroll
    for (std::uint32_t i = kSize; i < kUnit; ++i) weights[i] = weights[i - kSize];
    __syncwarp();
    if (nextUnit < endUnit_) request(nextUnit);
  }

 private:
  /// Lanes that read a whole unit apart then meet in no bank.
  template <std::uint32_t kEach>
  __device__ static std::uint32_t slotOf(std::uint32_t piece) {
    return piece ^ (piece / 8 % kEach);
  }

  /// Lanes past the end get real weights too, as anything else could be NaN.
  template <std::uint32_t kEach>
  __device__ void requestPieces(std::uint32_t firstUnit) const {
    const std::uint32_t slot = slotOf<kEach>(threadIdx.x % kWarp);
#pragma unroll
    for (std::uint32_t i = 0; i < kEach; ++i) {
      const std::uint32_t piece = i * kWarp + threadIdx.x % kWarp;
      __pipeline_memcpy_async(room_ + i * kWarp + (slot ^ (i * kWarp / 8 % kEach)),
                              weights_ + min(firstUnit * kEach + piece, endUnit_ * kEach - 1),
                              kPieceBytes);
    }
  }

  template <std::uint32_t kWords>
  __device__ void takePieces(std::uint32_t (&words)[kWords]) const {
    constexpr std::uint32_t kEach = kWords / 4;
    const std::uint32_t slot = slotOf<kEach>(threadIdx.x % kWarp * kEach);
#pragma unroll
    for (std::uint32_t i = 0; i < kEach; ++i) {
      const uint4 four = room_[slot ^ i];
      words[4 * i] = four.x;
      words[4 * i + 1] = four.y;
      words[4 * i + 2] = four.z;
      words[4 * i + 3] = four.w;
    }
  }

  const uint4* weights_;
  FloatType type_;
  std::uint32_t endUnit_;
  uint4* room_;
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
