#include <cusolverDn.h>

#include <algorithm>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/cublas.h"

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 256;

/// A thread for each entry, with a row of thread blocks for each row.
dim3 gridFor(int rows, int columns) {
  return {static_cast<unsigned>(ceilDiv(columns, kThreads)), static_cast<unsigned>(rows)};
}

__device__ int ownColumn() { return static_cast<int>(blockIdx.x * kThreads + threadIdx.x); }

__global__ void takeBlocks(const float* matrix, int size, int group, float* blocks) {
  if (const std::int64_t i = ownColumn(); i < size) {
    blocks[i * group + blockIdx.y] = matrix[i * size + i - i % group + blockIdx.y];
  }
}

__global__ void arrangeColumns(const float* hessian, int size, const std::uint32_t* columns,
                               const float* diagonal, float unit, float* matrix) {
  const std::int64_t i = blockIdx.y;
  if (const int j = ownColumn(); j < size) {
    matrix[i * size + j] =
        i == j ? diagonal[i] : hessian[std::int64_t{columns[i]} * size + columns[j]] / unit;
  }
}

/// It clears the diagonal's blocks, and with `lower` all that lies above them.
__global__ void divideColumns(float* matrix, int size, int group, const float* divisors,
                              bool lower) {
  __shared__ float old[kThreads];
  const int i = static_cast<int>(blockIdx.y);
  const int j = ownColumn();
  float* row = matrix + std::int64_t{i} * size;
  if (j < size) old[threadIdx.x] = row[j];
  __syncthreads();
  if (j >= size) return;
  const bool cleared = j / group == i / group || (lower && j > i);
  row[j] = cleared ? 0 : divided(old + threadIdx.x - j % group, j, group, divisors);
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

}  // namespace

struct Algebra::Libraries {
  explicit Libraries(cudaStream_t stream) : cublas(stream), cusolver(stream) {}

  Cublas cublas;
  Cusolver cusolver;
};

Algebra::Algebra() : libraries_(std::make_unique<Libraries>(stream())) {}
Algebra::~Algebra() = default;

bool Algebra::arrange(const float* hessian, std::int64_t size, Damping damping,
                      std::span<const int> runs) {
  size_ = static_cast<int>(size);
  DeviceStaging staging(stream());
  hessian = static_cast<const float*>(staging.input(hessian, size * size * 4));
  std::optional<ColumnOrder> order = columnOrderOf(blocksOf(hessian, 1).values, damping, runs);
  if (!order) return false;
  order_ = std::move(*order);
  columns_ = send<std::uint32_t>(columnMemory_, order_.columns);
  diagonal_ = send<float>(diagonalMemory_, order_.diagonal);

  feedback_.shares = feedbackMemory_.hold<float>(matrixFloats());
  check(cudaMemsetAsync(matrix() + size * size, 0, kSlack * sizeof(float), stream()));
  arrangeColumns<<<gridFor(size_, size_), kThreads, 0, stream()>>>(
      hessian, size_, columns_, diagonal_, order_.unit, matrix());
  check(cudaStreamSynchronize(stream()));  // The staged copy ends here.
  return true;
}

bool Algebra::factor(int group, bool descends) {
  if (descends) {
    descent_.shares = descentMemory_.hold<float>(matrixFloats());
    copy(descent_.shares, matrix(), matrixFloats() * sizeof(float));
    descent_.costs = blocksOf(matrix(), group);
    divide(descent_.shares, descent_.costs, false);
  }
  int* failure = failure_.hold<int>(1);
  libraries_->cusolver.cholesky(matrix(), size_, failure);
  DiagonalBlocks roots = blocksOf(matrix(), group);
  roots.clearUpperTriangles();
  if (fetch(failure, 1).front() != 0 || !std::ranges::all_of(roots.values, isFinite)) return false;
  divide(matrix(), roots, true);
  feedback_.costs = roots.squared();
  return true;
}

DiagonalBlocks Algebra::blocksOf(const float* matrix, int group) {
  const std::size_t count = static_cast<std::size_t>(size_) * group;
  auto* blocks = blockMemory_.hold<float>(count);
  takeBlocks<<<gridFor(group, size_), kThreads, 0, stream()>>>(matrix, size_, group, blocks);
  return {group, fetch(blocks, count)};
}

void Algebra::divide(float* matrix, const DiagonalBlocks& by, bool lower) {
  const float* divisors = send<float>(blockMemory_, by.divisors());
  divideColumns<<<gridFor(size_, size_), kThreads, 0, stream()>>>(matrix, size_, by.group, divisors,
                                                                  lower);
}

void Algebra::multiply(const float* errors, const float* shares, Matrix extent, int depth,
                       float kept, float* targets) const {
  const Cublas& cublas = libraries_->cublas;
  const float one = 1;
  cublas.check(cublas.gemm(cublas.handle.get(), CUBLAS_OP_N, CUBLAS_OP_N,
                           static_cast<int>(extent.columns), static_cast<int>(extent.rows), depth,
                           &one, shares, CUDA_R_32F, size_, errors, CUDA_R_32F, depth, &kept,
                           targets, CUDA_R_32F, size_, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

Losses Algebra::total(const Losses* rows, std::size_t count) const {
  Losses losses;
  for (const Losses& row : fetch(rows, count)) losses += row;
  return {losses.before * order_.unit, losses.after * order_.unit};
}

void Algebra::copy(void* to, const void* from, std::size_t bytes) const {
  check(cudaGetLastError());
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()));
  check(cudaStreamSynchronize(stream()));
}

}  // namespace quantscope::cuda
