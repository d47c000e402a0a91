#pragma once

#include "kernels/cuda/memory.h"
#include "kernels/families/trellis/tile_search.h"

#include "kernels/device.h"

namespace quantscope::cuda {

/// Searches tiles that lie on the device, and keeps the memory for that.
class ViterbiLauncher {
 public:
  void launch(const std::int16_t* targets, std::int64_t tiles, int bits, std::uint32_t* rings,
              cudaStream_t stream);

 private:
  template <int kBits>
  void launchFor(const std::int16_t* targets, int tiles, std::uint32_t* rings, cudaStream_t stream);

  Scratch branches_{allocateOnDevice};
  Scratch costs_{allocateOnDevice};  ///< Only where they do not fit in shared memory.
};

std::unique_ptr<TileSearch> makeCudaTileSearch();
std::unique_ptr<TrellisSolver> makeCudaTrellisSolver();

}  // namespace quantscope::cuda
