#include "engine/model/load_weights.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "engine/model/float_conversion.h"

namespace quantscope {
namespace {

using Floats = std::numeric_limits<float>;

std::vector<double> readDoubles(const Model& model, std::size_t tensor, Range weights) {
  std::vector<double> stored(weights.size());
  model.read(tensor, weights.begin * bytesOf(DataType::F64),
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
  } else {
    std::vector<std::byte> stored(weights.size() * size);
    model.read(tensor, weights.begin * size, stored);
    convertFloats(type, stored, DataType::F32, out);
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
    for (const double value : readDoubles(model, tensor, weights)) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
  }
  return largest > Floats::max() || (largest > 0 && largest < Floats::min());
}

}  // namespace quantscope
