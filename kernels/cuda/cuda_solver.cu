#include <cusolverDn.h>

#include <algorithm>
#include <cmath>

#include "kernels/cuda/cublas.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/services.h"
#include "kernels/feedback/code_map.h"
#include "kernels/feedback/column_order.h"

// A warp takes one row through a batch of columns, with each column's target in the registers of
// one lane. cuBLAS then passes the batch's errors on to all earlier columns.

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kLanes = kWarp;
constexpr int kEach = 4;  ///< The columns of a batch that one lane holds.
constexpr int kBatch = kLanes * kEach;
constexpr unsigned kAllLanes = ~0U;

unsigned blocksFor(std::int64_t threads) {
  return static_cast<unsigned>(ceilDiv(threads, std::int64_t{kThreads}));
}

__device__ std::int64_t threadNumber() { return std::int64_t{blockIdx.x} * kThreads + threadIdx.x; }

/// Rows of weights, whose columns are taken in the order of `columns`.
struct Rows {
  const CodeMap* map;
  std::uint32_t first;
  Weights weights;
  int size;
  const std::uint32_t* columns;
};

struct Pass {
  const float* shares;  ///< [i][j]: what an error in column i adds to the target of column j.
  const float* costs;
  const float* diagonal;
  bool descends;
  float* feedback;  ///< [rows][size]
  float* changes;   ///< [rows][kBatch]
  Losses* losses;   ///< For each row.
};

__global__ void takeDiagonal(const float* matrix, int size, float* diagonal) {
  if (const std::int64_t j = threadNumber(); j < size) diagonal[j] = matrix[j * size + j];
}

__global__ void arrange(const float* hessian, int size, const std::uint32_t* columns,
                        const float* diagonal, float unit, float* matrix) {
  const std::int64_t i = blockIdx.y;
  if (const std::int64_t j = threadNumber(); j < size) {
    matrix[i * size + j] =
        i == j ? diagonal[i] : hessian[std::int64_t{columns[i]} * size + columns[j]] / unit;
  }
}

/// It clears the diagonal, and with `lower` all that lies above it.
__global__ void divideColumns(float* matrix, int size, const float* by, bool lower) {
  const std::int64_t i = blockIdx.y;
  if (const std::int64_t j = threadNumber(); j < size) {
    matrix[i * size + j] = j == i || (lower && j > i) ? 0 : matrix[i * size + j] / by[j];
  }
}

__global__ void gatherErrors(Rows rows, float* errors) {
  const auto i = static_cast<std::uint32_t>(threadNumber());
  if (i >= rows.weights.count) return;
  const std::uint32_t place = i - i % rows.size + rows.columns[i % rows.size];
  errors[i] = weightAt(rows.weights.data, rows.weights.type, place) -
              rows.map->decoded(rows.map->at(rows.first + place));
}

__device__ void flipBits(std::byte* byte, std::uint32_t bits) {
  const auto skew = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(byte) % 4);
  atomicXor(reinterpret_cast<unsigned*>(byte - skew), bits << 8 * skew);
}

