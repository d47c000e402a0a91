#include "kernels/cuda/algebra.h"
#include "kernels/cuda/viterbi.h"
#include "kernels/feedback/trellis_solver.h"

namespace quantscope::cuda {
namespace {

using namespace trellis;

/// Of the values that the 128 threads of a block hold, without the factor 1/√128.
__device__ float hadamard(float value) {
  __shared__ float all[kRotation];
  for (unsigned distance = 1; distance < kRotation; distance *= 2) {
    all[threadIdx.x] = value;
    __syncthreads();
    const float other = all[threadIdx.x ^ distance];
    value = (threadIdx.x & distance) == 0 ? value + other : other - value;
    __syncthreads();
  }
  return value;
}

/// These two have a block for each line of the matrix, and each 128 entries along it.
__global__ void rotateRows(const float* hessian, int size, const float* scales, float* matrix) {
  const std::int64_t column = blockIdx.y * kRotation + threadIdx.x;
  matrix[std::int64_t{blockIdx.x} * gridDim.x + column] =
      hadamard(scaledEntry(hessian, size, scales, blockIdx.x, column));
}

__global__ void rotateColumns(float* matrix) {
  const std::int64_t row = blockIdx.y * kRotation + threadIdx.x;
  float& entry = matrix[row * gridDim.x + blockIdx.x];
  entry = hadamard(entry) / kRotation;
}

/// These two have a block for each tile.
__global__ void takeTargets(TileColumn column, std::int16_t* targets) {
  const std::int64_t entry = std::int64_t{blockIdx.x} * kPositions + threadIdx.x;
  targets[entry] = column.targetAt(entry);
}

__global__ void noteErrors(TileColumn column) {
  column.noteError(std::int64_t{blockIdx.x} * kPositions + threadIdx.x);
}

class CudaTrellisSolver final : public TrellisSolver {
  const ColumnOrder* arrange(const float* hessian, std::int64_t size, Damping damping) override {
    return damped_.arrange(hessian, size, damping, {}) ? &damped_.order() : nullptr;
  }

  bool factorRotated(std::span<const float> scales) override {
    const std::size_t size = scales.size();
    auto* matrix = rotated_.targetMemory.hold<float>(size * size);
    const float* sent = rotated_.send(values_, scales);
    const dim3 lines(size, size / kRotation);
    rotateRows<<<lines, kRotation, 0, rotated_.stream()>>>(damped_.matrix(), damped_.size(), sent,
                                                           matrix);
    rotateColumns<<<lines, kRotation, 0, rotated_.stream()>>>(matrix);
    return rotated_.arrange(matrix, std::ssize(scales), {}, kOrderedRuns) &&
           rotated_.factor(kSide, false);
  }

  void sweep(std::span<const float> values, CodedMatrix& coded, const Progress& progress) override {
    cudaStream_t stream = rotated_.stream();
    const Matrix padded = paddedOf(coded.matrix);
    const auto tiles = static_cast<unsigned>(padded.rows / kSide);
    const float* sent = rotated_.send(values_, values);
    auto* feedback = rotated_.zeros<float>(rotated_.targetMemory, values.size());
    auto* errors = rotated_.errorMemory.hold<float>(padded.rows * kSide);
    auto* targets = targets_.hold<std::int16_t>(padded.rows * kSide);
    auto* rings = rings_.hold<std::uint32_t>(coded.rings.size());

    for (std::int64_t place = padded.columns - kSide; place >= 0; place -= kSide) {
      const std::int64_t first = rotated_.order().columns[place];
      const TileColumn column{sent + first,
                              feedback + place,
                              padded.columns,
                              coded.bits,
                              rings + tileOf(padded, 0, first) * wordsOfRing(coded.bits),
                              errors};
      takeTargets<<<tiles, kPositions, 0, stream>>>(column, targets);
      viterbi_.launch(targets, tiles, coded.bits, column.rings, stream);
      noteErrors<<<tiles, kPositions, 0, stream>>>(column);
      if (place > 0) {
        rotated_.multiply(errors, rotated_.feedback().shares + place * padded.columns,
                          {padded.rows, place}, kSide, 1, feedback);
      }
      if (place % kRotation != 0) continue;
      check(cudaStreamSynchronize(stream));
      progress(kRotation);
    }
    coded.rings = rotated_.fetch(rings, coded.rings.size());
  }

  std::vector<float> timesHessian(std::span<const float> rows) override {
    const int size = damped_.size();
    auto* product = rotated_.targetMemory.hold<float>(rows.size());
    damped_.multiply(damped_.send(values_, rows), damped_.matrix(), {std::ssize(rows) / size, size},
                     size, 0, product);
    return damped_.fetch(product, rows.size());
  }

  Algebra damped_;
  Algebra rotated_;
  ViterbiLauncher viterbi_;
  Scratch values_{allocateOnDevice};
  Scratch targets_{allocateOnDevice};
  Scratch rings_{allocateOnDevice};
};

}  // namespace

std::unique_ptr<TrellisSolver> makeCudaTrellisSolver() {
  return std::make_unique<CudaTrellisSolver>();
}

}  // namespace quantscope::cuda
