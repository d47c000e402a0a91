// Where the bits of EXL3's tensors lie. A block is one row of a tile.

#include "kernels/schemes/placement.h"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/families/trellis/trellis.h"

namespace quantscope::trellis {
namespace {

constexpr int kScaleBits = 16;

std::int64_t ringBytesOf(const Layout& layout) { return layout.planes()[kRings].recordBytes; }

/// Each field has a plane to itself, of the same number.
class TilePlacement final : public Placement {
 public:
  std::string misfit(const Scheme& scheme, Matrix matrix) const override {
    if (paddedOf(matrix).size() / 2 <= matrix.size()) return {};
    return fmt::format("{}'s padding to multiples of {} would more than double {} × {} weights",
                       scheme.type->name, kRotation, matrix.rows, matrix.columns);
  }

  std::int64_t planeBytes(const Layout& layout, int plane) const override {
    const Matrix padded = paddedOf(layout.matrix());
    const std::int64_t items[] = {padded.size(), padded.columns, padded.rows, 1};
    return items[plane] * layout.fields()[plane].bits / 8;
  }

  Range recordOf(const Layout& layout, int plane, std::int64_t block) const override {
    const std::int64_t row = block / layout.blocksPerRow();
    if (plane == kOutputScales) return {2 * row, 2 * row + 2};
    const std::int64_t tile =
        tileOf(paddedOf(layout.matrix()), row, block % layout.blocksPerRow() * kSide);
    return {tile * ringBytesOf(layout), (tile + 1) * ringBytesOf(layout)};
  }

  std::vector<BitRun> bitsOf(const Layout& layout, std::int64_t weight) const override {
    const std::int64_t row = weight / layout.matrix().columns;
    const std::int64_t column = weight % layout.matrix().columns;
    const std::int64_t ring = 8 * recordOf(layout, kRings, layout.blockOf(weight)).begin;
    const int bits = layout.scheme().type->bits;
    const int first =
        bits * positionOf({static_cast<int>(column % kSide), static_cast<int>(row % kSide)});
    const int high = std::min(bits, 32 - first % 32);  // The rest start the next word.

    std::vector<BitRun> runs;
    if (high < bits)
      runs.push_back({kRings, kRings, ring + storedBitOf(first + bits - 1), bits - high});
    runs.push_back({kRings, kRings, ring + storedBitOf(first + high - 1), high, bits - high});
    runs.push_back({kInputScales, kInputScales, column * kScaleBits, kScaleBits});
    runs.push_back({kOutputScales, kOutputScales, row * kScaleBits, kScaleBits});
    runs.push_back({kMultiplier, kMultiplier, 0, 32});
    return runs;
  }

  BitOwner ownerOf(const Layout& layout, int plane, std::int64_t bit) const override {
    const auto [rows, columns] = layout.matrix();
    const auto owner = [&](std::int64_t row, std::int64_t column, Matrix served,
                           std::int64_t shift) {
      const std::int64_t first = std::min(row, rows - 1) * columns + std::min(column, columns - 1);
      const std::int64_t block = layout.blockOf(first);
      if (row >= rows || column >= columns) return BitOwner{.block = block};
      return BitOwner{
          plane, block, {first, first + served.columns}, static_cast<int>(shift), served.rows};
    };
    if (plane == kMultiplier) return owner(0, 0, {1, rows * columns}, bit);
    if (plane == kInputScales) return owner(0, bit / kScaleBits, {rows, 1}, bit % kScaleBits);
    if (plane == kOutputScales) return owner(bit / kScaleBits, 0, {1, columns}, bit % kScaleBits);

    const int bits = layout.scheme().type->bits;
    const std::int64_t tile = bit / 8 / ringBytesOf(layout);
    const std::int64_t down = paddedOf(layout.matrix()).rows / kSide;
    const int inRing = storedBitOf(static_cast<int>(bit - 8 * tile * ringBytesOf(layout)));
    const Place place = placeOf(inRing / bits);
    return owner(tile % down * kSide + place.output, tile / down * kSide + place.input, {1, 1},
                 bits - 1 - inRing % bits);
  }

  std::vector<Range> piecesOf(const Layout& layout, int plane, const Chunk& chunk) const override {
    const Matrix padded = paddedOf(layout.matrix());
    const std::int64_t first = chunk.firstWeight / layout.matrix().columns;
    const std::int64_t rows = paddedOf(chunk.matrix).rows;
    if (plane == kOutputScales) return {{2 * first, 2 * (first + rows)}};
    if (rows == padded.rows) return {{0, layout.planes()[plane].bytes}};

    std::vector<Range> pieces;
    for (std::int64_t column = 0; column < padded.columns; column += kSide) {
      const std::int64_t start = tileOf(padded, first, column) * ringBytesOf(layout);
      pieces.push_back({start, start + rows / kSide * ringBytesOf(layout)});
    }
    return pieces;
  }

  std::vector<Range> rowsHolding(const Layout& layout, int plane, Range bytes) const override {
    const std::int64_t bandBytes =
        plane == kRings ? kRotation / kSide * ringBytesOf(layout) : 2L * kRotation;
    const std::int64_t rows = paddedOf(layout.matrix()).rows;
    const std::int64_t start = bytes.begin / bandBytes * kRotation;
    const std::int64_t count = ceilDiv(bytes.end, bandBytes) * kRotation - start;
    if (count >= rows) return {{0, rows}};
    // The bytes may go on from the foot of one column of tiles to the head of the next.
    return {{0, start % rows + count - rows}, {start % rows, start % rows + count}};
  }
};

}  // namespace

BlockRecords records(const Scheme& scheme, std::int64_t /*blockSize*/) {
  static const TilePlacement kPlacement;
  const int bits = scheme.type->bits;
  return {
      .planes =
          {{.name = "trellis",
            .type = PlaneType::U32,
            .recordBytes = std::int64_t{4} * wordsOfRing(bits),
            .rowsPerRecord = kSide},
           {.name = "suh", .type = PlaneType::F16, .recordBytes = 2, .tensorWide = true},
           {.name = "svh", .type = PlaneType::F16, .recordBytes = 2},
           {.name = "codebook", .type = PlaneType::U32, .recordBytes = 4, .tensorWide = true}},
      .fields = {{"step", Role::Code, bits, 1, {{kRings, 0, bits}}},
                 {"input scale", Role::InputScale, kScaleBits, 1, {{kInputScales, 0, kScaleBits}}},
                 {"output scale", Role::Scale, kScaleBits, kSide, {{kOutputScales, 0, kScaleBits}}},
                 {"multiplier", Role::Multiplier, 32, kSide, {{kMultiplier, 0, 32}}}},
      .codeCount = 1 << bits,
      .grain = {kRotation, 1},
      .placement = &kPlacement};
}

}  // namespace quantscope::trellis
