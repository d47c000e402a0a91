#include "engine/targets/rows.h"

namespace quantscope {

std::vector<Target> frameworkTargets() { return {}; }

}  // namespace quantscope
