#include "kernels/cuda/blocks.cuh"

namespace quantscope::cuda {
namespace {

template <typename Coder>
using SearchPolicy = BlockPolicy<Coder, Method::Search>;

}  // namespace

void launchBySearch(Measures measures, const SchemeConstants& constants, const Launch& launch,
                    cudaStream_t stream) {
  if (measures == Measures::Nothing)
    return launchForCoding<SearchPolicy, Encoding>(constants, launch, stream);
  if (measures == Measures::Statistics)
    return launchForCoding<SearchPolicy, Analysis>(constants, launch, stream);
  launchForCoding<SearchPolicy, Summing>(constants, launch, stream);
}

}  // namespace quantscope::cuda
