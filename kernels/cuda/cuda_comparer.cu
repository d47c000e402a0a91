#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cub/block/block_reduce.cuh>

#include "kernels/cuda/memory.h"
#include "kernels/cuda/services.h"
#include "kernels/products/slices.h"

namespace quantscope::cuda {
namespace {

constexpr std::uint32_t kThreads = 256;
constexpr std::uint32_t kLoadsAtOnce = 8;

/// A thread sums 64 terms, which floats hold well enough.
constexpr std::uint32_t kSliceWeights = 64 * kThreads;

/// A CompareJob whose pointers are all of the device.
struct DeviceCompareJob {
  const void* originals;
  const float* decoded;
  const float* importance;
  void* errors;
  void* weights;
  std::uint32_t importanceSize;
  std::uint32_t run;
  std::uint32_t firstIndex;  ///< Of the first weight's importance,
  std::uint32_t firstInRun;  ///< and how many weights before it have the same.
  float perUnit;
  FloatType type;
  bool roundsDecoded;
};

struct AddSquares {
  __device__ double2 operator()(const double2& a, const double2& b) const {
    return {a.x + b.x, a.y + b.y};
  }
};

__device__ __forceinline__ void store(void* to, FloatType type, std::uint32_t index, float value) {
  if (to == nullptr) return;
  if (type == FloatType::F32) {
    static_cast<float*>(to)[index] = value;
  } else {
    static_cast<__nv_bfloat16*>(to)[index] = __float2bfloat16_rn(value);
  }
}

/// As `narrow` rounds.
template <FloatType kType>
__device__ __forceinline__ float roundedTo(float value) {
  if (kType == FloatType::F32) return value;
  const float largest = kType == FloatType::F16 ? kLargestHalf : kLargestBfloat;
  value = fminf(fmaxf(value, -largest), largest);
  return kType == FloatType::F16 ? __half2float(__float2half_rn(value))
                                 : __bfloat162float(__float2bfloat16_rn(value));
}

template <FloatType kType>
__device__ __forceinline__ double2 sumSlice(const DeviceCompareJob& job, const Slice& slice,
                                            FloatType operands) {
  float errorSum = 0;
  float signalSum = 0;
  for (std::uint32_t first = slice.begin + threadIdx.x; first < slice.end;
       first += kLoadsAtOnce * kThreads) {
    // The stores could alias the loads, so these go first to be in flight together.
    float weights[kLoadsAtOnce];
    float decoded[kLoadsAtOnce];
    float importance[kLoadsAtOnce];
#pragma unroll
    for (std::uint32_t j = 0; j < kLoadsAtOnce; ++j) {
      const std::uint32_t i = min(first + j * kThreads, slice.end - 1);
      const std::uint32_t runs = job.run == 1 ? i : (job.firstInRun + i) / job.run;
      weights[j] = weightAt(job.originals, kType, i);
      decoded[j] = job.decoded[i];
      importance[j] = job.importance[(job.firstIndex + runs) % job.importanceSize];
    }
#pragma unroll
    for (std::uint32_t j = 0; j < kLoadsAtOnce; ++j) {
      const std::uint32_t i = first + j * kThreads;
      if (i >= slice.end) continue;
      const float error =
          weights[j] - (job.roundsDecoded ? roundedTo<kType>(decoded[j]) : decoded[j]);
      const float scaledError = error * job.perUnit;
      const float scaledWeight = weights[j] * job.perUnit;
      errorSum += importance[j] * scaledError * scaledError;
      signalSum += importance[j] * scaledWeight * scaledWeight;
      store(job.errors, operands, i, error);
      store(job.weights, operands, i, weights[j]);
    }
  }
  return {errorSum, signalSum};
}

__global__ __launch_bounds__(kThreads) void compareSlices(const DeviceCompareJob* jobs,
                                                          const Slice* slices, FloatType operands,
                                                          WeightedSquares* parts) {
  const Slice slice = slices[blockIdx.x];
  const DeviceCompareJob job = jobs[slice.job];
  const double2 own = job.type == FloatType::F32 ? sumSlice<FloatType::F32>(job, slice, operands)
                      : job.type == FloatType::F16
                          ? sumSlice<FloatType::F16>(job, slice, operands)
                          : sumSlice<FloatType::BF16>(job, slice, operands);
  using Reduce = cub::BlockReduce<double2, kThreads>;
  __shared__ Reduce::TempStorage storage;
  const double2 all = Reduce(storage).Reduce(own, AddSquares());
  if (threadIdx.x == 0) parts[blockIdx.x] = {all.x, all.y};
}

class CudaComparer final : public Comparer {
 public:
  std::vector<WeightedSquares> compare(std::span<const CompareJob> jobs,
                                       FloatType operands) override {
    const std::vector<Slice> slices = slicesOf(jobs, kSliceWeights);
    if (slices.empty()) return std::vector<WeightedSquares>(jobs.size());

    // Jobs, slices and importance cross the bus in one copy.
    const std::size_t slicesAt = jobs.size() * sizeof(DeviceCompareJob);
    const std::size_t importanceAt = slicesAt + slices.size() * sizeof(Slice);
    std::size_t bytes = importanceAt;
    for (const CompareJob& job : jobs) bytes += job.importance.size_bytes();
    auto* parcel = hostParcel_.hold<std::byte>(bytes);
    auto* sent = deviceParcel_.hold<std::byte>(bytes);

    staging_.clear();
    std::size_t at = importanceAt;
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      const std::span<const float> importance = jobs[i].importance;
      std::copy(importance.begin(), importance.end(), reinterpret_cast<float*>(parcel + at));
      reinterpret_cast<DeviceCompareJob*>(parcel)[i] =
          deviceJobFor(jobs[i], reinterpret_cast<float*>(sent + at));
      at += importance.size_bytes();
    }
    std::copy(slices.begin(), slices.end(), reinterpret_cast<Slice*>(parcel + slicesAt));
    check(cudaMemcpyAsync(sent, parcel, bytes, cudaMemcpyHostToDevice, stream_.get()));

