#include "app/cli/plane_listing.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "app/cli/console.h"
#include "engine/analysis/stored_bit.h"
#include "engine/inspect/hex_text.h"
#include "engine/inspect/shared_codes.h"
#include "engine/text.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope::cli {
namespace {

constexpr std::int64_t kBytesPerLine = 16;

std::string spell(Range range) {
  return range.size() == 1 ? std::to_string(range.begin)
                           : fmt::format("{}-{}", range.begin, range.end - 1);
}

/// Some bits of one item, or of neighbouring codes.
struct Share {
  StoredBit first;
  std::int64_t lastWeight = 0;
  std::uint64_t itemBits = 0;  ///< Which bits of their items they are.
};

/// What some neighbouring bytes of one block hold. Padding holds no shares.
struct Meaning {
  std::int64_t block = 0;
  std::vector<Share> shares;
};

/// A byte of digits is listed as a number is, on a line of its own.
bool isCode(const Layout& layout, const Share& share) {
  return layout.fields()[share.first.field].role == Role::Code && !hasDigits(layout.scheme());
}

/// Codes of consecutive weights become one share.
void addShare(const Layout& layout, Meaning& meaning, const Share& next) {
  const std::int64_t begin = next.first.weights.begin;
  for (Share& share : meaning.shares) {
    const bool joins =
        isCode(layout, next)
            ? begin <= share.lastWeight + 1 && share.first.weights.begin <= next.lastWeight + 1
            : share.first.weights == next.first.weights && share.first.item == next.first.item;
    if (share.first.field != next.first.field || !joins) continue;
    if (begin < share.first.weights.begin) share.first = next.first;
    share.lastWeight = std::max(share.lastWeight, next.lastWeight);
    share.itemBits |= next.itemBits;
    return;
  }
  meaning.shares.push_back(next);
}

Meaning meaningOf(const Layout& layout, int plane, std::int64_t byte) {
  Meaning meaning;
  for (int bit = 0; bit < 8; ++bit) {
    const StoredBit stored = storedBitAt(layout, plane, 8 * byte + bit);
    meaning.block = stored.block;
    if (stored.field < 0) continue;
    addShare(layout, meaning,
             {stored, lastWeightOf(layout, stored), std::uint64_t{1} << stored.shift});
  }
  return meaning;
}

/// Adds the next byte to a line, unless it starts another block, number or bit plane.
bool extend(const Layout& layout, Meaning& line, const Meaning& next) {
  if (line.block != next.block || line.shares.empty() != next.shares.empty()) return false;
  if (line.shares.empty()) return true;
  const std::uint64_t bits = line.shares.front().itemBits;
  if (std::has_single_bit(bits) && next.shares.front().itemBits != bits) return false;
  Meaning longer = line;
  for (const Share& share : next.shares) addShare(layout, longer, share);
  if (longer.shares.size() > line.shares.size()) return false;
  line = std::move(longer);
  return true;
}

/// As " bit 4" or " bits 4-5", where a share holds only part of each item.
std::string spellBits(const Field& field, std::uint64_t itemBits) {
  if (std::popcount(itemBits) == field.bits) return {};
  const Range bits{std::countr_zero(itemBits), static_cast<std::int64_t>(std::bit_width(itemBits))};
  return fmt::format(" bit{} {}", bits.size() == 1 ? "" : "s", spell(bits));
}

std::string explainCodes(const Field& field, std::span<const Share> shares) {
  std::string weights;
  std::uint64_t itemBits = 0;
  for (const Share& share : shares) {
    if (!weights.empty()) weights += ", ";
    weights += spell({share.first.weights.begin, share.lastWeight + 1});
    itemBits |= share.itemBits;
  }
  const bool one = shares.size() == 1 && shares[0].lastWeight == shares[0].first.weights.begin;
  return fmt::format("{}{} of weight{} {}", field.name, spellBits(field, itemBits), one ? "" : "s",
                     weights);
}

std::string explainNumber(PackedTensor& tensor, const Share& share) {
  const Layout& layout = tensor.layout();
  const StoredBit& bit = share.first;
  const Field& field = layout.fields()[bit.field];
  const float value = storedValue(layout, bit, tensor.lookup()).value();
  const std::string symbols = symbolsOf(layout, field, value);
  if (field.role == Role::Code) {
    const std::vector<std::int64_t> weights = weightsOfDigits(bit.weights.begin);
    return fmt::format("digits {} of weights {}", symbols.substr(0, weights.size()),
                       fmt::join(weights, ", "));
  }
  if (field.role == Role::Multiplier) return "multiplier of the hash that gives a state's value";
  std::string text =
      fmt::format("{} {}", field.name, symbols.empty() ? fmt::to_string(value) : symbols);
  if (field.role == Role::Scale && layout.scheme().has(Flag::Nested)) {
    text = fmt::format("{} {} (index {})", field.name, tensor.readingOf(bit.weights.begin).scale,
                       value);
  }
  if (const std::string bits = spellBits(field, share.itemBits); !bits.empty()) {
    text += fmt::format(" ({})", bits.substr(1));
  }

  if (field.role == Role::Level) return fmt::format("{} of code {}", text, bit.item);
  if (field.role == Role::InputScale)
    return fmt::format("{} of column {}", text, bit.weights.begin);
  if (planeOf(layout, field).tensorWide) return text + " of all weights";
  if (bit.rows == 1) {
    return fmt::format("{} of weight{} {}", text, bit.weights.size() == 1 ? "" : "s",
                       spell(bit.weights));
  }
  const auto [row, column] = std::lldiv(bit.weights.begin, layout.matrix().columns);
  return fmt::format("{} of rows {}, columns {}", text, spell({row, row + bit.rows}),
                     spell({column, column + bit.weights.size()}));
}

std::string explain(PackedTensor& tensor, const Meaning& meaning) {
  if (meaning.shares.empty()) return "padding";
  const Layout& layout = tensor.layout();
  const auto holdsCodes = [&](const Share& share) { return isCode(layout, share); };
  const auto fieldOf = [&](const Share& share) -> const Field& {
    return layout.fields()[share.first.field];
  };
  if (std::ranges::all_of(meaning.shares, holdsCodes)) {
    return explainCodes(fieldOf(meaning.shares.front()), meaning.shares);
  }
  std::string text;
  for (const Share& share : meaning.shares) {
    if (!text.empty()) text += "; ";
    text += holdsCodes(share) ? explainCodes(fieldOf(share), {&share, 1})
                              : explainNumber(tensor, share);
  }
  return text;
}

/// A ring's places lie all over its tile, so its bytes are listed by step.
std::string explainSteps(const Layout& layout, Range bytes) {
  const std::int64_t ringBytes = layout.planes()[trellis::kRings].recordBytes;
  const std::int64_t down = trellis::paddedOf(layout.matrix()).rows / trellis::kSide;
  const auto [tile, first] = std::lldiv(bytes.begin, ringBytes);
  const int bits = layout.scheme().type->bits;
  return fmt::format("steps {} of the tile from [{}, {}]",
                     spell({8 * first / bits, ceilDiv(8 * (first + bytes.size()), bits)}),
                     tile % down * trellis::kSide, tile / down * trellis::kSide);
}

/// Of a tensor's input scales, those of the columns that the blocks lie in.
std::vector<Range> listedIn(const PackedTensor& tensor, int plane) {
  const Layout& layout = tensor.layout();
  const Range blocks = tensor.blocks();
  const std::int64_t perRow = layout.blocksPerRow();
  if (!isTrellis(layout.scheme()) || plane != trellis::kInputScales || blocks.empty() ||
      blocks.begin / perRow != (blocks.end - 1) / perRow) {
    return tensor.recordsIn(plane);
  }
  const std::int64_t each = layout.blockSize() * layout.planes()[plane].recordBytes;
  return {{blocks.begin % perRow * each, ((blocks.end - 1) % perRow + 1) * each}};
}

std::string describeRecords(const Layout& layout, const Plane& plane) {
  std::string size = formatCount(plane.bytes, "byte");
  if (plane.tensorWide) return size + " for the whole tensor";
  if (plane.recordBytes == plane.bytes) return size;
  std::string owner = plane.rowsPerRecord > 1      ? "tile"
                      : isTrellis(layout.scheme()) ? "row"
                                                   : "block";
  if (plane.blocksPerRecord > 1) owner = formatCount(plane.blocksPerRecord, "block");
  return fmt::format("{}, {} for each {}", size, formatCount(plane.recordBytes), owner);
}

}  // namespace

