#include "kernels/families/trellis/encoder.h"

#include <algorithm>
#include <map>
#include <memory>

namespace quantscope::trellis {

Encoder::Encoder(const Fit& fit, const Chunk& chunk, std::span<const float> weights)
    : weights_(weights), coded_{chunk.matrix, fit.scheme.type->bits} {
  OutputScales outputs =
      outputScalesOf(weights, chunk, *fit.inputScales, spreadOf(coded_.bits, Rounding::Plain));
  coded_.scales = {*fit.inputScales, std::move(outputs.values)};
  coded_.rings.resize(paddedOf(chunk.matrix).size() * coded_.bits / 32);
  statuses_ = std::move(outputs.statuses);
}

std::vector<float> Encoder::valuesOf(std::span<const std::int64_t> tiles) const {
  const std::int64_t down = paddedOf(coded_.matrix).rows / kSide;
  const auto placeOfTile = [&](std::size_t i) {
    return Corner{tiles[i] % down * kSide, tiles[i] / down * kSide};
  };
  std::map<Corner, std::vector<std::size_t>> bySquare;
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    const auto [row, column] = placeOfTile(i);
    bySquare[{row - row % kRotation, column - column % kRotation}].push_back(i);
  }

  std::vector<float> values(tiles.size() * kPositions);
  const auto square = std::make_unique<Square>();
  for (const auto& [corner, own] : bySquare) {
    rotateWeights(weights_, coded_.matrix, coded_.scales, coded_.bits, corner, *square);
    for (const std::size_t i : own) {
      const auto [row, column] = placeOfTile(i);
      for (int position = 0; position < kPositions; ++position) {
        const Place place = placeOf(position);
        values[i * kPositions + position] =
            (*square)[row % kRotation + place.output][column % kRotation + place.input];
      }
    }
  }
  return values;
}

void Encoder::search(std::span<const std::int64_t> tiles, const TileSearch& search) {
  std::vector<std::int16_t> targets(tiles.size() * kPositions);
  std::ranges::transform(valuesOf(tiles), targets.begin(), [](float x) { return targetOf(x); });
  const std::size_t words = wordsOfRing(coded_.bits);
  std::vector<std::uint32_t> rings(tiles.size() * words);
  search.search(targets, coded_.bits, rings.data());
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    std::copy_n(&rings[i * words], words, &coded_.rings[tiles[i] * words]);
  }
}

std::vector<float> Encoder::estimate(std::int64_t count, const TileSearch& search) {
  const Matrix padded = paddedOf(coded_.matrix);
  const auto within = [](std::int64_t extent, double step, std::int64_t i) {
    return static_cast<std::int64_t>(std::fmod(step * (static_cast<double>(i) + 0.5), 1) *
                                     static_cast<double>(extent));
  };
  std::vector<std::int64_t> tiles(count);
  for (std::int64_t i = 0; i < count; ++i) {  // A Fibonacci lattice covers any shape evenly.
    tiles[i] = tileOf(padded, within(padded.rows, 1 / static_cast<double>(count), i),
                      within(padded.columns, 0.618034, i));
  }
  this->search(tiles, search);

  // One square of their errors, rotated back, stands in for that of every square.
  const std::vector<float> values = valuesOf(tiles);
  const auto errors = std::make_unique<Square>();
  for (int i = 0; i < kRotation * kRotation; ++i) {
    const std::size_t sample = i % values.size();
    const std::uint32_t state = stateAt(coded_.ringOf(tiles[sample / kPositions]).data(),
                                        coded_.bits, static_cast<int>(sample % kPositions));
    (*errors)[i / kRotation][i % kRotation] = signOf(i) * (valueOf(kMul1, state) - values[sample]);
  }
  rotate(*errors);
  std::vector<float> decoded(weights_.size());
  for (Corner corner; corner.row < padded.rows; corner = {corner.row + kRotation, 0}) {
    for (; corner.column < padded.columns; corner.column += kRotation) {
      writeWeights(*errors, coded_.matrix, coded_.scales, corner, decoded.data());
    }
  }
  std::ranges::transform(decoded, weights_, decoded.begin(), std::plus());
  return decoded;
}

}  // namespace quantscope::trellis
