#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/planner/planner.h"
#include "engine/quality/evaluation.h"

/// The planner's loss only predicts. Here the model is run, and what measures best is the plan.
namespace quantscope {

/// A setting that was run.
struct Contestant {
  std::optional<Baseline::Kind> kind;  ///< Nothing for one of the planner's mixtures.
  std::string name;                    ///< As "Q4_K_M" or "mixture".
  Plan plan;
  Evaluation evaluation;

  double divergence() const { return evaluation.quality.divergence; }
};

struct MeasuredPlan {
  /// The winner. For a budget of divergence, it `fits` if it was measured within that, and is else
  /// the most exact.
  CheckedPlan checked;
  std::vector<Contestant> contestants;  ///< In the order in which they ran.
  std::size_t winnerIndex = 0;

  const Contestant& winner() const { return contestants[winnerIndex]; }

  /// The best of a kind that measured no better than the winner, which it may be. Null if none did.
  const Contestant* rival(Baseline::Kind kind) const;
};

/// Runs the model under a recipe.
using Judge = std::function<Evaluation(const Recipe&, Task&)>;

/// Runs the planner's mixture beside the best single scheme and preset of its size, and beside more
/// cautious mixtures. Throws what the judge or a Quantizer does.
MeasuredPlan holdContest(const Planner& planner, const Budget& budget, const Judge& judge,
                         Quantizer& quantizer, Task& task);

}  // namespace quantscope
