#pragma once

#include <span>
#include <vector>

#include "engine/planner/planner.h"
#include "engine/targets/target.h"

namespace quantscope {

/// Those of the target's smallCandidates that a plan within the constraints' budget might use.
/// It reads no weights.
std::vector<Scheme> smallCandidatesFor(const PreparedModel& model, const Target& target,
                                       const Constraints& constraints);

/// Whether the preset's usual scheme is a small candidate that is not among those `measured`.
bool isFarTooSmall(const Recipe& preset, const Target& target,
                   std::span<const OptionalScheme> measured);

}  // namespace quantscope
