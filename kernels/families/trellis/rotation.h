#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/families/trellis/trellis.h"

// The way from weights to the targets of tiles and back, by squares of 128 × 128.

namespace quantscope::trellis {

/// The spare floats keep a column from falling into a few sets of the cache.
using Square = std::array<std::array<float, kRotation + 16>, kRotation>;

struct Corner {
  std::int64_t row = 0;
  std::int64_t column = 0;
  auto operator<=>(const Corner&) const = default;
};

/// Signed, as binary16 holds them, and padded with zeros.
struct Scales {
  std::vector<float> inputs;
  std::vector<float> outputs;
};

/// ±1, at random but the same every time.
float signOf(std::uint64_t index);

/// Replaces X by H·X·H, which is its own inverse.
void rotate(Square& square);

/// Gives each square of a padded matrix room to work in, on the threads of the caller's arena.
void forEachSquare(Matrix padded, const std::function<void(Square&, Corner)>& visit);

/// Divides one square of weights by their scales, and rotates it.
void rotateWeights(std::span<const float> weights, Matrix matrix, const Scales& scales, int bits,
                   Corner corner, Square& square);

/// The same for all squares. The result is padded.
std::vector<float> rotated(std::span<const float> weights, Matrix matrix, const Scales& scales,
                           int bits);

/// Multiplies a square that is rotated back by its scales, and writes what is not padding.
void writeWeights(const Square& square, Matrix matrix, const Scales& scales, Corner corner,
                  float* weights);

}  // namespace quantscope::trellis
