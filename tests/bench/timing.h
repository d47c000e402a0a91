#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace quantscope {

template <typename Work>
double secondsFor(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double medianOf(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// After one run to warm up.
template <typename Work>
double medianSeconds(int repetitions, const Work& work) {
  work();
  std::vector<double> seconds(repetitions);
  for (double& each : seconds) each = secondsFor(work);
  return medianOf(std::move(seconds));
}

}  // namespace quantscope
