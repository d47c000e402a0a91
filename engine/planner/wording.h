#pragma once

#include <string>

#include "engine/planner/contest.h"
#include "engine/planner/memory_split.h"

/// What the window and the command line both say of a plan.
namespace quantscope {

/// Rounded up, so that the text is itself a budget that suffices.
std::string formatAtLeast(std::int64_t bytes);

/// As "40% less than q5_0, the best single scheme that fits". Empty if there is none to beat.
std::string compareWithUniform(const Planner& planner, const Cost& cost, std::int64_t tensorBytes);

/// As "measured 31% less than Q4_K_M and 52% less than q4_k", or that one of them has won. Empty if
/// neither kind fits.
std::string compareWithRivals(const MeasuredPlan& measured);

/// That the plan harms the model, or nothing.
std::string damageWarning(const Quality& measured);

/// The same for a plan that was not run, by its loss.
std::string damageWarning(const Cost& cost);

/// Either of those for a plan of `cost`, with the smallest budget like this one that is sound.
std::string damageWarning(const Planner& planner, const Budget& budget, const Cost& cost,
                          const std::optional<Quality>& measured);

/// That no split gives a sound model, and the least memory that would. Empty if one does.
std::string damageWarning(const MemorySplit& split);

/// As "31% less than the file's 0.0431".
std::string compareWithFile(const Quality& ours, const Quality& file);

/// What the loss rests on, as "predicted KL divergence, from the calibration's gradients".
std::string describeLoss(const Planner& planner);

/// Why a plan misses its budget of divergence.
std::string explainExcess(const Budget& budget, const Quality& closest);

/// As "within 0.02% of the least loss of this size". It says nothing of the quality.
std::string describeGap(const Plan& plan);

/// Why nothing fits, and what would. `smallest` is the plan that the budget got, and `exportBytes`
/// the size of its export.
std::string explainExcess(const Planner& planner, const Budget& budget, const Plan& smallest,
                          std::int64_t exportBytes);

}  // namespace quantscope
