#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"

namespace quantscope {

/// Tensors that a runtime loads only if those that are quantized have one scheme.
struct UniformSet {
  std::vector<std::size_t> tensors;
  std::string reason;  ///< Goes before the name of the tensor whose scheme they get.
};

/// What analysis has to know of the target that a model is prepared for.
class AssignmentPolicy {
 public:
  virtual ~AssignmentPolicy() = default;

  /// Throws SchemeError, with the reason and the nearest scheme, unless the target holds them all.
  virtual void requireAccepted(const PreparedModel& model, const Recipe& recipe) const = 0;

  /// Whether biases and norms get the scheme too, whatever the default rule says.
  virtual bool givesAllOneScheme(const PreparedModel& model) const = 0;

  virtual Scheme usualScheme(const PreparedModel& model) const = 0;

  /// What becomes of a tensor for which the recipe and the default rule ask for `wanted`, which the
  /// target accepts. See assignment.h for the parts.
  virtual Assignment assign(const TensorInfo& tensor, const Scheme& wanted) const = 0;

  /// Why only a rule or a preset gives the tensor that scheme. Empty if a default does too.
  virtual std::string whyOnlyOnRequest(const TensorInfo& /*tensor*/,
                                       const Scheme& /*wanted*/) const {
    return {};
  }

  virtual std::span<const UniformSet> uniformSets() const { return {}; }

  /// Whether the export holds decoded values, rounded to each tensor's type, instead of codes.
  virtual bool storesDecoded() const { return false; }

  /// How much each column's error counts for a `search` in a tensor that has no calibration, as far
  /// as the weights tell. Empty where all count alike. Throws FileError.
  virtual std::vector<float> presumedImportance(const PreparedModel& /*model*/,
                                                std::size_t /*tensor*/) const {
    return {};
  }
};

}  // namespace quantscope
