#pragma once

#include "kernels/platform/shared_library.h"

namespace quantscope {

/// It holds LAPACK too. Throws DeviceError.
inline const SharedLibrary& openBlas() {
  static const SharedLibrary library = [] {
    SharedLibrary blas({"libopenblas.so.0", "libblas.so.3"},
                       "matrix products need OpenBLAS, which cannot be loaded");
    // Our own threads share out the work, and its threads would only compete with them.
    if (auto* setThreads = blas.find<void(int)>("openblas_set_num_threads")) setThreads(1);
    return blas;
  }();
  return library;
}

}  // namespace quantscope
