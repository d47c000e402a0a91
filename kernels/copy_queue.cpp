#include "kernels/copy_queue.h"

#include "kernels/backend.h"

namespace quantscope {

std::unique_ptr<CopyQueue> Backend::makeCopyQueue() { return nullptr; }

}  // namespace quantscope
