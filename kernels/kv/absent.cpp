#include "kernels/backend.h"
#include "kernels/kv/paged_cache.h"

namespace quantscope {

std::unique_ptr<KvWriter> makeCudaKvWriter() {
  throw DeviceError("this build has no CUDA back end, as it was made without nvcc");
}

}  // namespace quantscope
