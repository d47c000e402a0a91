#pragma once

#include "kernels/cuda/thread_block.cuh"
#include "kernels/cuda/unit_io.cuh"

namespace quantscope::cuda {

extern __shared__ __align__(128) std::uint32_t sharedCounters[];

__device__ __forceinline__ void count(std::uint32_t counter) {
  atomicAdd(sharedCounters + counter, 1U);
}

__device__ __forceinline__ void countWeight(float error, std::uint32_t rank) {
  count(bitsOf(error) >> Histogram::kKeyShift);
  count(kCodeCounters + rank);
}

__device__ __forceinline__ void countScale(float scale, ScaleStatus status) {
  count(kScaleCounters + (bitsOf(fabsf(scale)) >> Histogram::kKeyShift));
  if (status != ScaleStatus::Stored) count(kStatusCounters + static_cast<int>(status));
}

__device__ __forceinline__ Sums sumsOf(float weight, float decoded, std::uint32_t position) {
  const double error = static_cast<double>(weight) - decoded;
  return {error * error, static_cast<double>(decoded) * decoded,
          static_cast<double>(weight) * decoded, rankOfError(fabsf(weight - decoded), position)};
}

/// One thread's share of the statistics. It sums each unit in f32, and the units in f64.
class Meter {
 public:
  template <typename Coder>
  __device__ void addGroup(const float* weights, const float (&decoded)[kGroup],
                           const std::uint32_t (&marks)[kGroup], std::uint32_t position) {
    constexpr int kToBytes = 2 - Coder::kMarkShift;
    const std::uint32_t codeCounters =
        sharedAddress(sharedCounters + kCodeCounters) - (Coder::excess() << kToBytes);
    float errors[kGroup];
    float largest = 0;
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      errors[i] = weights[i] - decoded[i];
      std::uint32_t key = bitsOf(errors[i]) >> Histogram::kKeyShift;
      asm("" : "+r"(key));  // Joining the two shifts would cost an instruction, not save one.
      incrementShared(4 * key + sharedAddress(sharedCounters));
      incrementShared((marks[i] << kToBytes) + codeCounters);
      largest = greater(largest, fabsf(errors[i]));
      errorSquares_ = fmaf(errors[i], errors[i], errorSquares_);
      decodedSquares_ = fmaf(decoded[i], decoded[i], decodedSquares_);
      products_ = fmaf(weights[i], decoded[i], products_);
    }
    unitLargest_ = greater(unitLargest_, largest);
    if (largest < bar_) return;
    std::uint32_t first = kGroup - 1;
#pragma unroll
    for (int i = kGroup - 2; i >= 0; --i) first = fabsf(errors[i]) == largest ? i : first;
    const std::uint64_t rank = rankOfError(largest, position + first);
    if (rank > sums_.worst) sums_.worst = rank;
  }

  /// False if the unit's errors were too small to square: then add its sums in f64 instead.
  __device__ bool closeUnit() {
    const bool sound = squaresSafely(unitLargest_);
    if (sound) {
      sums_.errorSquares += errorSquares_;
      sums_.decodedSquares += decodedSquares_;
      sums_.products += products_;
    }
    errorSquares_ = decodedSquares_ = products_ = unitLargest_ = 0;
    return sound;
  }

  __device__ void add(const Sums& sums) { sums_ = Combine()(sums_, sums); }

  /// Spares the whole warp the search for a position unless an error beats all that it has seen.
  __device__ void shareBar() {
    const std::uint32_t largest = largestInWarp(static_cast<std::uint32_t>(sums_.worst >> 32));
    bar_ = floatOf(max(largest, 1U));
  }

  __device__ const Sums& sums() const { return sums_; }

 private:
  Sums sums_;
  float errorSquares_ = 0;
  float decodedSquares_ = 0;
  float products_ = 0;
  float unitLargest_ = 0;
  float bar_ = FLT_TRUE_MIN;
};

}  // namespace quantscope::cuda
