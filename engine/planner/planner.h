#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/export/export.h"
#include "engine/planner/budget.h"
#include "engine/planner/cost_table.h"
#include "engine/planner/knapsack.h"
#include "engine/planner/rule_writer.h"

namespace quantscope {

/// What a plan must respect, beside its budget and the target that the model is prepared for.
struct Constraints {
  std::vector<Recipe::Rule> pins;  ///< The user's own rules. A plan's recipe starts with them.
  bool all = false;                ///< As Recipe::all.
  std::vector<Scheme> candidates;  ///< Empty for the target's. `keep` is always among them.
  std::string container;  ///< For a model without a target. Empty to fit any of our containers.
  bool small = true;      ///< Whether the target's smallCandidates may be used.
  /// If plans are wanted for this one only, those that are far too small for it are skipped.
  std::optional<Budget> budget;

  /// Whether a preset may stand in for a plan.
  bool allowPresets() const { return pins.empty() && candidates.empty(); }

  bool operator==(const Constraints&) const = default;
};

/// A setting to compare plans with.
struct Baseline {
  enum class Kind { Uniform, Preset };
  Kind kind = Kind::Uniform;
  std::string name;
  Cost cost;
  Recipe recipe;
};

struct Plan {
  /// The tensors that have one scheme.
  struct Part {
    std::string scheme;
    std::int64_t tensors = 0;
    std::int64_t bytes = 0;
  };

  Recipe recipe;
  std::vector<Part> mixture;  ///< The largest part first.
  Cost cost;                  ///< Of the tensors.
  double bound = 0;           ///< No mixture within the budget has less loss.
  bool optimal = true;        ///< Whether none has less than this one, for certain.
  bool fits = true;           ///< If not, this is the smallest plan.

  /// How far the loss lies above the bound, as a part of the loss.
  double gap() const { return cost.loss > 0 ? 1 - bound / cost.loss : 0; }
};

/// A plan with what its export would write.
struct CheckedPlan {
  Plan plan;
  ExportPlan exported;  ///< The largest, where there are several formats.
};

/// Measures each candidate scheme on each tensor, once. After that it finds the mixture with the
/// least loss (see sensitivity.h) for any budget in milliseconds, on any thread.
class Planner {
 public:
  enum class Presets { Skip, Measure };

  /// Throws what a Quantizer does, or SchemeError if the target refuses a pin or a candidate.
  /// With `shares` it plans for the errors that error feedback will leave.
  Planner(Quantizer& quantizer, ModelPointer model, Constraints constraints, Task& task,
          Presets presets = Presets::Skip, FeedbackShares shares = {}, Measuring measuring = {});

  Plan plan(const Budget& budget) const;

  /// The loss is quadratic in the errors, but coarse schemes also shrink the weights, which harms
  /// with the fourth power. So each loss counts 1 + `caution` · Σ(w − ŵ)² / Σw² times in the
  /// choice. The plan's cost and bound are those without caution.
  Plan planFor(std::int64_t tensorBytes, double caution = 0) const;

  /// One of baselines() as a plan, with the bound of its size.
  Plan planOf(const Baseline& baseline) const;

  /// As `plan`, but it lays the export out, so that `fits` rests on the exact size.
  CheckedPlan planChecked(Quantizer& quantizer, const Budget& budget, Task& task,
                          double caution = 0) const;

  /// Lays out the export of any plan, and finds whether it fits a budget of bytes or bits.
  CheckedPlan check(Quantizer& quantizer, Plan plan, const Budget& budget, Task& task) const;

  /// The costs of up to `count` plans, spread evenly over the logarithm of the size: from the
  /// smallest to that of the widest candidate below 16 bits. Sizes rise and losses fall.
  std::vector<Cost> frontier(int count, Task& task) const;

  /// What a budget leaves for the tensors. It may be negative. For a divergence it is the least at
  /// which the loss is within it.
  std::int64_t tensorBytesWithin(const Budget& budget) const;

  /// The loss of one result for each tensor, from any recipe.
  double lossOf(std::span<const ResultPointer> results) const;

  const ModelPointer& model() const { return model_; }
  const Constraints& constraints() const { return constraints_; }
  bool expectsFeedback() const { return !shares_.empty(); }

  /// Whether its losses come from a sample. Its sizes hold all the same.
  bool isEstimate() const { return table_.isEstimate(); }

  /// Each candidate as the default beside the pins, then llama.cpp's presets as they are.
  const std::vector<Baseline>& baselines() const { return baselines_; }

  /// Of the uniform settings that take at most `bytes`, the one with the least loss, or null.
  const Baseline* bestUniformWithin(std::int64_t bytes) const;

  /// The baselines of a kind that could stand in for a plan of `bytes`, the least loss first.
  std::vector<const Baseline*> rivalsWithin(std::int64_t bytes, Baseline::Kind kind) const;

  std::int64_t weights() const { return weights_; }

  /// At least what an export takes beyond its tensors.
  std::int64_t overhead() const { return overhead_; }

  /// Of the tensors that no plan changes, as they are pinned or always kept.
  std::int64_t fixedBytes() const { return fixedBytes_; }

 private:
  std::vector<Recipe> recipesToMeasure(Presets presets);
  std::vector<std::vector<Cost>> optionsOfSets(double caution = 0) const;
  std::int64_t mostBytes() const;
  std::int64_t leastBytesFor(double loss) const;
  std::int64_t excessOf(const ExportPlan& exported, const Budget& budget) const;
  double lossOfTensor(const TensorResult& result) const;
  Cost costOf(std::span<const std::size_t> picks) const;
  Recipe recipeFor(std::span<const std::size_t> picks) const;
  std::vector<Plan::Part> mixtureOf(std::span<const std::size_t> picks) const;

  /// Whether the candidate, as the default, gives a set what `pick` does, with no fall-back that a
  /// rule would avoid.
  bool serves(std::size_t candidate, std::size_t set, std::size_t pick) const;

  ModelPointer model_;
  Constraints constraints_;
  std::vector<const Target*> targets_;
  std::vector<OptionalScheme> candidates_;      ///< The defaults of the table's first recipes.
  std::vector<std::vector<std::size_t>> sets_;  ///< The knapsack's groups.
  Recipe pinned_;  ///< The pins, and rules that pass them on within a set.
  std::vector<Sensitivity> sensitivities_;
  FeedbackShares shares_;
  std::vector<Baseline> baselines_;
  CostTable table_;
  Knapsack knapsack_;
  std::vector<bool> open_;  ///< For each tensor, whether the choice of candidate changes it.
  RuleWriter ruleWriter_;
  std::int64_t overhead_ = 0;
  std::int64_t weights_ = 0;
  std::int64_t fixedBytes_ = 0;
};

}  // namespace quantscope
