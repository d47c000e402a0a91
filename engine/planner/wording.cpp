#include "engine/planner/wording.h"

#include <fmt/core.h>

#include <cmath>

#include "engine/text.h"

namespace quantscope {

std::string compareWithUniform(const Planner& planner, const Cost& cost, std::int64_t tensorBytes) {
  const Baseline* uniform = planner.bestUniformWithin(tensorBytes);
  if (!uniform || cost.loss <= 0) return {};
  const double saved = std::floor(100 * (1 - cost.loss / uniform->cost.loss));
  if (saved < 1) return {};
  return fmt::format("{:.0f}% less than {}, the best single scheme that fits", saved,
                     uniform->name);
}

std::string describeGap(const Plan& plan) {
  return fmt::format("{}the bound is {:.3f}% lower", plan.optimal ? "optimal; " : "",
                     100 * plan.gap());
}

std::string explainExcess(const Planner& planner, const Budget& budget, const Plan& smallest,
                          std::int64_t exportBytes) {
  std::string text;
  if (budget.bits) {
    const double bits =
        8 * static_cast<double>(smallest.cost.bytes) / static_cast<double>(planner.weights());
    // Rounded up, so that the figure is itself a budget that fits.
    text = fmt::format("nothing fits into {} bits per weight; the smallest possible is {:.3f}",
                       *budget.bits, std::ceil(1000 * bits) / 1000);
  } else {
    const std::int64_t least = exportBytes + budget.cacheBytes;
    text = fmt::format("nothing fits into {}; the smallest possible is {} ({} bytes)",
                       formatBytes(budget.bytes), formatBytes(least), least);
    if (budget.cacheBytes > 0)
      text += ", of which the KV cache takes " + formatBytes(budget.cacheBytes);
  }
  if (planner.fixedBytes() > smallest.cost.bytes / 10) {
    text += fmt::format("; tensors that are pinned or always kept take {}",
                        formatBytes(planner.fixedBytes()));
  }
  return text;
}

}  // namespace quantscope
