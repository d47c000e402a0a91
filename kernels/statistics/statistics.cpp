#include "kernels/statistics/statistics.h"

#include <algorithm>
#include <cmath>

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
  if (other.count == 0) {
    weightSquares += other.weightSquares;
    return;
  }
  if (count == 0 || other.maxError > maxError) {
    maxError = other.maxError;
    maxErrorAt = other.maxErrorAt;
  }
  if (count == 0) {
    codeUse = other.codeUse;
  } else if (codeUse.size() != other.codeUse.size()) {
    codeUse.clear();
  } else {
    for (std::size_t code = 0; code < codeUse.size(); ++code) codeUse[code] += other.codeUse[code];
  }
  count += other.count;
  weightSquares += other.weightSquares;
  errorSquares += other.errorSquares;
  decodedSquares += other.decodedSquares;
  products += other.products;
  errors.merge(other.errors);
  scales.merge(other.scales);
  zeroScales += other.zeroScales;
  scalesSaturatedHigh += other.scalesSaturatedHigh;
  scalesSaturatedLow += other.scalesSaturatedLow;
}

}  // namespace quantscope
