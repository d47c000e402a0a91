#include "kernels/schemes/layout.h"

#include <algorithm>
#include <optional>

#include "kernels/schemes/family.h"
#include "kernels/schemes/placement.h"

namespace quantscope {
namespace {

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
    // Of the items that a stride of zero puts on the same bits, the first is found.
    if (stride.bits != 0) digits.push_back({stride, worth});
    worth *= stride.count;
    if (stride.bits < 0) bit -= (stride.count - 1) * stride.bits;
  }
  if (bit < 0) return std::nullopt;
  std::ranges::sort(digits, {}, [](const Digit& digit) { return -std::abs(digit.stride.bits); });
  std::int64_t item = 0;
  for (const auto& [stride, digitWorth] : digits) {
    const std::int64_t steps = std::min(bit / std::abs(stride.bits), stride.count - 1);
    bit -= steps * std::abs(stride.bits);
    item += (stride.bits < 0 ? stride.count - 1 - steps : steps) * digitWorth;
  }
  if (bit >= part.width || item >= part.items.size()) return std::nullopt;
  return std::pair(part.items.begin + item, part.shift + static_cast<int>(bit));
}

}  // namespace

std::int64_t Part::bitOf(std::int64_t item) const {
  std::int64_t bit = firstBit;
  item -= items.begin;
  for (const Stride& stride : strides) {
    bit += item % stride.count * stride.bits;
    item /= stride.count;
  }
  return bit;
}

Layout::Layout(const Scheme& scheme, Matrix matrix) : scheme_(scheme), matrix_(matrix) {
  if (scheme.grouping == Grouping::Tensor) matrix_ = {1, matrix.size()};
  blockSize_ = std::max<std::int64_t>(matrix_.columns, 1);
  if (scheme.grouping == Grouping::Block) blockSize_ = scheme.blockSize;
  if (scheme.grouping == Grouping::Tile) blockSize_ = kTileSize;
  blocksPerRow_ = ceilDiv(matrix_.columns, blockSize_);
  records_ = familyOf(scheme).records(scheme, blockSize_);
  if (matrix_.size() > 0) measurePlanes();
}

void Layout::measurePlanes() {
  const std::int64_t tail = matrix_.columns % blockSize_;
  const BlockRecords last = tail == 0 ? BlockRecords() : familyOf(scheme_).records(scheme_, tail);
  for (int i = 0; i < std::ssize(planes()); ++i) {
    Plane& plane = records_.planes[i];
    if (records_.placement) {
      plane.rowBytes = plane.bytes = records_.placement->planeBytes(*this, i);
      continue;
    }
    const std::int64_t records =
        isTiled(i) ? roundUp(blocksPerRow_, 2) : ceilDiv(blocksPerRow_, plane.blocksPerRecord);
    plane.rowBytes = plane.tensorWide ? plane.recordBytes : records * plane.recordBytes;
    if (tail != 0) plane.rowBytes -= plane.recordBytes - last.planes[i].recordBytes;
    plane.bytes =
        plane.rowBytes * (plane.tensorWide ? 1 : ceilDiv(matrix_.rows, plane.rowsPerRecord));
  }
}

