#include "kernels/backend.h"

namespace quantscope {

#ifndef QUANTSCOPE_HAS_CUDA
std::unique_ptr<Backend> makeCudaBackend() {
  throw DeviceError("this build has no CUDA back end, as it was made without nvcc");
}
#endif

}  // namespace quantscope
