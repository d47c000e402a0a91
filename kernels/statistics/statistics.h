#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/numbers/exact_sum.h"
#include "kernels/statistics/histogram.h"

namespace quantscope {

/// What is known of weights before any scheme is chosen. All but the counts leave out NaN and Inf.
struct Profile {
  std::int64_t count = 0;
  std::int64_t nonFinite = 0;
  float minimum = 0;  ///< Both are zero when no weight is finite.
  float maximum = 0;
  double sumSquares = 0;
  Histogram values;

  void merge(const Profile& other);
};

/// What quantizing did to some weights w, where ŵ is what the stored bytes decode to.
/// Merging the chunks of a tensor gives the tensor's; merging tensors gives the model's.
struct Statistics {
  std::int64_t count = 0;
  double weightSquares = 0;     ///< Σw²
  double errorSquares = 0;      ///< Σ(w − ŵ)²
  double decodedSquares = 0;    ///< Σŵ²
  double products = 0;          ///< Σwŵ
  double maxError = 0;          ///< Largest |w − ŵ|.
  std::int64_t maxErrorAt = 0;  ///< The first weight of the tensor that has it.

  Histogram errors;                   ///< Of w − ŵ.
  Histogram scales;                   ///< Of the stored scales' magnitudes.
  std::vector<std::int64_t> codeUse;  ///< By code. Emptied by merging different numbers of codes.

  std::int64_t zeroScales = 0;  ///< Blocks that need no scale, as all their weights are equal or 0.
  std::int64_t scalesSaturatedHigh = 0;  ///< Held at the type's largest: weights were clipped.
  std::int64_t scalesSaturatedLow = 0;   ///< Held at its smallest instead of rounding to zero.

  double mse() const;

  /// 10·log10(Σw² / Σ(w − ŵ)²), or nothing where there is no error.
  std::optional<double> sqnrDb() const;
  double cosineSimilarity() const;

  /// The |w − ŵ| below which `fraction` of the errors lie, within 1/16 of its value.
  double errorPercentile(double fraction) const;

  /// Of equal largest errors, the one already here stays.
  void merge(const Statistics& other);
};

/// What a back end measures while it quantizes. The last two are in units of 1 / Fit::perUnit.
enum class Measures {
  Nothing,
  Statistics,
  Error,        ///< Σ importance · (w − ŵ)²
  BlockMaxima,  ///< The sum of each block's largest magnitude.
};

/// What it has measured of a chunk, or of a part of one.
struct ChunkFigures {
  Statistics statistics;
  ExactSum sum;

  void merge(const ChunkFigures& other) {
    statistics.merge(other.statistics);
    sum.add(other.sum);
  }
};

}  // namespace quantscope
