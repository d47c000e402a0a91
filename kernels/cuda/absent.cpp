#include "kernels/backend.h"

namespace quantscope {

std::unique_ptr<Backend> makeCudaBackend() {
  throw DeviceError("this build has no CUDA back end, as it was made without nvcc");
}

}  // namespace quantscope
