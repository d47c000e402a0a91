#pragma once

#include <span>
#include <vector>

#include "engine/planner/planner.h"

namespace quantscope {

/// The schemes of any analysis, as a plan lists its own.
std::vector<Plan::Part> mixtureOfResults(std::span<const ResultPointer> results);

}  // namespace quantscope
