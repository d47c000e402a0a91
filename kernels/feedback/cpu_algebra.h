#pragma once

#include <functional>

#include "kernels/feedback/column_order.h"
#include "kernels/feedback/diagonal_blocks.h"

namespace quantscope {

/// What the sweeps of all families share on a CPU: one Hessian, its factors, and their products.
class CpuAlgebra {
 public:
  /// The matrices are followed by this many zeros, for a batch that is read past their end.
  static constexpr int kSlack = 64;
  static constexpr int kTileRows = 64;  ///< A multiple of 8, so that tiles share no byte.

  struct Coupling {
    std::vector<float> shares;  ///< [i][j]: what an error in column i adds to the target of j.
    DiagonalBlocks costs;       ///< What a miss costs.
  };

  /// Throws DeviceError where OpenBLAS is missing.
  CpuAlgebra();

  /// Orders and damps H, as columnOrderOf says.
  bool arrange(const float* hessian, std::int64_t size, Damping damping, std::span<const int> runs);

  /// The arranged matrix, which may still be changed before it is factored.
  float* matrix() { return feedback_.shares.data(); }

  /// Gives `feedback` the L and D of diagonal_blocks.h, with zeros for L's identities. If it
  /// `descends`, it also gives `descent` the shares H_ig·H_gg⁻¹ and the costs H_gg.
  bool factor(int group, bool descends);

  int size() const { return size_; }
  const ColumnOrder& order() const { return order_; }
  const Coupling& feedback() const { return feedback_; }
  const Coupling& descent() const { return descent_; }

  /// targets = errors · shares + kept · targets, for the rows and first columns of `extent`. The
  /// rows of `errors` are `depth` long, and all others `size`. It runs on the calling thread.
  void multiply(const float* errors, const float* shares, Matrix extent, int depth, float kept,
                float* targets) const;

  /// Sweeps up to kTileRows rows at a time on all threads, and sums the losses in H's own unit.
  Losses sweepTiles(const CodedWeights& rows,
                    const std::function<Losses(const CodedWeights& tile)>& sweep) const;

 private:
  DiagonalBlocks blocksOf(const std::vector<float>& matrix, int group) const;
  void divide(std::vector<float>& matrix, const DiagonalBlocks& by, bool lower) const;

  int size_ = 0;
  ColumnOrder order_;
  Coupling feedback_;
  Coupling descent_;
};

}  // namespace quantscope
