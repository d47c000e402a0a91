#pragma once

#include <vector>

#include "engine/targets/target.h"

/// The parts of the target table.
namespace quantscope {

std::vector<Target> containerTargets();
std::vector<Target> ggufTargets();
std::vector<Target> frameworkTargets();

// The rows of the last.
Target bitsandbytesTarget();
Target compressedTensorsTarget();
Target uniqTarget();
Target xgboostTarget();
Target simulatedTarget();

}  // namespace quantscope
