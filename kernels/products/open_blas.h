#pragma once

#include "kernels/platform/shared_library.h"

namespace quantscope {

/// It holds LAPACK too, and works on the calling thread. Throws DeviceError.
const SharedLibrary& openBlas();

}  // namespace quantscope
