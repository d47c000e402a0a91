#include "engine/runner/network_weights.h"

#include <bit>

#include "engine/architecture/model_spec.h"
#include "engine/model/load_weights.h"
#include "engine/model/turn.h"
#include "engine/readers/quantized/bare_codes.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Step = NetworkTensor::Step;

Step inverseOf(const Step& step) {
  Step inverse{step.shape, step.axes};
  for (std::int64_t i = 0; i < std::ssize(step.axes); ++i) {
    inverse.shape[i] = step.shape[step.axes[i]];
    inverse.axes[step.axes[i]] = i;
  }
  return inverse;
}

/// Undoes what preparing or comparing has done to the order of a tensor's values.
std::vector<Step> stepsFor(const TensorInfo& info, const TensorInfo* source) {
  std::vector<Step> steps;
  if (info.turned) {
    steps.push_back(inverseOf({info.turn->sourceShape, info.turn->axes}));
  } else if (info.turn && source != nullptr && !source->turn) {
    // A comparison transposes a matrix by making it one that would be turned.
    steps.push_back({info.turn->sourceShape, info.turn->axes});
  }
  if (const std::int64_t heads = info.rotaryHeads; heads > 0) {
    const std::int64_t rows = info.shape[0];
    steps.push_back({{heads, rows / heads / 2, 2, info.elements() / rows}, {0, 2, 1, 3}});
  }
  return steps;
}

/// Where the weight that `step` brings to `position` lay before.
std::int64_t positionBefore(const Step& step, std::int64_t position) {
  std::vector<std::int64_t> index(step.shape.size());
  for (std::size_t i = index.size(); i-- > 0;) {
    index[step.axes[i]] = position % step.shape[step.axes[i]];
    position /= step.shape[step.axes[i]];
  }
  for (std::size_t i = 0; i < index.size(); ++i) position = position * step.shape[i] + index[i];
  return position;
}

/// Values in a wrong order would make another network, and its figures would look plausible.
bool restoresOrder(const PreparedModel& model, const NetworkTensor& tensor, const Model& checkpoint,
                   std::size_t source) {
  const auto bitsAt = [](const Model& of, std::size_t index, std::int64_t weight) {
    return std::bit_cast<std::uint32_t>(floatsOf(of, index, {weight, weight + 1}).front());
  };
  const std::int64_t count = checkpoint.tensors()[source].elements();
  if (model.tensors()[tensor.prepared].elements() != count) return false;
  constexpr std::int64_t kSamples = 7;
  for (std::int64_t sample = 1; sample <= kSamples && count > 0; ++sample) {
    const std::int64_t position = (count / (kSamples + 2) * sample + sample) % count;
    const std::int64_t before = tensor.preparedPositionOf(position);
    if (bitsAt(model, tensor.prepared, before) != bitsAt(checkpoint, source, position))
      return false;
  }
  return true;
}

void addPart(NetworkTensor part, NetworkTensor whole, std::vector<NetworkTensor>& tensors) {
  if (tensors.empty() || tensors.back().name != whole.name) tensors.push_back(std::move(whole));
  tensors.back().prepared = part.prepared;
  tensors.back().parts.push_back(std::move(part));
}

}  // namespace

std::int64_t NetworkTensor::preparedPositionOf(std::int64_t position) const {
  for (std::size_t i = steps.size(); i-- > 0;) position = positionBefore(steps[i], position);
  return position;
}

std::vector<NetworkTensor> networkTensorsOf(const PreparedModel& model) {
  const std::shared_ptr<const Model> checkpoint = withSourceAxes(model.opened().weights());
  requireDecoded(checkpoint->catalogue());
  const ModelSpec& spec = specOf(model.opened().catalogue());
  std::vector<NetworkTensor> tensors;
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    const TensorInfo& info = model.tensors()[i];
    if (info.type == DataType::Other) continue;
    if (const auto whole = checkpoint->find(info.partOf); whole && !info.partOf.empty()) {
      addPart({.shape = info.sourceShape(), .prepared = i, .steps = stepsFor(info, nullptr)},
              {spec.unwrapped(info.partOf), checkpoint->tensors()[*whole].shape}, tensors);
      continue;
    }
    const std::optional<std::size_t> source = checkpoint->find(info.name);
    const TensorInfo* own = source ? &checkpoint->tensors()[*source] : nullptr;
    const NetworkTensor& tensor = tensors.emplace_back(
        NetworkTensor{std::string(spec.unwrapped(info.name)), own ? own->shape : info.sourceShape(),
                      isFloating(info.type) ? DataType::F32 : info.type, i, stepsFor(info, own)});
    if (source && isFloating(info.type) && !info.rearranged.empty() &&
        !restoresOrder(model, tensor, *checkpoint, *source)) {
      throw FileError(model.catalogue().subject(),
                      "cannot be run: " + inQuotes(info.name) +
                          " is rearranged in a way that cannot be undone");
    }
  }
  return tensors;
}

}  // namespace quantscope
