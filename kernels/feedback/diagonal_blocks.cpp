#include "kernels/feedback/diagonal_blocks.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace quantscope {
namespace {

/// By Gauss and Jordan. These matrices need no search for pivots.
void invert(std::vector<double>& matrix, std::int64_t size) {
  for (std::int64_t k = 0; k < size; ++k) {
    const double pivot = std::exchange(matrix[k * size + k], 1);
    for (std::int64_t j = 0; j < size; ++j) matrix[k * size + j] /= pivot;
    for (std::int64_t i = 0; i < size; ++i) {
      if (i == k) continue;
      const double share = std::exchange(matrix[i * size + k], 0);
      for (std::int64_t j = 0; j < size; ++j) matrix[i * size + j] -= share * matrix[k * size + j];
    }
  }
}

}  // namespace

void DiagonalBlocks::clearUpperTriangles() {
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if (i % group > i / group % group) values[i] = 0;
  }
}

DiagonalBlocks DiagonalBlocks::squared() const {
  DiagonalBlocks squares{group, values};
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const std::int64_t row = i / group;
    const float* own = &values[row * group];
    const float* other = &values[(row - row % group + i % group) * group];
    squares.values[i] = std::inner_product(own, own + group, other, 0.0F);
  }
  return squares;
}

std::vector<float> DiagonalBlocks::divisors() const {
  std::vector<float> inverses = values;
  const std::int64_t each = std::int64_t{group} * group;
  for (auto first = inverses.begin(); group > 1 && first != inverses.end(); first += each) {
    std::vector<double> block(first, first + each);
    invert(block, group);
    std::ranges::copy(block, first);
  }
  return inverses;
}

}  // namespace quantscope
