#include "engine/calibration/head_inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "engine/architecture/model_spec.h"
#include "engine/calibration/calibration.h"
#include "engine/model/float_conversion.h"

namespace quantscope {
namespace {

constexpr std::string_view kFinalNorm = "output_norm.weight";
constexpr std::int64_t kMostGains = 1 << 20;

/// The last layer changes the stream, so this much of the estimate is spread evenly.
constexpr double kEvenPart = 0.25;

bool isNorm(const ModelSpec& spec, const TensorInfo& tensor, std::string_view ggufName) {
  return tensor.shape.size() == 1 && isFloating(tensor.type) && tensor.note.empty() &&
         tensor.elements() <= kMostGains && spec.ggufNameOf(tensor.name) == ggufName;
}

std::vector<double> squaredGains(const TensorInfo& norm,
                                 const std::function<void(std::span<std::byte>)>& read) {
  std::vector<std::byte> stored(norm.readableBytes());
  read(stored);
  std::vector<double> gains(norm.elements());
  convertFloats(norm.type, stored, DataType::F64, std::as_writable_bytes(std::span(gains)).data());
  for (double& gain : gains) gain *= gain;
  return gains;
}

std::vector<double> squaredGains(const Contents& contents, std::string_view ggufName) {
  for (const StoredTensor& tensor : contents.tensors) {
    if (!isNorm(specOf(contents), tensor.info, ggufName)) continue;
    return squaredGains(tensor.info, [&](std::span<std::byte> out) { tensor.values.read(0, out); });
  }
  return {};
}

double meanOf(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

TensorInfo* headOf(Contents& contents) {
  std::vector<const TensorInfo*> tensors;
  tensors.reserve(contents.tensors.size());
  for (const StoredTensor& tensor : contents.tensors) tensors.push_back(&tensor.info);
  const std::optional<std::size_t> head = specOf(contents).headAmong(tensors);
  return head ? &contents.tensors[*head].info : nullptr;
}

/// Empty if it cannot be estimated.
std::vector<float> headImportance(const Contents& contents) {
  using enum LayerRole;
  int last = -1;
  const Calibration* entry = nullptr;
  for (const StoredTensor& tensor : contents.tensors) {
    const Place place = specOf(contents).of(tensor.info.name).place;
    const bool followsNorm = place.role == Up || place.role == GateUp || place.role == Router;
    if (!followsNorm || place.inExperts || place.depth < last) continue;
    if (place.depth > last) entry = nullptr;
    last = *place.depth;
    if (tensor.info.calibration) entry = tensor.info.calibration.get();
  }
  if (!entry) return {};

  const std::vector<double> gains = squaredGains(contents, kFinalNorm);
  std::vector<double> stream = squaredGains(contents, fmt::format("blk.{}.ffn_norm.weight", last));
  if (stream.size() != gains.size() || stream.size() != entry->importance.size()) return {};
  for (std::size_t i = 0; i < stream.size(); ++i) {
    stream[i] = stream[i] > 0 ? entry->importance[i] / stream[i] : 1;
  }
  // A normalized stream has a mean square of one, or near it behind a bias. If this has not, the
  // model's norms are not what their names suggest.
  const double mean = meanOf(stream);
  const bool plausible = mean > 0.25 && mean < 4;
  if (!plausible) return {};

  std::vector<float> importance(gains.size());
  for (std::size_t i = 0; i < gains.size(); ++i) {
    importance[i] = static_cast<float>(gains[i] * std::lerp(stream[i] / mean, 1, kEvenPart));
    if (!std::isfinite(importance[i])) return {};
  }
  return importance;
}

}  // namespace

void estimateHeadInputs(Contents& contents, std::vector<std::string>& notices) {
  TensorInfo* head = headOf(contents);
  if (!head || head->calibration || !isFloating(head->type) || head->elements() == 0) return;
  std::vector<float> importance = headImportance(contents);
  if (std::ssize(importance) != head->shape.back()) return;
  head->calibration =
      std::make_shared<const Calibration>(Calibration{.outputs = head->shape.front(),
                                                      .inputs = head->shape.back(),
                                                      .importance = std::move(importance),
                                                      .estimated = true,
                                                      .shares = {1}});
  notices.push_back(fmt::format(
      "the importance of the head, {}, is estimated from that of the last layer", head->name));
}

std::optional<double> guessHeadInputSquares(const Model& model) {
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    if (!isNorm(specOf(model.catalogue()), model.tensors()[i], kFinalNorm)) continue;
    const std::vector<double> gains =
        squaredGains(model.tensors()[i], [&](std::span<std::byte> out) { model.read(i, 0, out); });
    // The largest gains meet the largest parts of the stream: take both to be in proportion.
    const double sum =
        std::inner_product(gains.begin(), gains.end(), gains.begin(), 0.0) / meanOf(gains);
    if (std::isfinite(sum)) return sum;
  }
  return std::nullopt;
}

}  // namespace quantscope
