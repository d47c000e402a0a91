#pragma once

#include <vector>

#include "engine/targets/target.h"

/// The parts of the target table.
namespace quantscope {

std::vector<Target> containerTargets();
std::vector<Target> ggufTargets();
std::vector<Target> frameworkTargets();

}  // namespace quantscope
