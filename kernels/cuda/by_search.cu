#include "kernels/cuda/blocks.cuh"

namespace quantscope::cuda {
namespace {

template <typename Coder>
using SearchWalk = BlockWalk<Coder, Choice::Search>;

}  // namespace

void launchBySearch(Task task, const Plan& plan, const Launch& launch, cudaStream_t stream) {
  if (task == Task::Encode) return launchForCoding<SearchWalk, Encoding>(plan, launch, stream);
  if (task == Task::Analyze) return launchForCoding<SearchWalk, Analysis>(plan, launch, stream);
  launchForCoding<SearchWalk, Surveying>(plan, launch, stream);
}

}  // namespace quantscope::cuda
