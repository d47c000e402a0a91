#include "engine/analysis/load_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

namespace quantscope {
namespace {

using Floats = std::numeric_limits<float>;

float toFloat(double value) {
  constexpr double kLargest = Floats::max();
  return static_cast<float>(std::isfinite(value) ? std::clamp(value, -kLargest, kLargest) : value);
}

/// E5M2 reserves its top exponent as IEEE 754 does. E4M3 has no infinity and one NaN of each sign.
std::array<float, 256> float8Values(DataType type) {
  const bool ieee = type == DataType::F8E5M2;
  const int steps = ieee ? 4 : 8;
  const float smallest = ieee ? 0x1p-16F : 0x1p-9F;
  const int firstNan = ieee ? 0x7d : 0x7f;

  std::array<float, 256> values{};
  for (int code = 0; code < 128; ++code) {
    const int exponent = code / steps;
    const int significand = code % steps + (exponent > 0 ? steps : 0);
    values[code] =
        std::ldexp(smallest * static_cast<float>(significand), std::max(exponent - 1, 0));
    if (ieee && code == 0x7c) values[code] = Floats::infinity();
    if (code >= firstNan) values[code] = Floats::quiet_NaN();
    values[code + 128] = -values[code];
  }
  return values;
}

template <class Stored>
std::vector<Stored> readAs(const Model& model, std::size_t tensor, Range weights) {
  std::vector<Stored> stored(weights.size());
  model.read(tensor, weights.begin * std::int64_t{sizeof(Stored)},
             std::as_writable_bytes(std::span(stored)));
  return stored;
}

}  // namespace

FloatType loadedType(DataType type) {
  if (type == DataType::F16) return FloatType::F16;
  return type == DataType::BF16 ? FloatType::BF16 : FloatType::F32;
}

void loadWeights(const Model& model, std::size_t tensor, Range weights, std::byte* out) {
  const DataType type = model.tensors()[tensor].type;
  const std::int64_t size = bytesOf(type);
  if (size == bytesOf(loadedType(type))) {
    model.read(tensor, weights.begin * size, {out, out + weights.size() * size});
  } else if (type == DataType::F64) {
    const std::vector<double> stored = readAs<double>(model, tensor, weights);
    std::transform(stored.begin(), stored.end(), reinterpret_cast<float*>(out), toFloat);
  } else {
    const std::array<float, 256> values = float8Values(type);
    const std::vector<std::uint8_t> stored = readAs<std::uint8_t>(model, tensor, weights);
    std::transform(stored.begin(), stored.end(), reinterpret_cast<float*>(out),
                   [&](std::uint8_t code) { return values[code]; });
  }
}

bool liesOutsideFloatRange(const Model& model, std::size_t tensor, const Profile& profile,
                           Task& task) {
  const TensorInfo& info = model.tensors()[tensor];
  const float loaded = std::max(std::abs(profile.minimum), std::abs(profile.maximum));
  if (info.type != DataType::F64 || (Floats::min() < loaded && loaded < Floats::max()))
    return false;

  // At either end of the range, the loaded values no longer tell what the stored ones were.
  constexpr std::int64_t kStep = std::int64_t{1} << 20;
  double largest = 0;
  for (std::int64_t first = 0; first < info.elements(); first += kStep) {
    task.advance(0);
    const Range weights{first, std::min(first + kStep, info.elements())};
    for (const double value : readAs<double>(model, tensor, weights)) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
  }
  return largest > Floats::max() || (largest > 0 && largest < Floats::min());
}

}  // namespace quantscope
