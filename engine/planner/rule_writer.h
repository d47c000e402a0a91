#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/recipe/recipe.h"

namespace quantscope {

/// Writes rules that people can read: where it saves rules, one pattern stands for the same tensor
/// of every layer.
class RuleWriter {
 public:
  struct Wanted {
    OptionalScheme scheme;
    bool byDefault = true;  ///< Whether the tensor gets it without a rule.
  };

  RuleWriter() = default;

  /// `open` tells which tensors may be given rules. No rule will match any other.
  RuleWriter(const PreparedModel& model, const std::vector<bool>& open);

  /// `wanted` has one for each tensor. Each rule decides at least one.
  std::vector<Recipe::Rule> rulesFor(std::span<const Wanted> wanted) const;

 private:
  /// Open tensors whose names differ only in their numbers.
  struct Family {
    std::string pattern;  ///< Empty if it would match other tensors too.
    std::vector<std::size_t> members;
  };

  std::vector<Family> families_;
  std::vector<std::string> literals_;  ///< The pattern that matches only this tensor.
};

}  // namespace quantscope
