#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/targets/target.h"

/// The few choices that lead a newcomer from a model to its export.
namespace quantscope {

struct TargetOffer {
  const Target* target = nullptr;
  std::string runtimes;  ///< That load this model in its usual size, as "vLLM, transformers".

  /// The first of them.
  std::string runtime() const { return runtimes.substr(0, runtimes.find(',')); }
};

/// As TargetOffer::runtimes, for a model that is not prepared. Empty if none is known to load it.
std::string runtimesOfUsualSize(const ModelPointer& opened, const Target& target, Task& task);

/// The targets in which some runtime is known to load the model, the most used first.
std::vector<TargetOffer> targetsOfferedFor(const ModelPointer& model, Task& task);

struct SizeOffer {
  std::string name;  ///< Of a preset or a scheme.
  Recipe recipe;
  std::int64_t bytes = 0;  ///< Of the tensors.
  bool isUsual = false;
};

/// The preset or scheme to start with. `target` may be null.
std::string usualSizeOf(const Target* target);

/// A handful of recipes for the model's target, the largest first. It reads no weights.
std::vector<SizeOffer> sizesOfferedFor(const ModelPointer& prepared);

}  // namespace quantscope