std::int64_t Layout::totalBytes() const {
  std::int64_t total = 0;
  for (const Plane& plane : planes()) total += plane.bytes;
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

const Field* Layout::fieldWith(Role role) const {
  const auto found = std::ranges::find(fields(), role, &Field::role);
  return found == fields().end() ? nullptr : &*found;
}

// Tiles of 128 rows and two blocks, stacked downwards first, come to this: the first two blocks of
// every row, then the next two of every row, and so on.
bool Layout::isTiled(int plane) const {
  return scheme_.has(Flag::Tiled) && !planes()[plane].tensorWide;
}

Range Layout::recordOf(int plane, std::int64_t block) const {
  const Plane& where = planes()[plane];
  if (where.tensorWide) return {0, where.bytes};
  if (records_.placement) return records_.placement->recordOf(*this, plane, block);
  const std::int64_t row = block / blocksPerRow_;
  const std::int64_t inRow = block % blocksPerRow_;
  if (isTiled(plane)) {
    const std::int64_t slot = 2 * (inRow / 2 * matrix_.rows + row) + inRow % 2;
    return {slot * where.recordBytes, (slot + 1) * where.recordBytes};
  }
  const std::int64_t rowStart = row / where.rowsPerRecord * where.rowBytes;
  const std::int64_t start = inRow / where.blocksPerRecord * where.recordBytes;
  return {rowStart + start, rowStart + std::min(start + where.recordBytes, where.rowBytes)};
}

/// The first block of the record at `byte`, or -1 for a tile's padding.
std::int64_t Layout::blockAt(int plane, std::int64_t byte) const {
  const Plane& where = planes()[plane];
  if (isTiled(plane)) {
    const std::int64_t slot = byte / where.recordBytes;
    const std::int64_t inRow = slot / 2 / matrix_.rows * 2 + slot % 2;
    return inRow < blocksPerRow_ ? slot / 2 % matrix_.rows * blocksPerRow_ + inRow : -1;
  }
  return byte / where.rowBytes * where.rowsPerRecord * blocksPerRow_ +
         byte % where.rowBytes / where.recordBytes * where.blocksPerRecord;
}

Range Layout::recordsOf(int plane, Range blocks) const {
  if (blocks.empty() || blockCount() == 0) return {};
  Range hull = recordOf(plane, blocks.begin);
  const auto include = [&](std::int64_t block) {
    if (!blocks.contains(block)) return;
    const Range record = recordOf(plane, block);
    hull = {std::min(hull.begin, record.begin), std::max(hull.end, record.end)};
  };
  // Records ascend along each row and down each column, so only the corners can be outermost.
  include(blocks.end - 1);
  include(roundUp(blocks.begin, blocksPerRow_));
  include(blocks.end / blocksPerRow_ * blocksPerRow_ - 1);
  if (blocks.size() == blockCount()) hull.end = planes()[plane].bytes;
  return hull;
}

std::vector<BitRun> Layout::bitsOf(std::int64_t weight) const {
  if (records_.placement) return records_.placement->bitsOf(*this, weight);
  const std::int64_t block = blockOf(weight);
  const std::int64_t position = weight - weightsOf(block).begin;
  std::vector<BitRun> runs;
  for (std::size_t field = 0; field < fields().size(); ++field) {
    // Which level a weight uses depends on its code, not on its position.
    if (fields()[field].role == Role::Level) continue;
    const std::int64_t item = position / fields()[field].weightsPerItem;
    for (const Part& part : fields()[field].parts) {
      if (!part.items.contains(item)) continue;
      runs.push_back({static_cast<int>(field), part.plane,
                      8 * recordOf(part.plane, block).begin + part.bitOf(item), part.width,
                      part.shift});
    }
  }
  return runs;
}

BitOwner Layout::ownerOf(int plane, std::int64_t bit) const {
  const Plane& where = planes()[plane];
  if (bit < 0 || bit / 8 >= where.bytes) return {};
  if (records_.placement) return records_.placement->ownerOf(*this, plane, bit);
  const std::int64_t block = blockAt(plane, bit / 8);
  if (block < 0) return {.block = blockAt(plane, bit / 8 - where.recordBytes)};
  const std::int64_t lastBlock = std::min(block + where.blocksPerRecord, blockCount()) - 1;
  const Range served = {weightsOf(block).begin, weightsOf(lastBlock).end};
  const std::int64_t rows =
      std::min<std::int64_t>(where.rowsPerRecord, matrix_.rows - block / blocksPerRow_);

  for (int field = 0; field < std::ssize(fields()); ++field) {
    for (const Part& part : fields()[field].parts) {
      if (part.plane != plane) continue;
      const auto found = itemAt(part, bit - 8 * recordOf(plane, block).begin);
      if (!found) continue;
      if (where.tensorWide) return {field, 0, {0, matrix_.size()}, found->second};
      const std::int64_t each = fields()[field].weightsPerItem;
      const std::int64_t first = served.begin + found->first * each;
      if (first >= served.end) continue;
      return {field, block, {first, std::min(first + each, served.end)}, found->second, rows};
    }
  }
  return {.block = block};
}

}  // namespace quantscope
