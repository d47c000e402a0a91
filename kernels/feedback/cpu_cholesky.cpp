#include "kernels/feedback/cpu_cholesky.h"

#include <cblas.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cstdint>

#include "kernels/platform/stop_point.h"
#include "kernels/products/open_blas.h"

namespace quantscope {

bool factorCholesky(float* matrix, int size) {
  using Potrf = void(const char* triangle, const int* size, float* matrix, const int* stride,
                     int* failure, std::size_t triangleLength);
  static auto* const potrf = openBlas().require<Potrf>("spotrf_");
  static auto* const trsm = openBlas().require<decltype(cblas_strsm)>("cblas_strsm");
  static auto* const gemm = openBlas().require<decltype(cblas_sgemm)>("cblas_sgemm");

  constexpr int kTile = 256;
  const auto at = [&](int row, int column) { return matrix + std::int64_t{row} * size + column; };
  const auto heightAt = [&](int row) { return std::min(kTile, size - row); };
  for (int first = 0; first < size; first += kTile) {
    stopPoint();
    const int width = heightAt(first);
    const int next = first + width;
    int failure = 0;
    potrf("U", &width, at(first, first), &size, &failure, 1);  // LAPACK sees it transposed.
    if (failure != 0) return false;
    tbb::parallel_for(next, size, kTile, [&](int row) {
      trsm(CblasRowMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, heightAt(row), width, 1,
           at(first, first), size, at(row, first), size);
    });
    tbb::parallel_for(next, size, kTile, [&](int row) {
      stopPoint();
      gemm(CblasRowMajor, CblasNoTrans, CblasTrans, heightAt(row), row + heightAt(row) - next,
           width, -1, at(row, first), size, at(next, first), size, 1, at(row, next), size);
    });
  }
  return true;
}

}  // namespace quantscope
