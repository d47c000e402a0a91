#include "engine/analysis/warnings.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/text.h"

namespace quantscope {
namespace {

/// bf16 reaches as far as f32 in half the bytes, and no type reaches further.
std::string widerScaleRemedy(Scheme scheme) {
  constexpr ScaleType kWidest[] = {ScaleType::BF16, ScaleType::F32};
  if (std::find(std::begin(kWidest), std::end(kWidest), scheme.scale) != std::end(kWidest)) {
    return {};
  }
  const std::vector<ScaleType>& accepted = scheme.type->scales;
  const auto* wider =
      std::find_first_of(std::begin(kWidest), std::end(kWidest), accepted.begin(), accepted.end());
  if (wider == std::end(kWidest)) return {};
  scheme.scale = *wider;
  return fmt::format(" {} has scales of a wider range.", toString(scheme));
}

std::string saturationWarning(const Scheme& scheme, std::int64_t count, std::string_view limit,
                              std::string_view effect) {
  return fmt::format("{} saturated at the {} {} value, so {}.{}", formatCount(count, "scale"),
                     limit, toString(scheme.scale), effect, widerScaleRemedy(scheme));
}

}  // namespace

std::vector<std::string> warningsAbout(const TensorInfo& tensor, const TensorResult& result) {
  std::vector<std::string> warnings;
  if (result.profile && result.profile->nonFinite > 0) {
    const std::int64_t count = result.profile->nonFinite;
    warnings.push_back(fmt::format("{} {} NaN or infinite, so the tensor is kept as it is.",
                                   formatCount(count, "value"), count == 1 ? "is" : "are"));
  }
  const Choice& scheme = result.assignment.scheme;
  if (!scheme) return warnings;

  if (tensor.packed || tensor.dequantized) {
    warnings.push_back(fmt::format(
        "Already quantized as {}: the error is relative to weights that were rounded before.",
        tensor.typeName));
  }
  if (const std::int64_t count = result.statistics.scalesSaturatedHigh; count > 0) {
    warnings.push_back(saturationWarning(*scheme, count, "largest", "large weights are clipped"));
  }
  if (const std::int64_t count = result.statistics.scalesSaturatedLow; count > 0) {
    warnings.push_back(
        saturationWarning(*scheme, count, "smallest", "small weights lose precision"));
  }
  return warnings;
}

}  // namespace quantscope