__global__ __launch_bounds__(kThreads) void sweepBatch(Rows rows, Pass pass, int begin, int width) {
  const std::int64_t row = threadNumber() / kLanes;
  if (row * rows.size >= rows.weights.count) return;
  const int lane = static_cast<int>(threadIdx.x) % kLanes;
  const CodeMap& map = *rows.map;
  const Codec codec = map.codec;

  float added[kEach] = {};
  Losses losses;
#pragma unroll
  for (int k = kEach - 1; k >= 0; --k) {
    const int count = min(kLanes, width - k * kLanes);
    if (count <= 0) continue;
    const int j = begin + k * kLanes + min(lane, count - 1);  // Spare lanes repeat the last.
    const auto place = static_cast<std::uint32_t>(row * rows.size + rows.columns[j]);
    const float weight = weightAt(rows.weights.data, rows.weights.type, place);
    const StoredWeight stored = map.at(rows.first + place);
    const float old = map.decoded(stored);
    const float earlier = pass.feedback[row * rows.size + j];

    float target = 0;
    float value = 0;
    std::uint32_t rank = 0;
    for (int owner = count - 1; owner >= 0; --owner) {
      // All lanes round the owner's target, so that they read one entry of a codebook.
      const float own = weight + (earlier + added[k]);
      const Coded coded =
          codeOf(codec, map.book, __shfl_sync(kAllLanes, stored.normalize(own), owner));
      if (lane == owner) {
        target = own;
        value = stored.decode(coded.level);
        rank = coded.rank;
      }
      const float change = __shfl_sync(kAllLanes, (pass.descends ? old : weight) - value, owner);
      const float* shares =
          pass.shares + std::int64_t{begin + k * kLanes + owner} * rows.size + begin + lane;
#pragma unroll
      for (int m = 0; m <= k; ++m) added[m] = fmaf(change, __ldg(shares + m * kLanes), added[m]);
    }
    if (lane >= count) continue;
    map.change(stored, storedCode(codec, map.book, rank), flipBits);
    pass.changes[row * kBatch + k * kLanes + lane] = (pass.descends ? old : weight) - value;
    losses += lossesOf(weight, target, old, value, pass.diagonal[j], pass.costs[j], pass.descends);
  }

  for (int step = kLanes / 2; step > 0; step /= 2) {
    losses += {__shfl_down_sync(kAllLanes, losses.before, step),
               __shfl_down_sync(kAllLanes, losses.after, step)};
  }
  if (lane == 0) pass.losses[row] += losses;
}

struct Census {
  unsigned long long worst;  ///< See rankOfError.
  unsigned codeUse[256];
};

constexpr int kReadEach = 16;

__global__ __launch_bounds__(kThreads) void readCodes(Rows rows, FloatType type, float* decoded,
                                                      float* errors, Census* census) {
  __shared__ Census own;
  own.codeUse[threadIdx.x] = 0;
  if (threadIdx.x == 0) own.worst = 0;
  __syncthreads();
  unsigned long long worst = 0;
  for (int turn = 0; turn < kReadEach; ++turn) {
    const std::uint32_t i = (blockIdx.x * kReadEach + turn) * kThreads + threadIdx.x;
    if (i >= rows.weights.count) break;
    const StoredWeight stored = rows.map->at(rows.first + i);
    atomicAdd(&own.codeUse[stored.code], 1);
    decoded[i] = roundedTo(type, rows.map->decoded(stored));
    errors[i] = weightAt(rows.weights.data, rows.weights.type, i) - decoded[i];
    worst = max(worst, static_cast<unsigned long long>(rankOfError(fabsf(errors[i]), i)));
  }
  atomicMax(&own.worst, worst);
  __syncthreads();
  if (const unsigned count = own.codeUse[threadIdx.x]; count != 0) {
    atomicAdd(&census->codeUse[threadIdx.x], count);
  }
  if (threadIdx.x == 0) atomicMax(&census->worst, own.worst);
}

/// The Cholesky factorization of cuSOLVER, which is loaded on first use.
class Cusolver {
 public:
  explicit Cusolver(cudaStream_t stream) {
    cusolverDnHandle_t handle = nullptr;
    succeed(library_.require<decltype(cusolverDnCreate)>("cusolverDnCreate")(&handle));
    handle_.reset(handle);
    succeed(library_.require<decltype(cusolverDnSetStream)>("cusolverDnSetStream")(handle, stream));
  }

  /// Leaves the factor in the lower triangle of a row-major matrix, and zero in `failure`.
  void cholesky(float* matrix, int size, int* failure) {
    int room = 0;
    succeed(library_.require<decltype(cusolverDnSpotrf_bufferSize)>("cusolverDnSpotrf_bufferSize")(
        handle_.get(), CUBLAS_FILL_MODE_UPPER, size, matrix, size, &room));
    succeed(library_.require<decltype(cusolverDnSpotrf)>("cusolverDnSpotrf")(
        handle_.get(), CUBLAS_FILL_MODE_UPPER, size, matrix, size, workspace_.hold<float>(room),
        room, failure));
  }

 private:
  static void succeed(cusolverStatus_t status) {
    if (status != CUSOLVER_STATUS_SUCCESS) {
      throw DeviceError("cuSOLVER reports error " + std::to_string(status));
    }
  }

