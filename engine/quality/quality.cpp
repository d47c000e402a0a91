#include "engine/quality/quality.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace quantscope {
namespace {

constexpr std::array kKlLimits{0.01, 0.05, 0.2, 0.7};
constexpr std::array kCosineLimits{0.001, 0.005, 0.02, 0.1};

std::optional<double> meanOf(const std::vector<double>& values) {
  if (values.empty()) return std::nullopt;
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

std::optional<double> perplexityOf(const std::vector<double>& likelihoods) {
  const std::optional<double> mean = meanOf(likelihoods);
  return mean ? std::optional(std::exp(-*mean)) : std::nullopt;
}

/// The decimals that show three digits of `divergence`.
int decimalsFor(double divergence) {
  constexpr int kMost = 9;
  if (divergence <= 0) return 0;
  return std::clamp(2 - static_cast<int>(std::floor(std::log10(divergence))), 1, kMost);
}

}  // namespace

Quality qualityOf(const Scores& scores, Figure figure) {
  Quality quality{.figure = figure,
                  .divergence = meanOf(scores.divergences).value_or(0),
                  .top1Agreement = meanOf(scores.agreements),
                  .perplexity = perplexityOf(scores.likelihoods),
                  .originalPerplexity = perplexityOf(scores.originalLikelihoods),
                  .scored = std::ssize(scores.divergences)};
  const auto count = static_cast<double>(quality.scored);
  double squares = 0;
  for (const double one : scores.divergences) squares += std::pow(one - quality.divergence, 2);
  quality.standardError = std::sqrt(squares / count / std::max(count - 1, 1.0));

  // Interpolated between the two nearest ranks, as in NumPy and llama-perplexity.
  std::vector<double> sorted = scores.divergences;
  std::ranges::sort(sorted);
  const double rank = 0.99 * (count - 1);
  const auto below = static_cast<std::size_t>(rank);
  quality.p99 = std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                          rank - std::floor(rank));
  return quality;
}

Verdict verdictOf(const Quality& quality) {
  constexpr std::array kTitles{"Nearly identical", "Slightly changed", "Noticeably changed",
                               "Clearly worse", "Badly damaged"};
  const auto& limits = quality.figure == Figure::Kl ? kKlLimits : kCosineLimits;
  const auto band = std::ranges::upper_bound(limits, quality.divergence) - limits.begin();
  return {static_cast<int>(band), quality.divergence == 0 ? "Identical" : kTitles.at(band)};
}

double soundLimitOf(Figure figure) { return (figure == Figure::Kl ? kKlLimits : kCosineLimits)[2]; }

std::string titleOf(Figure figure) {
  return figure == Figure::Kl ? "KL divergence" : "Cosine similarity";
}

std::string formatDivergence(Figure figure, double divergence) {
  return fmt::format("{:.{}f}", figure == Figure::Kl ? divergence : 1 - divergence,
                     decimalsFor(divergence));
}

std::string formatQuality(const Quality& quality) {
  std::string mean = formatDivergence(quality.figure, quality.divergence);
  if (quality.divergence <= 0) return mean;
  return fmt::format("{} ± {:.{}f}", mean, quality.standardError, decimalsFor(quality.divergence));
}

}  // namespace quantscope
