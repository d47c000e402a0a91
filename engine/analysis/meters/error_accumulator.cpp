#include "engine/analysis/meters/error_accumulator.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace quantscope {

void ErrorAccumulator::measure() {
  const std::int64_t span = sums_.calibration->outputSpan();
  const std::int64_t count = std::ssize(originals_) / span * span;
  if (count == 0) return;
  float largest = FLT_MIN;
  for (std::int64_t i = 0; i < count; ++i) {
    largest = std::max({largest, std::abs(originals_[i]), std::abs(decoded_[i])});
  }
  const ErrorMeter::Piece piece{&sums_,
                                done_,
                                {originals_.data(), FloatType::F32, count},
                                decoded_.data(),
                                std::ldexp(0.5F, -std::ilogb(std::min(largest, FLT_MAX)))};
  Task unwatched;
  meter_.measure({&piece, 1}, unwatched);
  originals_.erase(originals_.begin(), originals_.begin() + count);
  decoded_.erase(decoded_.begin(), decoded_.begin() + count);
  done_ += count;
}

void ErrorAccumulator::add(std::span<const float> originals, std::span<const float> decoded) {
  constexpr std::size_t kWeightsAtOnce = 1 << 21;
  originals_.insert(originals_.end(), originals.begin(), originals.end());
  decoded_.insert(decoded_.end(), decoded.begin(), decoded.end());
  if (originals_.size() >= kWeightsAtOnce) measure();
}

void ErrorAccumulator::finish(TensorResult& result) {
  measure();
  sums_.writeTo(result);
}

}  // namespace quantscope
