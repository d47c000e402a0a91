#pragma once

#include <vector>

#include "kernels/numbers/bits.h"

// Where `group` weights are rounded together, H = L·D·Lᵀ is taken by blocks: D has square blocks
// of that size on its diagonal, and L has identities there. From the last group to the first,
//
//   t_g = w_g + Σ_{i after g} e_i·L_ig        e·H·eᵀ = Σ (t_g − ŵ_g)·D_g·(t_g − ŵ_g)ᵀ

namespace quantscope {

/// The square blocks along a diagonal, one after the other: [size][group].
struct DiagonalBlocks {
  int group = 1;
  std::vector<float> values;

  /// Of a Cholesky factor C, whose upper triangle may hold anything.
  void clearUpperTriangles();

  /// Each block times its transpose, which turns C's into D's.
  DiagonalBlocks squared() const;

  /// What `divided` takes. The blocks must be triangular or positive definite.
  std::vector<float> divisors() const;
};

/// Entry `j` of a row, once each of the row's groups is multiplied by the inverse of its block.
/// `own` is where the group of that entry starts.
QS_INLINE float divided(const float* own, int j, int group, const float* divisors) {
  if (group == 1) return *own / divisors[j];
  const float* column = divisors + std::int64_t{j - j % group} * group + j % group;
  float sum = 0;
  for (std::int64_t k = 0; k < group; ++k) sum += own[k] * column[k * group];
  return sum;
}

}  // namespace quantscope
