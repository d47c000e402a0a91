#include "kernels/statistics/statistics.h"

#include <algorithm>
#include <cmath>

#include "kernels/statistics/summing.h"

namespace quantscope {

void Profile::merge(const Profile& other) {
  if (other.count > other.nonFinite) {
    const bool first = count == nonFinite;
    minimum = first ? other.minimum : std::min(minimum, other.minimum);
    maximum = first ? other.maximum : std::max(maximum, other.maximum);
  }
  count += other.count;
  nonFinite += other.nonFinite;
  sumSquares += other.sumSquares;
  values.merge(other.values);
}

double Statistics::mse() const {
  return count == 0 ? 0 : errorSquares / static_cast<double>(count);
}

std::optional<double> Statistics::sqnrDb() const {
  if (errorSquares == 0) return std::nullopt;
  return 10 * std::log10(weightSquares / errorSquares);
}

double Statistics::cosineSimilarity() const {
  if (errorSquares == 0) return 1;
  if (weightSquares == 0 || decodedSquares == 0) return 0;
  return std::clamp(products / (std::sqrt(weightSquares) * std::sqrt(decodedSquares)), -1.0, 1.0);
}

double Statistics::errorPercentile(double fraction) const {
  return std::min(errors.magnitudes().quantile(fraction), maxError);
}

void Statistics::merge(const Statistics& other) {
  mergeSums(*this, other);
  errors.merge(other.errors);
  scales.merge(other.scales);
}

void mergeSums(Statistics& sum, const Statistics& other) {
  sum.weightSquares += other.weightSquares;
  if (other.count == 0) return;
  if (sum.count == 0 || other.maxError > sum.maxError) {
    sum.maxError = other.maxError;
    sum.maxErrorAt = other.maxErrorAt;
  }
  if (sum.count == 0) {
    sum.codeUse = other.codeUse;
  } else if (sum.codeUse.size() != other.codeUse.size()) {
    sum.codeUse.clear();
  } else {
    std::ranges::transform(sum.codeUse, other.codeUse, sum.codeUse.begin(), std::plus());
  }
  sum.count += other.count;
  sum.errorSquares += other.errorSquares;
  sum.decodedSquares += other.decodedSquares;
  sum.products += other.products;
  sum.zeroScales += other.zeroScales;
  sum.scalesSaturatedHigh += other.scalesSaturatedHigh;
  sum.scalesSaturatedLow += other.scalesSaturatedLow;
}

}  // namespace quantscope
