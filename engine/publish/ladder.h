#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/planner/budget.h"
#include "engine/targets/target.h"

/// A ladder is the files of a publication, from small to large, and each of them is a rung.
namespace quantscope {

/// It has a preset, a budget or a recipe.
struct Rung {
  std::string label;  ///< What its file is named after, as "Q4_K_M" or "MIX-300MB".
  std::string preset;
  std::optional<Budget> budget;
  std::optional<Recipe> recipe;

  bool operator==(const Rung&) const = default;
};

/// Reads a preset of the target, a scheme that it holds, or what parseBudget does. Throws
/// SchemeError or BudgetError.
Rung parseRung(std::string_view text, const Target& target);

Rung rungOf(const Budget& budget);

/// What parseRung reads for three files at most: of about four bits, five or six, and eight.
std::vector<std::string> suggestedLadder(const Target& target);

/// The one that most users of such a model can run.
const Target& formatToPublish(const ModelPointer& model, Task& task);

/// Without headers, the size of the smallest plan that a prepared model can have.
std::int64_t leastPlannedBytes(const PreparedModel& model, const Target& target);

}  // namespace quantscope
