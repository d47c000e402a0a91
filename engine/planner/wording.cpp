#include "engine/planner/wording.h"

#include <fmt/core.h>

#include <cmath>

#include "engine/analysis/meters/measure.h"
#include "engine/text.h"

namespace quantscope {
namespace {

bool isHarmful(const Quality& quality) {
  return quality.divergence >= soundLimitOf(quality.figure);
}

}  // namespace

std::string formatAtLeast(std::int64_t bytes) {
  std::string text = formatBytes(bytes);
  for (std::int64_t more = bytes; parseSize(text) < bytes;)
    text = formatBytes(more += 1 + bytes / 2000);
  return text;
}

std::string compareWithUniform(const Planner& planner, const Cost& cost, std::int64_t tensorBytes) {
  const Baseline* uniform = planner.bestUniformWithin(tensorBytes);
  if (!uniform || cost.loss <= 0) return {};
  const double saved = std::floor(100 * (1 - cost.loss / uniform->cost.loss));
  if (saved < 1) return {};
  return fmt::format("{:.0f}% less than {}, the best single scheme that fits", saved,
                     uniform->name);
}

std::string compareWithRivals(const MeasuredPlan& measured) {
  const Contestant& winner = measured.winner();
  if (winner.kind)
    return winner.name + " measured better than the planner's mixtures, so it is the plan";
  std::string text;
  for (const Baseline::Kind kind : {Baseline::Kind::Preset, Baseline::Kind::Uniform}) {
    const Contestant* rival = measured.rival(kind);
    if (!rival || rival->divergence() <= 0) continue;
    const double saved = std::floor(100 * (1 - winner.divergence() / rival->divergence()));
    text += text.empty() ? "measured " : " and ";
    text += (saved < 1 ? "the same as " : fmt::format("{:.0f}% less than ", saved)) + rival->name;
  }
  return text;
}

std::string damageWarning(const Quality& measured) {
  if (!isHarmful(measured)) return {};
  const Verdict verdict = verdictOf(measured);
  return fmt::format("under this plan the model is {}, with a {} of {}; give it more room",
                     lowerCased(verdict.title),
                     measured.figure == Figure::Kl ? "KL divergence" : "cosine similarity",
                     formatDivergence(measured.figure, measured.divergence));
}

std::string damageWarning(const Cost& cost) {
  if (!isHarmful({.divergence = cost.loss})) return {};
  const Verdict verdict = verdictOf({.divergence = cost.loss});
  return fmt::format(
      "the plan was not run, and its loss of {:.3g} suggests that the model is {}; try it before "
      "you rely on it",
      cost.loss, lowerCased(verdict.title));
}

std::string damageWarning(const Planner& planner, const Budget& budget, const Cost& cost,
                          const std::optional<Quality>& measured) {
  std::string warning = measured ? damageWarning(*measured) : damageWarning(cost);
  if (warning.empty() || budget.divergence) return warning;
  const std::optional<std::int64_t> least = leastSoundBytes(
      planner, measured ? Anchor{cost.loss, measured->divergence, measured->figure} : Anchor());
  if (!least) return warning;
  const double bits =
      8 * static_cast<double>(*least - planner.overhead()) / static_cast<double>(planner.weights());
  return warning + ". The smallest budget that should be sound is " +
         (budget.bits ? fmt::format("{:.2f} bits", std::ceil(100 * bits) / 100)
                      : formatAtLeast(*least + budget.cacheBytes));
}

std::string damageWarning(const MemorySplit& split) {
  if (split.isSound()) return {};
  const std::string memory = formatBytes(split.memory);
  const Verdict verdict = verdictOf({.figure = split.figure, .divergence = split.best().expected});
  std::string warning = split.best().fits
                            ? fmt::format("in {} even the best split should leave the model {}",
                                          memory, lowerCased(verdict.title))
                            : fmt::format("the model and its cache do not fit into {}", memory);
  if (!split.leastSound) return warning;
  return fmt::format("{}. The least memory that should be sound is {}, with a cache of {}", warning,
                     formatAtLeast(split.leastSound->memory), split.leastSound->type->name);
}

std::string compareWithFile(const Quality& ours, const Quality& file) {
  const std::string theirs = "the file's " + formatDivergence(file.figure, file.divergence);
  if (file.divergence <= 0) return "no closer to the original than " + theirs;
  const double saved = std::trunc(100 * (1 - ours.divergence / file.divergence));
  if (saved == 0) return "the same as " + theirs;
  return fmt::format("{:.0f}% {} divergence than {}", std::abs(saved), saved > 0 ? "less" : "more",
                     theirs);
}

std::string describeLoss(const Planner& planner) {
  const Measure measure = measureOf(*planner.model());
  return std::string(titleOf(measure)) +
         (planner.expectsFeedback() ? " after error feedback" : "") +
         (measure == Measure::Divergence
              ? ", from the calibration's gradients"
              : ", weighted by constants from another model; a proxy for the model's quality");
}

std::string explainExcess(const Budget& budget, const Quality& closest) {
  return fmt::format(
      "no plan stays within a divergence of {}; the least that was measured is {:.3g}",
      budget.divergence.value(), closest.divergence);
}

std::string describeGap(const Plan& plan) {
  if (plan.optimal) return "the least loss of this size";
  return fmt::format("within {:.2f}% of the least loss of this size", 100 * plan.gap());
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
