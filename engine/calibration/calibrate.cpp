#include "engine/calibration/calibrate.h"

namespace quantscope {

void calibrate(Catalogue& /*heading*/, Contents& /*contents*/, Task& /*task*/) {}

}  // namespace quantscope
