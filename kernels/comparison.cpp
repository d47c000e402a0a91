#include "kernels/comparison.h"

#include <algorithm>
#include <cmath>

#include "kernels/reading.h"
#include "kernels/reference/measuring.h"
#include "kernels/simd/slice.h"
#include "kernels/statistics/tally.h"

namespace quantscope {

void Difference::merge(const Difference& other) {
  profile.merge(other.profile);
  statistics.merge(other.statistics);
  incomparable += other.incomparable;
}

Difference differenceOf(std::span<const float> originals, std::span<const float> decoded,
                        std::int64_t firstWeight) {
  Difference difference{
      simd::profileSlice({originals.data(), FloatType::F32, std::ssize(originals)})};
  Statistics sums{.maxErrorAt = firstWeight};
  DenseHistogram errors;
  for (std::size_t i = 0; i < originals.size(); ++i) {
    const double weight = originals[i];
    const double other = decoded[i];
    const double error = weight - other;
    if (!std::isfinite(error)) {
      const bool alike = weight == other || (std::isnan(weight) && std::isnan(other));
      difference.incomparable += alike ? 0 : 1;
      continue;
    }
    ++sums.count;
    sums.weightSquares += weight * weight;
    sums.errorSquares += error * error;
    sums.decodedSquares += other * other;
    sums.products += weight * other;
    // As a float, like the back ends, so that both name the same weight as the worst.
    const float rounded = clampTo(originals[i] - decoded[i], -FLT_MAX, FLT_MAX);
    errors.add(rounded);
    if (std::abs(rounded) > sums.maxError) {
      sums.maxError = std::abs(rounded);
      sums.maxErrorAt = firstWeight + static_cast<std::int64_t>(i);
    }
  }
  sums.errors = errors.sparse();
  difference.statistics = std::move(sums);
  return difference;
}

void countStored(const DecodeJob& job, Statistics& statistics) {
  if (const simd::FastPath* path = simd::fastPathOf(job.scheme)) {
    if (path->countStored != nullptr) path->countStored(job, statistics);
    return;
  }
  countReadings(Layout(job.scheme, job.chunk.matrix), job.chunk.firstWeight,
                readWeights(job.scheme, job.chunk, job.planes, job.chunk.weights()), statistics);
  statistics.zeroScales += statistics.scales.zeros();
}

}  // namespace quantscope