  std::string file_ = "libcusolver.so." + std::to_string(CUSOLVER_VER_MAJOR);
  SharedLibrary library_{{file_, QUANTSCOPE_CUDA_LIBRARIES "/" + file_},
                         "error feedback on the GPU needs cuSOLVER, which cannot be loaded"};
  std::unique_ptr<cusolverDnContext, decltype(&cusolverDnDestroy)> handle_{
      nullptr, library_.require<decltype(cusolverDnDestroy)>("cusolverDnDestroy")};
  Scratch workspace_{allocateOnDevice};
};

class CudaSolver final : public FeedbackSolver {
 public:
  bool factor(const float* hessian, std::int64_t size, Damping damping, int descents) override {
    size_ = static_cast<int>(size);
    descents_ = descents;
    DeviceStaging staging(stream_.get());
    hessian = static_cast<const float*>(staging.input(hessian, size * size * 4));
    const std::optional<ColumnOrder> order = columnOrderOf(diagonalOf(hessian), damping);
    if (!order) return false;
    unit_ = order->unit;
    const std::uint32_t* columns = send<std::uint32_t>(columns_, order->columns);
    const float* diagonal = send<float>(diagonal_, order->diagonal);

    const dim3 square(blocksFor(size), size_);
    const auto arranged = [&](Scratch& memory) {
      float* matrix = matrixIn(memory);
      check(cudaMemsetAsync(matrix + size * size, 0, kBatch * sizeof(float), stream_.get()));
      arrange<<<square, kThreads, 0, stream_.get()>>>(hessian, size_, columns, diagonal, unit_,
                                                      matrix);
      return matrix;
    };
    if (descents > 0) {
      float* shares = arranged(descent_);
      divideColumns<<<square, kThreads, 0, stream_.get()>>>(shares, size_, diagonal, false);
    }
    float* matrix = arranged(feedback_);
    int* failure = failure_.hold<int>(1);
    cusolver_.cholesky(matrix, size_, failure);
    std::vector<float> roots = diagonalOf(matrix);
    if (fetch(failure, 1).front() != 0 || !std::ranges::all_of(roots, isFinite)) return false;
    divideColumns<<<square, kThreads, 0, stream_.get()>>>(matrix, size_, costs_.hold<float>(size),
                                                          true);
    for (float& root : roots) root *= root;
    send<float>(costs_, roots);
    return true;
  }

  Losses sweep(const CodedWeights& coded) override {
    const Rows rows = rowsOf(coded);
    const auto count = static_cast<int>(coded.weights.count / size_);
    Pass pass{matrixIn(feedback_),
              costs_.hold<float>(size_),
              diagonal_.hold<float>(size_),
              false,
              zeros<float>(targets_, coded.weights.count),
              changes_.hold<float>(std::size_t{kBatch} * count),
              zeros<Losses>(sums_, count)};
    run(rows, count, pass);
    for (int descent = 0; descent < descents_; ++descent) {
      pass.shares = matrixIn(descent_);
      pass.costs = pass.diagonal;
      pass.descends = true;
      float* errors = errors_.hold<float>(coded.weights.count);
      gatherErrors<<<blocksFor(coded.weights.count), kThreads, 0, stream_.get()>>>(rows, errors);
      multiply(errors, pass.shares, {count, size_}, size_, 0, pass.feedback);
      run(rows, count, pass);
    }
    Losses losses;
    for (const Losses& row : fetch(pass.losses, count)) losses += row;
    return {losses.before * unit_, losses.after * unit_};
  }

  CodeCensus read(const CodedWeights& coded, FloatType stored, float* decoded,
                  float* errors) override {
    auto* counted = zeros<Census>(sums_, 1);
    const unsigned blocks = blocksFor(ceilDiv(coded.weights.count, std::int64_t{kReadEach}));
    const Rows rows = rowsOf(coded);
    readCodes<<<blocks, kThreads, 0, stream_.get()>>>(rows, stored, decoded, errors, counted);
    const Census census = fetch(counted, 1).front();
    return {{census.codeUse, census.codeUse + (1 << coded.fit.scheme.type->bits)},
            floatOf(static_cast<std::uint32_t>(census.worst >> 32)),
            coded.first + static_cast<std::uint32_t>(~census.worst)};
  }

