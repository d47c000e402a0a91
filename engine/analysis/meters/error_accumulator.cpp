#include "engine/analysis/meters/error_accumulator.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "engine/analysis/meters/error_meter.h"
#include "kernels/device.h"

namespace quantscope {

struct ErrorAccumulator::State {
  explicit State(const Calibration& calibration) : sums(calibration) {}

  /// Measures the waiting weights, as far as they make up whole outputs.
  void measure() {
    const std::int64_t span = sums.calibration->outputSpan();
    const std::int64_t count = std::ssize(originals) / span * span;
    if (count == 0) return;
    float largest = FLT_MIN;
    for (std::int64_t i = 0; i < count; ++i) {
      largest = std::max({largest, std::abs(originals[i]), std::abs(decoded[i])});
    }
    const ErrorMeter::Piece piece{&sums,
                                  done,
                                  {originals.data(), FloatType::F32, count},
                                  decoded.data(),
                                  std::ldexp(0.5F, -std::ilogb(std::min(largest, FLT_MAX)))};
    Task unwatched;
    meter.measure({&piece, 1}, unwatched);
    originals.erase(originals.begin(), originals.begin() + count);
    decoded.erase(decoded.begin(), decoded.begin() + count);
    done += count;
  }

  std::unique_ptr<Device> backend = makeCpuDevice();
  ErrorMeter meter{*backend, defaultLimits(*backend, 0)};
  CalibratedSums sums;
  std::int64_t done = 0;
  std::vector<float> originals;
  std::vector<float> decoded;
};

ErrorAccumulator::ErrorAccumulator(const Calibration& calibration)
    : state_(std::make_unique<State>(calibration)) {}

ErrorAccumulator::~ErrorAccumulator() = default;

void ErrorAccumulator::add(std::span<const float> originals, std::span<const float> decoded) {
  constexpr std::size_t kWeightsAtOnce = 1 << 21;
  state_->originals.insert(state_->originals.end(), originals.begin(), originals.end());
  state_->decoded.insert(state_->decoded.end(), decoded.begin(), decoded.end());
  if (state_->originals.size() >= kWeightsAtOnce) state_->measure();
}

void ErrorAccumulator::finish(TensorResult& result) {
  state_->measure();
  state_->sums.writeTo(result);
}

}  // namespace quantscope
