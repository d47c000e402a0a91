#include "kernels/cuda/even.cuh"

namespace quantscope::cuda {

bool launchByEvenRule(Task task, const Plan& plan, const Launch& launch, cudaStream_t stream) {
  if (task == Task::Encode) return launchEvenly<Encoding>(plan, launch, stream);
  return task == Task::Analyze && launchEvenly<Analysis>(plan, launch, stream);
}

}  // namespace quantscope::cuda
