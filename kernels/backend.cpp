#include "kernels/backend.h"

#include "kernels/copy_queue.h"

namespace quantscope {

std::unique_ptr<CopyQueue> Backend::makeCopyQueue() { return nullptr; }

}  // namespace quantscope
