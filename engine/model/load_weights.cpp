#include "engine/model/load_weights.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace quantscope {

void readAs(DataType type, const Model& model, std::size_t tensor, Range weights, std::byte* out) {
  const DataType from = model.tensors()[tensor].type;
  const std::int64_t size = bytesOf(from);
  if (from == type)
    return model.read(tensor, weights.begin * size, {out, out + weights.size() * size});
  std::vector<std::byte> stored(weights.size() * size);
  model.read(tensor, weights.begin * size, stored);
  convertFloats(from, stored, type, out);
}

void loadWeights(const Model& model, std::size_t tensor, Range weights, std::byte* out) {
  const DataType type = model.tensors()[tensor].type;
  readAs(bytesOf(type) == bytesOf(loadedType(type)) ? type : DataType::F32, model, tensor, weights,
         out);
}

bool liesOutsideFloatRange(const Model& model, std::size_t tensor, const Profile& profile,
                           Task& task) {
  using Floats = std::numeric_limits<float>;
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
    for (const double value : floatsOf<double>(model, tensor, weights)) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
  }
  return largest > Floats::max() || (largest > 0 && largest < Floats::min());
}

}  // namespace quantscope
