#include "kernels/codec/record_codes.h"
#include "kernels/cuda/blocks.cuh"

// The scaled blocks' search, with a pass that writes the plain records.

namespace quantscope::cuda {
namespace {

/// A byte holds codes of several units, so a team first lays its codes out in shared memory.
struct RecordEncoding : Encoding {
  template <typename Coder>
  __device__ void takeUnit(const Codec& codec, const DeviceJob& job, const Cell& cell,
                           const Loaded& loaded) {
    constexpr int kWords = kUnit / 4;
    __shared__ std::uint32_t units[kThreads][kWords];
    const Words words = gatherUnit<Coder>(codec, job, loaded);
#pragma unroll
    for (int i = 0; i < kWords; ++i) units[threadIdx.x][i] = words.at[i];

    const Team team{job.teamShift};
    __syncwarp(team.lanes());
    const auto* codes = reinterpret_cast<const std::uint8_t*>(units[threadIdx.x - team.member()]);
    std::byte* out = job.grid.codes.at(cell.row, cell.blockInRow);
#pragma unroll 1
    for (std::uint32_t j = team.member(); j < recordCodeBytes(codec.packing); j += team.size()) {
      storeNumber(out + j, recordCodeByte(codec.packing, codes, j), 1);
    }
    __syncwarp(team.lanes());
  }
};

}  // namespace

void launchPlainRecords(Measures measures, const SchemeConstants& constants, const Launch& launch,
                        cudaStream_t stream) {
  if (measures != Measures::Nothing) return launchBySearch(measures, constants, launch, stream);
  launchKernel<BlockPolicy<CodebookCoder, Method::Search>, RecordEncoding>(constants, launch,
                                                                           stream);
}

}  // namespace quantscope::cuda
