#pragma once

#include <functional>

#include "kernels/families/trellis/coded_matrix.h"
#include "kernels/families/trellis/scales.h"
#include "kernels/families/trellis/tile_search.h"
#include "kernels/feedback/column_order.h"

// Error feedback for a trellis. With S the inputs' scales and R the rotation, the rotated weights
// see the Hessian R·S·H·S·R. It is factored by blocks of 16, as in diagonal_blocks.h, and a column
// of tiles is searched at a time. The squares whose inputs matter most go first, since all that
// follow can repair their errors.

namespace quantscope {

/// Its results repeat exactly on one device. Calls return when their work is done.
class TrellisSolver {
 public:
  /// Is told how many columns have been done since it was last called. It may throw to stop.
  using Progress = std::function<void(std::int64_t columns)>;

  struct Solution {
    trellis::CodedMatrix coded;
    double loss = 0;  ///< Σ e·H·eᵀ over the rows, with the damped H.
  };

  virtual ~TrellisSolver() = default;

  /// Takes H as FeedbackSolver::factor does, and the inputs' scales, padded.
  bool factor(const float* hessian, std::int64_t size, Damping damping,
              std::vector<float> inputScales);

  /// The mean of the damped H_jj, where each counts as `scales[j]` squared.
  double meanDiagonal(std::span<const float> scales) const;

  /// Encodes a chunk of rows of that size, which lie in host memory.
  Solution solve(std::span<const float> weights, const Chunk& chunk, int bits,
                 const Progress& progress);

 protected:
  /// Keeps the damped H, with its columns in place. Null if it is not fit for that.
  virtual const ColumnOrder* arrange(const float* hessian, std::int64_t size, Damping damping) = 0;

  /// Rotates and factors the matrix of trellis::scaledEntry.
  virtual bool factorRotated(std::span<const float> scales) = 0;

  /// Finds the rings of rotated weights.
  virtual void sweep(std::span<const float> values, trellis::CodedMatrix& coded,
                     const Progress& progress) = 0;

  /// rows · H, in the unit of the ColumnOrder.
  virtual std::vector<float> timesHessian(std::span<const float> rows) = 0;

 private:
  double refitOutputScales(std::span<const float> weights, trellis::CodedMatrix& coded);

  const ColumnOrder* order_ = nullptr;
  std::vector<float> inputScales_;
};

namespace trellis {

/// Squares are ordered, and the columns within one stay in place.
constexpr int kOrderedRuns[] = {kRotation};

/// An entry of the padded and scaled Hessian.
QS_INLINE float scaledEntry(const float* hessian, std::int64_t size, const float* scales,
                            std::int64_t row, std::int64_t column) {
  // Errors are free where no input arrives, but feedback that piles them up overloads the tiles.
  constexpr float kIdleCost = 0.01F;
  const float scale = scales[row] * scales[column];
  if (scale == 0) return row == column ? kIdleCost : 0;
  return hessian[row * size + column] * scale;
}

/// One column of tiles. Its entries are numbered by tile and position.
struct TileColumn {
  const float* values = nullptr;    ///< The rotated weights, from its first column on.
  const float* feedback = nullptr;  ///< What earlier errors add to them.
  std::int64_t stride = 0;
  int bits = 0;
  std::uint32_t* rings = nullptr;
  float* errors = nullptr;  ///< [rows][16]

  QS_INLINE std::int16_t targetAt(std::int64_t entry) const {
    const std::int64_t index = indexOf(entry, stride);
    return targetOf(values[index] + feedback[index]);
  }

  QS_INLINE void noteError(std::int64_t entry) const {
    const std::uint32_t state = stateAt(rings + entry / kPositions * wordsOfRing(bits), bits,
                                        static_cast<int>(entry % kPositions));
    errors[indexOf(entry, kSide)] = values[indexOf(entry, stride)] - valueOf(kMul1, state);
  }

  QS_INLINE static std::int64_t indexOf(std::int64_t entry, std::int64_t rowLength) {
    const Place place = placeOf(static_cast<int>(entry % kPositions));
    return (entry / kPositions * kSide + place.output) * rowLength + place.input;
  }
};

}  // namespace trellis

/// Device::makeTrellisSolver of a CPU. It runs on the threads of the caller's task arena.
std::unique_ptr<TrellisSolver> makeCpuTrellisSolver(const TileSearch& search);

}  // namespace quantscope
