#include "engine/targets/rows.h"

namespace quantscope {

std::vector<Target> ggufTargets() { return {}; }

}  // namespace quantscope