    auto* parts = parts_.hold<WeightedSquares>(slices.size());
    compareSlices<<<static_cast<unsigned>(slices.size()), kThreads, 0, stream_.get()>>>(
        reinterpret_cast<const DeviceCompareJob*>(sent),
        reinterpret_cast<const Slice*>(sent + slicesAt), operands, parts);
    check(cudaGetLastError());
    check(cudaStreamSynchronize(stream_.get()));
    return sumByJob(jobs, slices, parts);
  }

 private:
  DeviceCompareJob deviceJobFor(const CompareJob& job, const float* importance) {
    const Weights& weights = job.originals;
    const auto size = static_cast<std::int64_t>(job.importance.size());
    return {.originals = staging_.input(weights.data, weights.count * bytesOf(weights.type)),
            .decoded = job.decoded,
            .importance = importance,
            .errors = job.errors,
            .weights = job.weights,
            .importanceSize = static_cast<std::uint32_t>(size),
            .run = static_cast<std::uint32_t>(job.run),
            .firstIndex = static_cast<std::uint32_t>(job.firstWeight / job.run % size),
            .firstInRun = static_cast<std::uint32_t>(job.firstWeight % job.run),
            .perUnit = job.perUnit,
            .type = weights.type,
            .roundsDecoded = job.roundsDecoded};
  }

  Stream stream_ = makeStream();
  DeviceStaging staging_{stream_.get()};
  Scratch hostParcel_{allocatePinned};
  Scratch deviceParcel_{allocateOnDevice};
  Scratch parts_{allocatePinned};
};

}  // namespace

std::unique_ptr<Comparer> makeCudaComparer() { return std::make_unique<CudaComparer>(); }

}  // namespace quantscope::cuda
