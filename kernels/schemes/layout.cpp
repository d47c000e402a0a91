#include "kernels/schemes/layout.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>

#include "kernels/schemes/records.h"

namespace quantscope {
namespace {

/// A tensor-wide block is cut at multiples of this, where every packing starts a new word.
constexpr std::int64_t kWordOfWeights = 32;

std::int64_t productOf(std::span<const std::int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies<>());
}

/// Undoes bitOf: the item whose `part` holds `bit` of the record, and which of its bits that is.
std::optional<std::pair<std::int64_t, int>> itemAt(const Part& part, std::int64_t bit) {
  struct Digit {
    Stride stride;
    std::int64_t worth;
  };
  std::vector<Digit> digits;
  std::int64_t worth = 1;
  bit -= part.firstBit;
  for (const Stride& stride : part.strides) {
    digits.push_back({stride, worth});
    worth *= stride.count;
    if (stride.bits < 0) bit -= (stride.count - 1) * stride.bits;
  }
  if (bit < 0) return std::nullopt;
  std::sort(digits.begin(), digits.end(), [](const Digit& a, const Digit& b) {
    return std::abs(a.stride.bits) > std::abs(b.stride.bits);
  });
  std::int64_t item = 0;
  for (const auto& [stride, digitWorth] : digits) {
    const std::int64_t steps = std::min(bit / std::abs(stride.bits), stride.count - 1);
    bit -= steps * std::abs(stride.bits);
    item += (stride.bits < 0 ? stride.count - 1 - steps : steps) * digitWorth;
  }
  if (bit >= part.width) return std::nullopt;
  return std::pair(item, part.shift + static_cast<int>(bit));
}

}  // namespace

Matrix matrixOf(const Scheme& scheme, std::span<const std::int64_t> shape, bool channelsFirst) {
  if (shape.empty() || scheme.type->rowRule == RowRule::Flat ||
      scheme.grouping == Grouping::Tensor) {
    return {1, productOf(shape)};
  }
  // A third axis alone does not tell a convolution from stacked experts; a short last one does.
  constexpr std::int64_t kLongestKernel = 31;
  const bool convolution =
      channelsFirst && shape.size() >= 3 && (shape.size() > 3 || shape.back() <= kLongestKernel);
  const std::size_t rowAxes = convolution ? 1 : shape.size() - 1;
  return {productOf(shape.first(rowAxes)), productOf(shape.subspan(rowAxes))};
}

Layout::Layout(const Scheme& scheme, Matrix matrix) : scheme_(scheme), matrix_(matrix) {
  if (scheme.grouping == Grouping::Tensor) matrix_ = {1, matrix.size()};
  blockSize_ = scheme.grouping == Grouping::Block ? scheme.blockSize
                                                  : std::max<std::int64_t>(matrix_.columns, 1);
  blocksPerRow_ = ceilDiv(matrix_.columns, blockSize_);

  Records full = quantscope::recordsOf(scheme, blockSize_);
  planes_ = std::move(full.planes);
  fields_ = std::move(full.fields);
  for (Plane& plane : planes_) plane.rowBytes = matrix_.columns / blockSize_ * plane.recordBytes;
  if (const std::int64_t tail = matrix_.columns % blockSize_; tail != 0) {
    const Records last = quantscope::recordsOf(scheme, tail);
    for (std::size_t i = 0; i < planes_.size(); ++i) {
      planes_[i].rowBytes += last.planes[i].recordBytes;
    }
  }
  for (Plane& plane : planes_) plane.bytes = plane.rowBytes * matrix_.rows;
}

std::int64_t Layout::totalBytes() const {
  std::int64_t total = 0;
  for (const Plane& plane : planes_) total += plane.bytes;
  return total;
}

std::int64_t Layout::blockOf(std::int64_t weight) const {
  return weight / matrix_.columns * blocksPerRow_ + weight % matrix_.columns / blockSize_;
}

Range Layout::weightsOf(std::int64_t block) const {
  const std::int64_t rowStart = block / blocksPerRow_ * matrix_.columns;
  const std::int64_t column = block % blocksPerRow_ * blockSize_;
  return {rowStart + column, rowStart + std::min(column + blockSize_, matrix_.columns)};
}

int Layout::codeCount() const { return 1 << scheme_.type->bits; }

std::int64_t Layout::recordStart(int plane, std::int64_t block) const {
  return block / blocksPerRow_ * planes_[plane].rowBytes +
         block % blocksPerRow_ * planes_[plane].recordBytes;
}

std::int64_t Layout::blockAt(int plane, std::int64_t byte) const {
  const Plane& where = planes_[plane];
  return byte / where.rowBytes * blocksPerRow_ + byte % where.rowBytes / where.recordBytes;
}

