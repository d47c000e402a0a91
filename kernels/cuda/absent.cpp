#include "kernels/device.h"

namespace quantscope {

std::unique_ptr<Device> makeCudaDevice() {
  throw DeviceError("this build has no CUDA back end, as it was made without nvcc");
}

}  // namespace quantscope
