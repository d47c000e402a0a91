#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/task.h"
#include "kernels/schemes/scheme.h"

namespace quantscope {

class Quantizer;

/// What one scheme does to a tensor, or to a model.
struct SweepPoint {
  std::int64_t bytes = 0;      ///< Every stored byte.
  std::int64_t keptBytes = 0;  ///< Those of tensors that are not quantized.
  std::int64_t weights = 0;    ///< From here on, only quantized tensors count.
  std::int64_t fallbacks = 0;  ///< Tensors whose shape gets them another scheme.
  double weightSquares = 0;
  double errorSquares = 0;
  double maxError = 0;
  std::optional<double> predictedKl;  ///< As in Measurements.

  double bitsPerWeight() const;

  /// Nothing where there is no error.
  std::optional<double> sqnrDb() const;

  void merge(const SweepPoint& other);
  bool operator==(const SweepPoint&) const = default;
};

/// Some tensors of a model under each of some schemes.
struct Sweep {
  struct Entry {
    Scheme scheme;
    SweepPoint model;                 ///< With all other tensors kept.
    std::vector<SweepPoint> tensors;  ///< In the order of Sweep::tensors.
    bool operator==(const Entry&) const = default;
  };

  std::vector<std::size_t> tensors;  ///< Ascending.
  std::vector<Entry> entries;

  /// Of `tensor`, or without one of the model. Null if that was not measured.
  const SweepPoint* find(const Scheme& scheme, std::optional<std::size_t> tensor = {}) const;

  bool operator==(const Sweep&) const = default;
};

/// The tensors that a recipe's default scheme reaches. `all` is that of the recipe.
std::vector<std::size_t> sweptTensors(const PreparedModel& model, bool all);

/// Measures in one pass over the weights. `tensors` ascend, and the model's target accepts
/// `schemes`. A trellis's errors are those of a preview. Throws as the Quantizer does.
Sweep runSweep(Quantizer& quantizer, const ModelPointer& model,
               std::span<const std::size_t> tensors, std::span<const Scheme> schemes, Task& task);

/// 6.02 dB a bit, from Shannon's distortion-rate function D = σ² · 2^(−2R): the best SQNR that any
/// quantizer reaches on independent normal values of one variance.
double gaussianBoundDb(double bitsPerWeight);

}  // namespace quantscope
