#include "kernels/products/open_blas.h"

#include <tbb/task_arena.h>

#include <algorithm>
#include <new>
#include <vector>

#include "kernels/platform/resources.h"

namespace quantscope {
namespace {

/// OpenBLAS maps a buffer for each call that runs at once, keeps it for later calls, and retries
/// for ever if there is no room. So under a cap they are all claimed beforehand.
void claimBlasBuffers(const SharedLibrary& blas) {
  constexpr std::uint64_t kBufferBytes = std::uint64_t{144} << 20;
  auto* const take = blas.find<void*(int)>("blas_memory_alloc");
  auto* const putBack = blas.find<void(void*)>("blas_memory_free");
  if (!memoryCap() || take == nullptr || putBack == nullptr) return;
  const auto wanted = static_cast<std::size_t>(tbb::this_task_arena::max_concurrency());
  std::vector<void*> buffers;
  buffers.reserve(wanted);
  while (buffers.size() < wanted && !isMemoryShort(kBufferBytes)) buffers.push_back(take(0));
  std::ranges::for_each(buffers, putBack);
  if (buffers.size() < wanted) throw std::bad_alloc();
}

SharedLibrary loadOpenBlas() {
  if (isMemoryShort()) throw std::bad_alloc();
  // Our own threads share out the work. As it loads, it would start one for each other processor.
  std::optional<SharedLibrary> blas;
  onOneProcessor([&] {
    blas = SharedLibrary({"libopenblas.so.0", "libblas.so.3"},
                         "matrix products need OpenBLAS, which cannot be loaded");
  });
  if (auto* setThreads = blas->find<void(int)>("openblas_set_num_threads")) setThreads(1);
  claimBlasBuffers(*blas);
  return *blas;
}

}  // namespace

const SharedLibrary& openBlas() {
  static const SharedLibrary library = loadOpenBlas();
  return library;
}

}  // namespace quantscope
