#include <algorithm>
#include <bit>
#include <vector>

#include "kernels/cuda/kv/scatter.cuh"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/services.h"

namespace quantscope::kv {
namespace {

using cuda::check;

struct Kernels {
  void (*rows)(WriteJob);
  void (*bands)(WriteJob);
  void (*elements)(WriteJob);
};

template <typename Coder>
Kernels kernelsOf() {
  return {writeRows<Coder>, writeBands<Coder>, writeElements<Coder>};
}

template <KvElement From>
Kernels kernelsToFp8(KvElement to) {
  return to == KvElement::E4M3 ? kernelsOf<Fp8Coder<From, KvElement::E4M3>>()
                               : kernelsOf<Fp8Coder<From, KvElement::E5M2>>();
}

Kernels kernelsFor(KvElement from, KvElement to) {
  if (from == to) {
    if (isFp8(to)) return kernelsOf<Copier<std::uint8_t>>();
    return bytesOf(to) == 2 ? kernelsOf<Copier<std::uint16_t>>()
                            : kernelsOf<Copier<std::uint32_t>>();
  }
  if (from == KvElement::F32) return kernelsToFp8<KvElement::F32>(to);
  return from == KvElement::F16 ? kernelsToFp8<KvElement::F16>(to)
                                : kernelsToFp8<KvElement::BF16>(to);
}

bool movesInVectors(const WriteJob& job, int inputBytes) {
  const auto aligned = [](const void* data) {
    return reinterpret_cast<std::uintptr_t>(data) % 16 == 0;
  };
  for (const Part& part : job.parts) {
    if (!aligned(part.from) || !aligned(part.to) || part.stride * inputBytes % 16 != 0)
      return false;
  }
  return job.geometry.columns() * inputBytes % 16 == 0 &&
         (job.geometry.layout == KvLayout::Flash || job.geometry.pageSlots % kBandSlots == 0);
}

unsigned blocksFor(std::int64_t count, std::int64_t each) {
  return static_cast<unsigned>(ceilDiv(count, each));
}

class CudaKvWriter final : public KvWriter {
 public:
  void write(const KvTokens& tokens, const PagedCache& cache) override {
    checkShapes(tokens, cache);
    if (tokens.slotMapping.empty()) return;
    staging_.clear();
    WriteJob job = jobFor(tokens, cache);
    const int inputBytes = bytesOf(tokens.type);
    const bool inVectors = movesInVectors(job, inputBytes);
    const bool byBands = inVectors && job.geometry.layout == KvLayout::Split;
    addTables(job, byBands);

    launch(claim, blocksFor(job.tokens, kThreads), kThreads, job);
    const Kernels kernels = kernelsFor(tokens.type, job.geometry.type);
    if (byBands) {
      // Only the device knows how many bands there are. This is enough unless they are sparse.
      const std::int64_t bands =
          std::min<std::int64_t>({job.tokens, job.tokens / kBandSlots * 9 / 8 + 256, 65535});
      const dim3 grid(blocksFor(job.geometry.columns(), kTileColumns),
                      static_cast<unsigned>(bands));
      launch(kernels.bands, grid, kThreads, job);
    } else if (inVectors) {
      const unsigned pairs = blocksFor(job.geometry.columns() * inputBytes, 2 * 16);
      const unsigned lanes = std::min<unsigned>(std::bit_ceil(pairs), kThreads);
      const dim3 block(lanes, kThreads / lanes);
      launch(kernels.rows, blocksFor(job.tokens, block.y), block, job);
    } else {
      launch(kernels.elements, blocksFor(job.tokens, 1), kThreads, job);
    }
    staging_.fetch();
    check(cudaStreamSynchronize(stream()));
    if (*job.refusedOnHost != 0) refuse(job);
  }

 private:
  cudaStream_t stream() const { return stream_.get(); }

  void launch(void (*kernel)(WriteJob), dim3 grid, dim3 block, const WriteJob& job) const {
    kernel<<<grid, block, 0, stream()>>>(job);
    check(cudaGetLastError());
  }

  WriteJob jobFor(const KvTokens& tokens, const PagedCache& cache) {
    const KvGeometry& geometry = cache.geometry;
    const std::int64_t count = std::ssize(tokens.slotMapping);
    const auto part = [&](const void* from, std::int64_t stride, void* to, float scale) {
      const std::int64_t elements = (count - 1) * stride + geometry.columns();
      void* staged = staging_.output(to, geometry.bytes());
      if (staged != to) {
        check(cudaMemcpyAsync(staged, to, geometry.bytes(), cudaMemcpyHostToDevice, stream()));
      }
      return Part{staging_.input(from, elements * bytesOf(tokens.type)), stride, staged,
                  Scale{scale, 1 / scale}};
    };
    WriteJob job{};
    job.geometry = geometry;
    job.parts[0] = part(tokens.keys, tokens.keyStride, cache.keys, cache.keyScale);
    job.parts[1] = part(tokens.values, tokens.valueStride, cache.values, cache.valueScale);
    job.slots = static_cast<const std::int64_t*>(staging_.input(
        tokens.slotMapping.data(), static_cast<std::int64_t>(tokens.slotMapping.size_bytes())));
    job.tokens = count;
    return job;
  }

  void addTables(WriteJob& job, bool byBands) {
    const std::int64_t slots = job.geometry.slotCount();
    const std::int64_t owners = slots + slots / kBandSlots;
    const bool grows = owners * std::int64_t{sizeof(Ticket)} > owners_.size();
    job.slotOwners = owners_.hold<Ticket>(owners);
    if (grows) check(cudaMemsetAsync(job.slotOwners, 0, owners_.size(), stream()));
    if (byBands) {
      job.bandOwners = job.slotOwners + slots;
      job.bands = bands_.hold<unsigned>(slots / kBandSlots);
    }
    job.firstTicket = nextTicket_;
    nextTicket_ += job.tokens;
    job.claimed = reinterpret_cast<ClaimResult*>(claimed_.get());
    check(cudaMemsetAsync(job.claimed, 0, sizeof(ClaimResult), stream()));
    job.refusedOnHost = reinterpret_cast<unsigned*>(refused_.get());
    *job.refusedOnHost = 0;
  }

  /// The host finds the first fault again, so that both writers say the same.
  static void refuse(const WriteJob& job) {
    std::vector<std::int64_t> slots(job.tokens);
    check(cudaMemcpy(slots.data(), job.slots, slots.size() * sizeof slots[0], cudaMemcpyDefault));
    checkSlots(slots, job.geometry.slotCount());
    throw DeviceError("the slots of a KV cache changed while it was written");
  }

  cuda::Stream stream_ = cuda::makeStream();
  cuda::DeviceStaging staging_{stream()};
  cuda::Scratch owners_{cuda::allocateOnDevice};
  cuda::Scratch bands_{cuda::allocateOnDevice};
  Buffer claimed_ = cuda::allocateOnDevice(sizeof(ClaimResult));
  Buffer refused_ = cuda::allocatePinned(sizeof(unsigned));
  Ticket nextTicket_ = 1;
};

}  // namespace
}  // namespace quantscope::kv

namespace quantscope::cuda {

std::unique_ptr<KvWriter> makeCudaKvWriter() { return std::make_unique<kv::CudaKvWriter>(); }

}  // namespace quantscope::cuda