void printPlane(PackedTensor& tensor, int plane) {
  const Layout& layout = tensor.layout();
  const Plane& description = layout.planes()[plane];
  const std::int64_t hexWidth =
      std::max<std::int64_t>(5, 3 * std::min(kBytesPerLine, description.recordBytes) - 1);
  const std::size_t blockWidth =
      std::max<std::size_t>(5, std::to_string(tensor.blocks().end).size());
  const auto printLine = [&](std::string_view offset, std::string_view block, std::string_view hex,
                             std::string_view note) {
    print(
        fmt::format("{:<8}  {:>{}}  {:<{}}  {}\n", offset, block, blockWidth, hex, hexWidth, note));
  };

  print(fmt::format("\nPlane {}: {}\n", description.name, describeRecords(layout, description)));
  printLine("Offset", "Block", "Bytes", "Field");
  const bool ofRings = isTrellis(layout.scheme()) && plane == trellis::kRings;
  for (const Range range : listedIn(tensor, plane)) {
    for (std::int64_t first = range.begin, end = first; first < range.end; first = end) {
      Meaning line = meaningOf(layout, plane, first);
      end = first + 1;
      while (end < std::min(range.end, first + kBytesPerLine) &&
             (ofRings || extend(layout, line, meaningOf(layout, plane, end)))) {
        ++end;
      }
      std::string hex;
      for (std::int64_t byte = first; byte < end; ++byte) {
        if (byte > first) hex += ' ';
        hex += toHex(tensor.bytesFrom(plane, {byte, byte + 1}));
      }
      printLine(fmt::format("{:08x}", first),
                description.tensorWide ? "all"
                : ofRings              ? "tile"
                                       : std::to_string(line.block),
                hex, ofRings ? explainSteps(layout, {first, end}) : explain(tensor, line));
    }
  }
}

}  // namespace quantscope::cli
