#include "kernels/cuda/quantize.cuh"

namespace quantscope::cuda {

void launchEncode(const Codec& codec, const Launch& launch, cudaStream_t stream) {
  launchForCoding<Encoding>(codec, launch, stream);
}

void launchAnalyze(const Codec& codec, const Launch& launch, cudaStream_t stream) {
  launchForCoding<Analysis>(codec, launch, stream);
}

}  // namespace quantscope::cuda
