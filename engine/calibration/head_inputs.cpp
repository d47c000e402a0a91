#include "engine/calibration/head_inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/architecture/model_spec.h"
#include "engine/model/load_weights.h"

namespace quantscope {
namespace {

constexpr std::string_view kFinalNorm = "output_norm.weight";
constexpr std::int64_t kMostGains = 1 << 20;

/// The last layer changes the stream, so this much of the estimate is spread evenly.
constexpr double kEvenPart = 0.25;

/// Empty if the model has no such norm.
std::vector<double> squaredGains(const Model& model, std::string_view ggufName) {
  const auto norm = std::ranges::find_if(model.tensors(), [&](const TensorInfo& tensor) {
    return tensor.shape.size() == 1 && isFloating(tensor.type) && tensor.note.empty() &&
           tensor.elements() <= kMostGains &&
           specOf(model.catalogue()).ggufNameOf(tensor.name) == ggufName;
  });
  if (norm == model.tensors().end()) return {};
  auto gains = floatsOf<double>(model, norm - model.tensors().begin(), {0, norm->elements()});
  for (double& gain : gains) gain *= gain;
  return gains;
}

double meanOf(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// importance = γ_final² · importance_up / γ_ffn², where γ are the norms' gains. Empty if the
/// tensors do not tell.
std::vector<float> importanceFromLastLayer(const Model& model, const Calibrations& calibrations) {
  using enum LayerRole;
  int last = -1;
  const Calibration* entry = nullptr;
  for (std::size_t i = 0; i < calibrations.size(); ++i) {
    const Place place = specOf(model.catalogue()).of(model.tensors()[i].name).place;
    const bool followsNorm = place.role == Up || place.role == GateUp || place.role == Router;
    if (!followsNorm || place.inExperts || place.depth < last) continue;
    if (place.depth > last) entry = nullptr;
    last = *place.depth;
    if (calibrations[i]) entry = calibrations[i].get();
  }
  if (!entry) return {};

  const std::vector<double> gains = squaredGains(model, kFinalNorm);
  std::vector<double> stream = squaredGains(model, fmt::format("blk.{}.ffn_norm.weight", last));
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

std::optional<std::size_t> headOf(const Model& model, const Calibrations& calibrations) {
  std::vector<const TensorInfo*> tensors;
  std::vector<bool> gotInputs;
  tensors.reserve(model.tensors().size());
  for (const TensorInfo& tensor : model.tensors()) tensors.push_back(&tensor);
  for (const auto& calibration : calibrations) gotInputs.push_back(calibration != nullptr);
  return specOf(model.catalogue()).headAmong(tensors, gotInputs);
}

void estimateHeadInputs(const Model& model, Calibrations& calibrations,
                        std::vector<std::string>& notices) {
  const std::optional<std::size_t> index = headOf(model, calibrations);
  if (!index || calibrations[*index]) return;
  const TensorInfo& head = model.tensors()[*index];
  if (!isFloating(head.type) || head.elements() == 0) return;
  std::vector<float> importance = importanceFromLastLayer(model, calibrations);
  if (std::ssize(importance) != head.shape.back()) return;
  calibrations[*index] =
      std::make_shared<const Calibration>(Calibration{.outputs = head.shape.front(),
                                                      .inputs = head.shape.back(),
                                                      .importance = std::move(importance),
                                                      .estimated = true,
                                                      .shares = {1}});
  notices.push_back(estimateNotice(head.name));
}

std::string estimateNotice(const std::string& head) {
  return "the importance of the head, " + head + ", is estimated from that of the last layer";
}

std::optional<double> guessHeadInputSquares(const Model& model) {
  // Σγ⁴ / mean(γ²): the largest gains meet the largest parts of the stream, taken as in proportion.
  const std::vector<double> gains = squaredGains(model, kFinalNorm);
  const double sum =
      std::inner_product(gains.begin(), gains.end(), gains.begin(), 0.0) / meanOf(gains);
  return std::isfinite(sum) ? std::optional(sum) : std::nullopt;
}

}  // namespace quantscope
