#include "engine/targets/rows.h"

namespace quantscope {

std::vector<Target> frameworkTargets() {
  return {bitsandbytesTarget(), compressedTensorsTarget(), uniqTarget(), xgboostTarget(),
          simulatedTarget()};
}

}  // namespace quantscope
