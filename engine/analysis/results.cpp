#include "engine/analysis/results.h"

#include <cmath>

namespace quantscope {

std::optional<double> ErrorSums::relative() const {
  if (signal > 0) return std::sqrt(error / signal);
  return std::nullopt;
}

std::optional<double> ErrorSums::sqnrDb() const {
  if (signal > 0 && error > 0) return 10 * std::log10(signal / error);
  return std::nullopt;
}

void ErrorSums::merge(const ErrorSums& other) {
  error += other.error;
  signal += other.signal;
}

}  // namespace quantscope
