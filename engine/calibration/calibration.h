#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/model/model.h"

namespace quantscope {

/// Sample inputs of one matrix: some rows of a tensor in the activations file, one for each token.
struct Samples {
  std::size_t tensor = 0;
  Range rows;  ///< Empty for an expert that no token reached.
  bool operator==(const Samples&) const = default;
};

/// What is known of the inputs that a tensor multiplies. The tensor is `experts` matrices, one
/// after another, each [outputs, inputs].
struct Calibration {
  std::int64_t experts = 1;
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
  bool inputsFirst = false;  ///< Each matrix is [inputs, outputs] instead, as GPT-2 stores them.

  /// The mean square of each input, expert after expert. Never empty.
  std::vector<float> importance;
  bool estimated = false;  ///< From other layers', and so left out of a model's totals.

  /// Laid out as `importance`, and empty unless a calibration file has the tensor. An error Δ in
  /// the weights is predicted to add Σ fisher[input] · Δ² to the model's divergence, which is the
  /// KL or 1 − cosine. An expert's `shares` are in it already.
  std::vector<float> fisher;

  /// For each expert, its part of the tokens that the layer's experts got. One for a dense layer.
  std::vector<double> shares;

  std::shared_ptr<const Model> activations;  ///< Null if there are no samples.
  std::vector<Samples> samples;              ///< For each expert, or empty.
  std::int64_t sampleTokens = 0;             ///< The rows of all the layer's experts together.

  std::int64_t expertSize() const { return outputs * inputs; }

  /// The fewest consecutive weights that make up whole outputs.
  std::int64_t outputSpan() const { return inputsFirst ? expertSize() : inputs; }

  std::span<const float> importanceOf(std::int64_t expert) const {
    return std::span(importance).subspan(expert * inputs, inputs);
  }

  /// Empty if `fisher` is.
  std::span<const float> fisherOf(std::int64_t expert) const {
    return std::span(fisher).subspan(fisher.empty() ? 0 : expert * inputs,
                                     fisher.empty() ? 0 : inputs);
  }

  /// The input that a weight of the tensor multiplies.
  std::int64_t inputOf(std::int64_t weight) const {
    return inputsFirst ? weight / outputs % inputs : weight % inputs;
  }

  float importanceAt(std::int64_t weight) const {
    return importance[weight / expertSize() * inputs + inputOf(weight)];
  }
};

/// By tensor, with null for those that have none. Empty for a model without calibration.
using Calibrations = std::vector<std::shared_ptr<const Calibration>>;

}  // namespace quantscope
