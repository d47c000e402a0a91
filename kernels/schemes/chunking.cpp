// The members of Layout that cut a tensor into chunks and say where their bytes lie.

#include <algorithm>

#include "kernels/schemes/layout.h"
#include "kernels/schemes/placement.h"

namespace quantscope {
namespace {

/// A tensor-wide block is cut at multiples of this, where every packing starts a new word.
constexpr std::int64_t kWordOfWeights = 32;

}  // namespace

std::vector<Chunk> Layout::chunks(Range weights, std::int64_t targetSize) const {
  std::int64_t next = std::max<std::int64_t>(weights.begin, 0);
  const std::int64_t end = std::min(weights.end, matrix_.size());
  if (next >= end) return {};
  const std::int64_t columns = matrix_.columns;
  const Matrix least{records_.grain.rows, scheme_.grouping == Grouping::Tensor
                                              ? kWordOfWeights
                                              : records_.grain.columns * blockSize_};
  const std::int64_t band = least.rows * columns;
  const auto asManyAsFit = [&](std::int64_t each) {
    return std::min(std::max(each, targetSize / each * each), roundUp(end - next, each));
  };

  std::vector<Chunk> chunks;
  next -= least.rows > 1 ? next % band : next % columns % least.columns;
  while (next < end) {
    const std::int64_t column = next % columns;
    Matrix matrix{column == 0 ? std::min(end - next, targetSize) / columns : 0, columns};
    if (least.rows > 1) {
      matrix.rows = std::min(asManyAsFit(band), matrix_.size() - next) / columns;
    } else if (matrix.rows == 0) {
      matrix = {1, std::min(asManyAsFit(least.columns), columns - column)};
    }
    chunks.push_back({next, matrix});
    next += matrix.size();
  }
  return chunks;
}

std::vector<Chunk> Layout::chunksHolding(int plane, Range bytes, std::int64_t targetSize) const {
  const Plane& where = planes()[plane];
  bytes = {std::max<std::int64_t>(bytes.begin, 0), std::min(bytes.end, where.bytes)};
  if (bytes.empty()) return {};
  if (where.tensorWide) return chunks({0, 1}, targetSize);
  if (records_.placement) {
    std::vector<Chunk> holding;
    for (const Range rows : records_.placement->rowsHolding(*this, plane, bytes)) {
      const Range weights{rows.begin * matrix_.columns, rows.end * matrix_.columns};
      std::ranges::copy(chunks(weights, targetSize), std::back_inserter(holding));
    }
    return holding;
  }
  if (scheme_.grouping == Grouping::Tensor) {
    const std::int64_t wordBytes = kWordOfWeights * scheme_.type->bits / 8;
    return chunks(
        {bytes.begin / wordBytes * kWordOfWeights, ceilDiv(bytes.end, wordBytes) * kWordOfWeights},
        targetSize);
  }
  if (!isTiled(plane)) {
    return chunks({weightsOf(blockAt(plane, bytes.begin)).begin,
                   weightsOf(blockAt(plane, bytes.end - 1)).end},
                  targetSize);
  }

  // Neighbouring pairs of records belong to different rows. Whole rows are cheaper to read than as
  // many small pieces, and the range may wrap from the last row to the first.
  const std::int64_t pairBytes = 2 * where.recordBytes;
  const std::int64_t firstPair = bytes.begin / pairBytes;
  const std::int64_t pairs = ceilDiv(bytes.end, pairBytes) - firstPair;
  if (pairs >= matrix_.rows) return chunks({0, matrix_.size()}, targetSize);
  const std::int64_t first = firstPair % matrix_.rows * matrix_.columns;
  const std::int64_t end = first + pairs * matrix_.columns;
  std::vector<Chunk> holding = chunks({0, end - matrix_.size()}, targetSize);
  for (const Chunk& chunk : chunks({first, end}, targetSize)) holding.push_back(chunk);
  return holding;
}

std::vector<Range> Layout::piecesOf(int plane, const Chunk& chunk) const {
  const Range weights = chunk.weights();
  if (weights.empty()) return {};
  if (records_.placement && !planes()[plane].tensorWide) {
    return records_.placement->piecesOf(*this, plane, chunk);
  }
  if (scheme_.grouping == Grouping::Tensor && !planes()[plane].tensorWide) {
    const int bits = scheme_.type->bits;
    return {{weights.begin * bits / 8, ceilDiv(weights.end * bits, 8)}};
  }
  const std::int64_t first = blockOf(weights.begin);
  if (!isTiled(plane)) return {recordsOf(plane, {first, blockOf(weights.end - 1) + 1})};

  std::vector<Range> pieces;
  for (std::int64_t inRow = 0; inRow < ceilDiv(chunk.matrix.columns, blockSize_); inRow += 2) {
    const std::int64_t start = recordOf(plane, first + inRow).begin;
    pieces.push_back({start, start + chunk.matrix.rows * 2 * planes()[plane].recordBytes});
  }
  return pieces;
}

std::int64_t Layout::bytesOf(int plane, const Chunk& chunk) const {
  std::int64_t total = 0;
  for (const Range& piece : piecesOf(plane, chunk)) total += piece.size();
  return total;
}

}  // namespace quantscope
