#pragma once

#include <string>

#include "engine/planner/planner.h"

/// What the window and the command line both say of a plan.
namespace quantscope {

/// As "40% less than q5_0, the best single scheme that fits". Empty if there is none to beat.
std::string compareWithUniform(const Planner& planner, const Cost& cost, std::int64_t tensorBytes);

/// As "optimal; the bound is 0.02% lower".
std::string describeGap(const Plan& plan);

/// Why nothing fits, and what would. `smallest` is the plan that the budget got, and `exportBytes`
/// the size of its export.
std::string explainExcess(const Planner& planner, const Budget& budget, const Plan& smallest,
                          std::int64_t exportBytes);

}  // namespace quantscope
