#include "engine/publish/expected_time.h"

#include <algorithm>
#include <cmath>
#include <thread>

namespace quantscope {
namespace {

/// Threads share the memory's bandwidth, and half of them their cores.
double speedupOf(int threads) {
  const double count = threads > 0 ? threads : std::max(1U, std::thread::hardware_concurrency());
  return std::min(count, 2 * std::pow(count / 2, 0.7));
}

}  // namespace

ExpectedTime::ExpectedTime(std::int64_t weights, bool onGpu, int threads)
    : weights_(static_cast<double>(weights) / (onGpu ? 1 : speedupOf(threads))), onGpu_(onGpu) {}

double ExpectedTime::starting() const { return 8; }

double ExpectedTime::calibrating(std::int64_t tokens, bool writesItsText) const {
  constexpr double kWritingOnGpu = 20;  // Its passes follow one another, however small they are.
  return (writesItsText ? 8 : 4) * running(tokens) + (writesItsText && onGpu_ ? kWritingOnGpu : 0);
}

double ExpectedTime::running(std::int64_t tokens) const {
  const auto count = static_cast<double>(tokens);
  // A GPU runs a small model no faster than Python launches its kernels.
  return onGpu_ ? std::max(weights_, 2e9) * count / 2.5e14 : weights_ * count / 4e10;
}

double ExpectedTime::refining() const { return weights_ / (onGpu_ ? 3e8 : 6e6); }

double ExpectedTime::writing() const { return weights_ / (onGpu_ ? 1e9 : 1.5e7); }

}  // namespace quantscope
