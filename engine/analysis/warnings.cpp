#include "engine/analysis/warnings.h"

#include <fmt/core.h>

#include <cmath>

#include "engine/analysis/stored_bit.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// bf16 reaches as far as f32 in half the bytes, and no type reaches further.
std::string widerScaleRemedy(const Scheme& scheme) {
  if (scheme.scale == ScaleType::BF16 || scheme.scale == ScaleType::F32) return {};
  for (const ScaleType scale : {ScaleType::BF16, ScaleType::F32}) {
    Scheme wider = scheme;
    wider.scale = scale;
    if (nearestScheme(wider) != wider) continue;
    return fmt::format(" {} has scales of a wider range.", shortName(wider));
  }
  return {};
}

/// Among casts, f32 reaches a little further than bf16.
std::string widerCastRemedy(const Layout& layout) {
  const PlaneType wider =
      layout.planes().front().type == PlaneType::F16 ? PlaneType::BF16 : PlaneType::F32;
  for (const SchemeType& type : schemeTable()) {
    const Layout other(defaultScheme(type), {});
    if (other.fieldWith(Role::Scale) || other.planes().front().type != wider) continue;
    return fmt::format(" {} has a wider range.", type.name);
  }
  return {};
}

void addRangeWarnings(std::vector<std::string>& warnings, const Scheme& scheme,
                      const Statistics& statistics) {
  const std::int64_t high = statistics.scalesSaturatedHigh;
  const std::int64_t low = statistics.scalesSaturatedLow;
  // Within its range a cast keeps at least 8 bits, which is over 40 dB.
  const bool underflows =
      scheme.scale == ScaleType::None && statistics.sqnrDb().value_or(INFINITY) < 40;
  if (high == 0 && low == 0 && !underflows) return;
  const Layout layout(scheme, {});
  if (!layout.fieldWith(Role::Scale)) {
    const std::string& type = scheme.type->name;
    const std::string problem =
        high == 0
            ? fmt::format(
                  "The weights are too small for {}, so they lose precision or become zero.", type)
            : fmt::format("{} {} clipped to the largest {} value.", formatCount(high, "weight"),
                          high == 1 ? "is" : "are", type);
    warnings.push_back(problem + widerCastRemedy(layout));
    return;
  }

  const auto warn = [&](std::int64_t count, std::string_view fate, std::string_view effect) {
    if (count == 0) return;
    const std::string subject = layout.fieldWith(Role::SubScale)
                                    ? "The scale of " + formatCount(count, "group")
                                    : formatCount(count, "scale");
    warnings.push_back(fmt::format("{} {} {} value, so {}.{}", subject, fate,
                                   toString(scheme.scale), effect, widerScaleRemedy(scheme)));
  };
  warn(high, "saturated at the largest", "large weights are clipped");
  // Most schemes hold such a scale at the smallest value, but some let it round to zero.
  warn(low, "fell below the smallest", "small weights lose precision or become zero");
}

}  // namespace

std::vector<std::string> warningsAbout(const TensorInfo& tensor, const TensorResult& result) {
  std::vector<std::string> warnings;
  if (result.profile && result.profile->nonFinite > 0) {
    const std::int64_t count = result.profile->nonFinite;
    warnings.push_back(fmt::format("{} {} NaN or infinite, so the tensor is kept as it is.",
                                   formatCount(count, "value"), count == 1 ? "is" : "are"));
  }
  const OptionalScheme& scheme = result.assignment.scheme;
  if (!scheme) return warnings;

  if (tensor.packed || tensor.dequantized) {
    warnings.push_back(fmt::format(
        "Already quantized as {}: the error is relative to weights that were rounded before.",
        tensor.typeName));
  }
  addRangeWarnings(warnings, *scheme, result.statistics);
  return warnings;
}

}  // namespace quantscope
