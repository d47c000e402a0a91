#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/runner/runner.h"

namespace quantscope {

/// What both models gave, with an element for each scored token, picture or text. A kind of model
/// that lacks a column leaves it empty. Logarithms are natural.
struct Scores {
  /// KL(p ‖ q) = Σ p · (log p − log q), where p is the original's prediction; or 1 − cosine.
  std::vector<double> divergences;
  std::vector<double> agreements;  ///< 1 where both find the same token or class the likeliest.
  std::vector<double> originalLikelihoods;  ///< The log-probability of the token that follows,
  std::vector<double> likelihoods;          ///< and the same by the quantized model.
};

/// How far a quantized model's outputs lie from the original's.
struct Quality {
  Figure figure = Figure::Kl;
  double divergence = 0;     ///< The mean.
  double standardError = 0;  ///< s / √n
  double p99 = 0;
  std::optional<double> top1Agreement;  ///< From 0 to 1.
  std::optional<double> perplexity;     ///< exp(−mean log-likelihood)
  std::optional<double> originalPerplexity;
  std::int64_t scored = 0;
};

/// There is at least one score.
Quality qualityOf(const Scores& scores, Figure figure);

/// A band of divergence, in plain words. docs/quality.md has the reasons for the limits.
struct Verdict {
  int band = 0;       ///< From 0, the best, to 4.
  std::string title;  ///< As "Slightly changed".
};

Verdict verdictOf(const Quality& quality);

/// A model is sound below this divergence, and from there on "clearly worse".
double soundLimitOf(Figure figure);

/// "KL divergence" or "Cosine similarity".
std::string titleOf(Figure figure);

/// As users read the figure: "0.0431", or for 1 − cosine the cosine, "0.99871".
std::string formatDivergence(Figure figure, double divergence);

/// With its standard error: "0.0431 ± 0.0020".
std::string formatQuality(const Quality& quality);

}  // namespace quantscope
