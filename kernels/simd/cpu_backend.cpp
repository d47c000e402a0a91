#include "kernels/backend.h"

namespace quantscope {

std::unique_ptr<Backend> makeCpuBackend(int /*threads*/) { return makeReferenceBackend(); }

}  // namespace quantscope
