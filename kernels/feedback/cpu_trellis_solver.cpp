#include <tbb/parallel_for.h>

#include <algorithm>

#include "kernels/feedback/cpu_algebra.h"
#include "kernels/feedback/trellis_solver.h"

namespace quantscope {
namespace {

using namespace trellis;

class CpuTrellisSolver final : public TrellisSolver {
 public:
  explicit CpuTrellisSolver(const TileSearch& search) : search_(search) {}

 private:
  const ColumnOrder* arrange(const float* hessian, std::int64_t size, Damping damping) override {
    return damped_.arrange(hessian, size, damping, {}) ? &damped_.order() : nullptr;
  }

  bool factorRotated(std::span<const float> scales) override {
    const std::int64_t size = std::ssize(scales);
    std::vector<float> matrix(size * size);
    forEachSquare({size, size}, [&](Square& square, Corner corner) {
      for (int i = 0; i < kRotation; ++i) {
        for (int j = 0; j < kRotation; ++j) {
          square[i][j] = scaledEntry(damped_.matrix(), damped_.size(), scales.data(),
                                     corner.row + i, corner.column + j);
        }
      }
      rotate(square);
      for (int i = 0; i < kRotation; ++i) {
        std::copy_n(square[i].begin(), kRotation, &matrix[(corner.row + i) * size + corner.column]);
      }
    });
    return rotated_.arrange(matrix.data(), size, {}, kOrderedRuns) && rotated_.factor(kSide, false);
  }

  void sweep(std::span<const float> values, CodedMatrix& coded, const Progress& progress) override {
    const Matrix padded = paddedOf(coded.matrix);
    std::vector<float> feedback(values.size());
    std::vector<float> errors(padded.rows * kSide);
    std::vector<std::int16_t> targets(errors.size());
    for (std::int64_t place = padded.columns - kSide; place >= 0; place -= kSide) {
      const std::int64_t first = rotated_.order().columns[place];
      const TileColumn column{&values[first],
                              &feedback[place],
                              padded.columns,
                              coded.bits,
                              &coded.rings[tileOf(padded, 0, first) * wordsOfRing(coded.bits)],
                              errors.data()};
      for (std::int64_t i = 0; i < std::ssize(targets); ++i) targets[i] = column.targetAt(i);
      search_.search(targets, coded.bits, column.rings);
      for (std::int64_t i = 0; i < std::ssize(targets); ++i) column.noteError(i);
      multiply(rotated_, errors.data(), &rotated_.feedback().shares[place * padded.columns],
               {padded.rows, place}, kSide, feedback.data());
      progress(kSide);
    }
  }

  std::vector<float> timesHessian(std::span<const float> rows) override {
    const int size = damped_.size();
    std::vector<float> product(rows.size());
    multiply(damped_, rows.data(), damped_.matrix(), {std::ssize(rows) / size, size}, size,
             product.data());
    return product;
  }

  /// CpuAlgebra::multiply on all threads, adding to the targets.
  static void multiply(const CpuAlgebra& algebra, const float* errors, const float* shares,
                       Matrix extent, int depth, float* targets) {
    constexpr std::int64_t kRows = 32;
    if (extent.size() == 0) return;
    tbb::parallel_for(std::int64_t{0}, extent.rows, kRows, [&](std::int64_t row) {
      algebra.multiply(errors + row * depth, shares,
                       {std::min(kRows, extent.rows - row), extent.columns}, depth, 1,
                       targets + row * algebra.size());
    });
  }

  const TileSearch& search_;
  CpuAlgebra damped_;
  CpuAlgebra rotated_;
};

}  // namespace

std::unique_ptr<TrellisSolver> makeCpuTrellisSolver(const TileSearch& search) {
  return std::make_unique<CpuTrellisSolver>(search);
}

}  // namespace quantscope
