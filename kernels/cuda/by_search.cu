#include "kernels/cuda/blocks.cuh"

namespace quantscope::cuda {
namespace {

template <typename Coder>
using SearchPolicy = BlockPolicy<Coder, Method::Search>;

template <typename Pass>
void launchAs(const SchemeConstants& constants, const Launch& launch, cudaStream_t stream) {
  using E4M4Policy = BlockPolicy<CodebookCoder, Method::SearchE4M4>;
  if (constants.codec.scaleType == ScaleType::E4M4) {
    return launchKernel<E4M4Policy, Pass>(constants, launch, stream);
  }
  launchForCoding<SearchPolicy, Pass>(constants, launch, stream);
}

}  // namespace

void launchBySearch(Measures measures, const SchemeConstants& constants, const Launch& launch,
                    cudaStream_t stream) {
  if (measures == Measures::Nothing) return launchAs<Encoding>(constants, launch, stream);
  if (measures == Measures::Statistics) return launchAs<Analysis>(constants, launch, stream);
  launchForCoding<SearchPolicy, Summing>(constants, launch, stream);
}

}  // namespace quantscope::cuda
