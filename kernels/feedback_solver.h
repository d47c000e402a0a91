#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.h"

// Error feedback chooses a row's codes so that e·H·eᵀ is small, where e = w − ŵ and H = Σ xᵀx over
// the row's inputs x. With H = L·D·Lᵀ and L unit lower triangular, from the last column to the
// first
//
//   t_j = w_j + Σ_{i>j} e_i·L_ij        ŵ_j = nearest(t_j)        e·H·eᵀ = Σ D_j·(t_j − ŵ_j)²
//
// This is LDLQ (Chee et al., "QuIP", 2023), which equals GPTQ (Frantar et al., 2023). Columns
// are visited by falling H_jj, which leaves no trace in the bytes. The weights of a short block
// stay together, as the sweep chooses their scale too; see feedback/rescaling.h.
// Families that round several weights together factor by blocks; see feedback/diagonal_blocks.h.

namespace quantscope {

/// Whether the solver has a sweep for its family.
bool takesFeedback(const Scheme& scheme);

/// What is added to H_jj: so much of itself, and so much of the diagonal's mean.
struct Damping {
  float own = 0;
  float mean = 0;
};

/// Consecutive weights of an encoded matrix of fewer than 2^31. All lies in the device's memory.
struct CodedWeights {
  const Fit& fit;
  std::span<std::byte* const>
      planes;  ///< Of the fit's whole matrix, aligned and padded to 4 bytes.
  std::int64_t first = 0;
  Weights weights;
  bool keepsScales = false;
};

/// Σ e·H·eᵀ over rows, with the damped H.
struct Losses {
  double before = 0;  ///< By the diagonal alone, as the errors of plain rounding are unrelated.
  double after = 0;

  QS_INLINE void operator+=(const Losses& other) {
    before += other.before;
    after += other.after;
  }
};

/// What reading codes tells beside their values.
struct CodeCensus {
  std::vector<std::int64_t> codeUse;
  float maxError = 0;
  std::int64_t maxErrorAt = 0;
  std::int64_t scales = 0;  ///< So many were written.
};

/// Where reading writes, in the device's memory.
struct Readout {
  float* decoded;  ///< ŵ
  float* errors;   ///< w − ŵ
  float* scales;   ///< The magnitudes of those that a sweep chooses: at most one for 16 weights.
};

/// Its results repeat exactly on one device. Calls return when their work is done.
class FeedbackSolver {
 public:
  virtual ~FeedbackSolver() = default;

  /// Takes H as [size, size], in the host's memory or the device's. False unless the damped matrix
  /// is finite and positive definite. Each sweep will be followed by `descents` passes of
  /// coordinate descent, in which t_j = w_j + Σ_{i≠j} e_i·H_ij / H_jj. H must stay in place until
  /// the last sweep, as each family factors it in its own way.
  virtual bool factor(const float* hessian, std::int64_t size, Damping damping, int descents) = 0;

  /// Replaces the codes of whole rows of that size, and the scales of their short blocks.
  virtual Losses sweep(const CodedWeights& rows) = 0;

  /// Rounds ŵ to `stored`. It needs no factor.
  virtual CodeCensus read(const CodedWeights& coded, std::int64_t rowLength, FloatType stored,
                          const Readout& readout) = 0;
};

/// Device::makeSolver of the CPU. It runs on the threads of the caller's task arena, and its
/// results do not depend on their number.
std::unique_ptr<FeedbackSolver> makeCpuSolver();

}  // namespace quantscope
