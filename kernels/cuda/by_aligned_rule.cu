#include "kernels/cuda/aligned.cuh"

namespace quantscope::cuda {

bool launchByAlignedRule(Measures measures, const SchemeConstants& constants, const Launch& launch,
                         cudaStream_t stream) {
  if (measures == Measures::Nothing) return launchAligned<Encoding>(constants, launch, stream);
  return measures == Measures::Statistics && launchAligned<Analysis>(constants, launch, stream);
}

}  // namespace quantscope::cuda