bool Layout::holdsCodes(int plane) const { return fields_.front().parts.front().plane == plane; }

Range Layout::recordsOf(int plane, Range blocks) const {
  if (blocks.empty() || blockCount() == 0) return {};
  return {recordStart(plane, blocks.begin), recordStart(plane, blocks.end)};
}

std::vector<BitRun> Layout::bitsOf(std::int64_t weight) const {
  const std::int64_t block = blockOf(weight);
  const std::int64_t position = weight - weightsOf(block).begin;
  std::vector<BitRun> runs;
  for (std::size_t field = 0; field < fields_.size(); ++field) {
    const std::int64_t item = position / fields_[field].weightsPerItem;
    for (const Part& part : fields_[field].parts) {
      runs.push_back({static_cast<int>(field), part.plane,
                      8 * recordStart(part.plane, block) + bitOf(part, item), part.width,
                      part.shift});
    }
  }
  return runs;
}

BitOwner Layout::ownerOf(int plane, std::int64_t bit) const {
  if (bit < 0 || bit / 8 >= planes_[plane].bytes) return {};
  const std::int64_t block = blockAt(plane, bit / 8);
  const Range weights = weightsOf(block);
  for (std::size_t field = 0; field < fields_.size(); ++field) {
    for (const Part& part : fields_[field].parts) {
      if (part.plane != plane) continue;
      const auto found = itemAt(part, bit - 8 * recordStart(plane, block));
      if (!found) continue;
      const std::int64_t each = fields_[field].weightsPerItem;
      const std::int64_t first = weights.begin + found->first * each;
      if (first >= weights.end) continue;
      return {static_cast<int>(field),
              block,
              {first, std::min(first + each, weights.end)},
              found->second};
    }
  }
  return {.block = block};
}

std::vector<Chunk> Layout::chunks(Range weights, std::int64_t targetSize) const {
  const std::int64_t columns = matrix_.columns;
  const std::int64_t end = std::min(weights.end, matrix_.size());
  if (std::max<std::int64_t>(weights.begin, 0) >= end) return {};
  const std::int64_t grain = scheme_.grouping == Grouping::Tensor ? kWordOfWeights : blockSize_;

  std::vector<Chunk> chunks;
  std::int64_t next = std::max<std::int64_t>(weights.begin, 0);
  next -= next % columns % grain;
  while (next < end) {
    const std::int64_t column = next % columns;
    const std::int64_t wholeRows = column == 0 ? std::min(end - next, targetSize) / columns : 0;
    Matrix matrix{wholeRows, columns};
    if (wholeRows == 0) {
      const std::int64_t most = std::max(grain, targetSize / grain * grain);
      matrix = {1, std::min({most, roundUp(end - next, grain), columns - column})};
    }
    chunks.push_back({next, matrix});
    next += matrix.size();
  }
  return chunks;
}

std::vector<Chunk> Layout::chunksHolding(int plane, Range bytes, std::int64_t targetSize) const {
  bytes = {std::max<std::int64_t>(bytes.begin, 0), std::min(bytes.end, planes_[plane].bytes)};
  if (bytes.empty()) return {};
  if (scheme_.grouping != Grouping::Tensor) {
    return chunks({weightsOf(blockAt(plane, bytes.begin)).begin,
                   weightsOf(blockAt(plane, bytes.end - 1)).end},
                  targetSize);
  }
  if (!holdsCodes(plane)) return chunks({0, 1}, targetSize);
  const std::int64_t wordBytes = kWordOfWeights * scheme_.type->bits / 8;
  return chunks(
      {bytes.begin / wordBytes * kWordOfWeights, ceilDiv(bytes.end, wordBytes) * kWordOfWeights},
      targetSize);
}

std::vector<Range> Layout::piecesOf(int plane, const Chunk& chunk) const {
  const Range weights = chunk.weights();
  if (weights.empty()) return {};
  if (scheme_.grouping != Grouping::Tensor) {
    return {recordsOf(plane, {blockOf(weights.begin), blockOf(weights.end - 1) + 1})};
  }
  if (!holdsCodes(plane)) return {{0, planes_[plane].bytes}};
  const int bits = scheme_.type->bits;
  return {{weights.begin * bits / 8, ceilDiv(weights.end * bits, 8)}};
}

std::int64_t Layout::bytesOf(int plane, const Chunk& chunk) const {
  std::int64_t total = 0;
  for (const Range& piece : piecesOf(plane, chunk)) total += piece.size();
  return total;
}

}  // namespace quantscope
