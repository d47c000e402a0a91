#pragma once

#include "kernels/schemes/family.h"

namespace quantscope {

/// Each weight rounded to the floating-point type Format::castTo, with no scale.
extern const SchemeFamily kCasts;

}  // namespace quantscope
