#include "kernels/feedback/cpu_algebra.h"

#include <cblas.h>
#include <tbb/parallel_for.h>

#include <algorithm>

#include "kernels/feedback/cpu_cholesky.h"
#include "kernels/platform/stop_point.h"
#include "kernels/products/open_blas.h"

namespace quantscope {
namespace {

struct Routines {
  decltype(&cblas_sgemm) gemm = openBlas().require<decltype(cblas_sgemm)>("cblas_sgemm");
};

const Routines& routines() {
  static const Routines loaded;
  return loaded;
}

/// With a copy of `from`, or else with zeros. Fresh memory for a large matrix takes most of a
/// second.
void refill(std::vector<float>& values, std::size_t count, const float* from) {
  constexpr std::size_t kStep = std::size_t{1} << 20;
  values.clear();
  values.reserve(count);
  for (std::size_t at = 0; at < count; at += kStep) {
    stopPoint();
    values.resize(std::min(count, at + kStep));
    if (from != nullptr) std::copy(from + at, from + values.size(), values.data() + at);
  }
}

}  // namespace

CpuAlgebra::CpuAlgebra() { routines(); }

bool CpuAlgebra::arrange(const float* hessian, std::int64_t size, Damping damping,
                         std::span<const int> runs) {
  size_ = static_cast<int>(size);
  std::vector<float> diagonal(size);
  for (std::int64_t j = 0; j < size; ++j) diagonal[j] = hessian[j * size + j];
  std::optional<ColumnOrder> order = columnOrderOf(diagonal, damping, runs);
  if (!order) return false;
  order_ = std::move(*order);

  refill(feedback_.shares, size * size + kSlack, nullptr);
  tbb::parallel_for(std::int64_t{0}, size, [&](std::int64_t i) {
    stopPoint();
    const float* row = hessian + order_.columns[i] * size;
    for (std::int64_t j = 0; j < size; ++j) {
      matrix()[i * size + j] = i == j ? order_.diagonal[i] : row[order_.columns[j]] / order_.unit;
    }
  });
  return true;
}

bool CpuAlgebra::factor(int group, bool descends) {
  if (descends) {
    refill(descent_.shares, feedback_.shares.size(), matrix());
    descent_.costs = blocksOf(descent_.shares, group);
    divide(descent_.shares, descent_.costs, false);
  }
  if (!factorCholesky(matrix(), size_)) return false;
  DiagonalBlocks roots = blocksOf(feedback_.shares, group);
  roots.clearUpperTriangles();
  if (!std::ranges::all_of(roots.values, isFinite)) return false;
  divide(feedback_.shares, roots, true);
  feedback_.costs = roots.squared();
  return true;
}

DiagonalBlocks CpuAlgebra::blocksOf(const std::vector<float>& matrix, int group) const {
  DiagonalBlocks blocks{group};
  for (std::int64_t i = 0; i < size_; ++i) {
    const float* first = &matrix[i * size_ + i - i % group];
    blocks.values.insert(blocks.values.end(), first, first + group);
  }
  return blocks;
}

/// It clears the diagonal's blocks, and with `lower` all that lies above them.
void CpuAlgebra::divide(std::vector<float>& matrix, const DiagonalBlocks& by, bool lower) const {
  const int group = by.group;
  const std::vector<float> divisors = by.divisors();
  tbb::parallel_for(0, size_, [&](int i) {
    stopPoint();
    float* row = matrix.data() + std::int64_t{i} * size_;
    const std::vector<float> old(row, row + size_);
    const int own = i - i % group;
    for (int first = 0; first < size_; first += group) {
      const bool cleared = first == own || (lower && first > own);
      for (int j = first; j < first + group; ++j) {
        row[j] = cleared ? 0 : divided(&old[first], j, group, divisors.data());
      }
    }
  });
}

void CpuAlgebra::multiply(const float* errors, const float* shares, Matrix extent, int depth,
                          float kept, float* targets) const {
  stopPoint();
  routines().gemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, static_cast<int>(extent.rows),
                  static_cast<int>(extent.columns), depth, 1, errors, depth, shares, size_, kept,
                  targets, size_);
}

Losses CpuAlgebra::sweepTiles(const CodedWeights& rows,
                              const std::function<Losses(const CodedWeights&)>& sweep) const {
  const std::int64_t step = std::int64_t{kTileRows} * size_;
  const std::int64_t end = rows.first + rows.weights.count;
  const std::int64_t skipped = rows.first / step;
  std::vector<Losses> tiles(ceilDiv(end, step) - skipped);
  tbb::parallel_for(skipped, ceilDiv(end, step), [&](std::int64_t i) {
    const Range own{std::max(rows.first, i * step), std::min(end, (i + 1) * step)};
    tiles[i - skipped] =
        sweep({rows.fit, rows.planes, own.begin,
               rows.weights.slice(own.begin - rows.first, own.size()), rows.keepsScales});
  });
  Losses losses;
  for (const Losses& tile : tiles) losses += tile;
  return {losses.before * order_.unit, losses.after * order_.unit};
}

}  // namespace quantscope