 private:
  /// With room for a batch that is read past the end.
  float* matrixIn(Scratch& memory) const {
    return memory.hold<float>(static_cast<std::size_t>(size_) * size_ + kBatch);
  }

  template <typename T>
  T* zeros(Scratch& memory, std::size_t count) {
    T* values = memory.hold<T>(count);
    check(cudaMemsetAsync(values, 0, count * sizeof(T), stream_.get()));
    return values;
  }

  template <typename T>
  const T* send(Scratch& memory, std::span<const T> values) {
    T* sent = memory.hold<T>(values.size());
    check(cudaMemcpyAsync(sent, values.data(), values.size_bytes(), cudaMemcpyDefault,
                          stream_.get()));
    check(cudaStreamSynchronize(stream_.get()));
    return sent;
  }

  template <typename T>
  std::vector<T> fetch(const T* values, std::size_t count) {
    std::vector<T> fetched(count);
    check(cudaGetLastError());
    check(cudaMemcpyAsync(fetched.data(), values, count * sizeof(T), cudaMemcpyDefault,
                          stream_.get()));
    check(cudaStreamSynchronize(stream_.get()));
    return fetched;
  }

  /// It also stays in `costs_`.
  std::vector<float> diagonalOf(const float* matrix) {
    auto* diagonal = costs_.hold<float>(size_);
    takeDiagonal<<<blocksFor(size_), kThreads, 0, stream_.get()>>>(matrix, size_, diagonal);
    return fetch(diagonal, size_);
  }

  Rows rowsOf(const CodedWeights& coded) {
    const CodeMap map = codeMapOf(coded);
    return {send<CodeMap>(map_, {&map, 1}), static_cast<std::uint32_t>(coded.first), coded.weights,
            size_, columns_.hold<std::uint32_t>(size_)};
  }

  /// feedback = errors · shares + kept · feedback, for the rows and first columns of `extent`.
  void multiply(const float* errors, const float* shares, Matrix extent, int depth, float kept,
                float* feedback) const {
    const float one = 1;
    cublas_.check(cublas_.gemm(
        cublas_.handle.get(), CUBLAS_OP_N, CUBLAS_OP_N, static_cast<int>(extent.columns),
        static_cast<int>(extent.rows), depth, &one, shares, CUDA_R_32F, size_, errors, CUDA_R_32F,
        depth, &kept, feedback, CUDA_R_32F, size_, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

  void run(const Rows& rows, int count, const Pass& pass) const {
    for (int end = size_; end > 0; end -= kBatch) {
      const int begin = std::max(0, end - kBatch);
      sweepBatch<<<blocksFor(std::int64_t{count} * kLanes), kThreads, 0, stream_.get()>>>(
          rows, pass, begin, end - begin);
      if (begin == 0) break;
      multiply(pass.changes, pass.shares + std::int64_t{begin} * size_, {count, begin}, kBatch, 1,
               pass.feedback);
    }
  }

  Stream stream_ = makeStream();
  Cublas cublas_{stream_.get()};
  Cusolver cusolver_{stream_.get()};
  int size_ = 0;
  int descents_ = 0;
  float unit_ = 1;
  Scratch feedback_{allocateOnDevice};  ///< The shares of a sweep,
  Scratch descent_{allocateOnDevice};   ///< and of a descent.
  Scratch columns_{allocateOnDevice};
  Scratch diagonal_{allocateOnDevice};
  Scratch costs_{allocateOnDevice};
  Scratch failure_{allocateOnDevice};
  Scratch map_{allocateOnDevice};
  Scratch targets_{allocateOnDevice};
  Scratch errors_{allocateOnDevice};
  Scratch changes_{allocateOnDevice};
  Scratch sums_{allocateOnDevice};
};

}  // namespace

std::unique_ptr<FeedbackSolver> makeCudaSolver() { return std::make_unique<CudaSolver>(); }

}  // namespace quantscope::cuda
