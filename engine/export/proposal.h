#pragma once

#include <vector>

#include "engine/targets/target.h"

namespace quantscope {

/// `recipe` with each scheme that the target lacks replaced by its own name for the same values, as
/// q4_0 is for int4, where it has one.
Recipe withCounterparts(Recipe recipe, const Target& target);

/// The formats to try, in order, for a user who has chosen none: first those that hold the recipe's
/// values. Only an export's plan tells whether a runtime loads it. `opened` is not prepared.
std::vector<const Target*> formatsToPropose(const Catalogue& opened, const Recipe& recipe);

}  // namespace quantscope
