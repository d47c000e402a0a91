#include "kernels/families/trellis/rotation.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace quantscope::trellis {
namespace {

void butterfly(float* __restrict upper, float* __restrict lower) {
  for (int i = 0; i < kRotation; ++i) {
    const float sum = upper[i] + lower[i];
    lower[i] = upper[i] - lower[i];
    upper[i] = sum;
  }
}

void mixRows(Square& square) {
  for (int distance = 1; distance < kRotation; distance *= 2) {
    for (int row = 0; row < kRotation; ++row) {
      if ((row & distance) == 0) butterfly(square[row].data(), square[row + distance].data());
    }
  }
}

}  // namespace

float signOf(std::uint64_t index) {
  // The finalizer of SplitMix64.
  index = (index + 1) * 0x9E3779B97F4A7C15U;
  index = (index ^ index >> 30) * 0xBF58476D1CE4E5B9U;
  return (index ^ index >> 27) * 0x94D049BB133111EBU >> 63 == 0 ? 1 : -1;
}

void rotate(Square& square) {
  for (int side = 0; side < 2; ++side) {
    mixRows(square);
    for (int i = 0; i < kRotation; ++i) {
      for (int j = 0; j < i; ++j) std::swap(square[i][j], square[j][i]);
    }
  }
  for (auto& row : square) {
    for (int j = 0; j < kRotation; ++j) row[j] *= 1.0F / kRotation;
  }
}

void forEachSquare(Matrix padded, const std::function<void(Square&, Corner)>& visit) {
  const std::int64_t across = padded.columns / kRotation;
  tbb::parallel_for(std::int64_t{0}, padded.rows / kRotation * across, [&](std::int64_t i) {
    visit(*std::make_unique_for_overwrite<Square>(),
          {i / across * kRotation, i % across * kRotation});
  });
}

void rotateWeights(std::span<const float> weights, Matrix matrix, const Scales& scales, int bits,
                   Corner corner, Square& square) {
  constexpr float kLargest = 0x1p20F;  // Only a scale that binary16 cannot hold leads beyond.
  // A square that is half zeros rotates to two equal halves, whose equal errors all return to the
  // weights. A little noise in the padding tells them apart, and half the error stays there.
  const float noise = std::ldexp(1.0F, -bits);
  for (int i = 0; i < kRotation; ++i) {
    for (int j = 0; j < kRotation; ++j) {
      const float scale = scales.outputs[corner.row + i] * scales.inputs[corner.column + j];
      const std::int64_t weight = (corner.row + i) * matrix.columns + corner.column + j;
      square[i][j] = scale == 0 ? noise * signOf(i * kRotation + j)
                                : clampTo(weights[weight] / scale, -kLargest, kLargest);
    }
  }
  rotate(square);
}

std::vector<float> rotated(std::span<const float> weights, Matrix matrix, const Scales& scales,
                           int bits) {
  const Matrix padded = paddedOf(matrix);
  std::vector<float> values(padded.size());
  forEachSquare(padded, [&](Square& square, Corner corner) {
    rotateWeights(weights, matrix, scales, bits, corner, square);
    for (int i = 0; i < kRotation; ++i) {
      std::copy_n(square[i].begin(), kRotation,
                  &values[(corner.row + i) * padded.columns + corner.column]);
    }
  });
  return values;
}

void writeWeights(const Square& square, Matrix matrix, const Scales& scales, Corner corner,
                  float* weights) {
  const std::int64_t rows = std::min<std::int64_t>(kRotation, matrix.rows - corner.row);
  const std::int64_t columns = std::min<std::int64_t>(kRotation, matrix.columns - corner.column);
  for (std::int64_t i = 0; i < rows; ++i) {
    float* row = weights + (corner.row + i) * matrix.columns + corner.column;
    for (std::int64_t j = 0; j < columns; ++j) {
      row[j] = square[i][j] * (scales.outputs[corner.row + i] * scales.inputs[corner.column + j]);
    }
  }
}

}  // namespace quantscope::trellis
