#include "engine/inspect/shared_codes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "kernels/codec/record_codes.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope {
namespace {

using Use = Derivation::Use;

constexpr std::int64_t kDigitBlock = 256;

std::optional<std::vector<std::byte>> bytesIn(int plane, Range range, const ByteLookup& byteAt) {
  std::vector<std::byte> bytes;
  for (std::int64_t offset = range.begin; offset < range.end; ++offset) {
    const std::optional<std::uint8_t> byte = byteAt(plane, offset);
    if (!byte) return std::nullopt;
    bytes.push_back(std::byte{*byte});
  }
  return bytes;
}

/// With a true minus sign, which is as wide as a plus.
std::string signedText(double value) {
  return fmt::format("{}{:.4g}", value < 0 ? "−" : "", std::abs(value));
}

int ringPositionOf(const Layout& layout, std::int64_t weight) {
  const std::int64_t columns = layout.matrix().columns;
  return trellis::positionOf({static_cast<int>(weight % columns % trellis::kSide),
                              static_cast<int>(weight / columns % trellis::kSide)});
}

Derivation fromDigits(std::int64_t weight, std::span<const std::byte> record) {
  const DigitPlace place = digitPlaceOf(weight % kDigitBlock);
  const auto byte = std::to_integer<std::uint32_t>(record[place.byte]);
  const float scale = halfToFloat(loadNumber(&record[recordCodeBytes(Packing::Digits)], 2));
  Derivation::Strip digits{fmt::format("Byte {:02x} in base 3", byte)};
  for (std::uint32_t digit = 0; const std::int64_t owner : weightsOfDigits(weight)) {
    digits.cells.push_back(
        {std::to_string(digitOf(byte, digit++)), owner, owner == weight ? Use::Own : Use::None});
  }
  const auto own = static_cast<int>(digitOf(byte, place.digit));
  const auto at = [&](std::size_t digit) {
    return digit < digits.cells.size() ? digits.cells[digit].weight : -1;
  };
  return {{digits},
          fmt::format("({} − 1) × {} = {}", own, signedText(scale),
                      signedText(static_cast<float>(own - 1) * scale)),
          "The byte, as a fraction of 256, is written in base 3. Each digit belongs to one weight.",
          at(std::size_t{place.digit} - 1),
          at(place.digit + 1)};
}

Derivation fromLattice(const Layout& layout, std::int64_t weight,
                       std::span<const std::byte> record) {
  const LatticeWeight parts = latticeWeightOf(latticeKindOf(layout.scheme()), record.data(),
                                              static_cast<int>(weight % kLatticeBlock));
  const auto cellOf = [&](std::string text, std::int64_t owner) {
    return Derivation::Cell{std::move(text), owner, owner == weight ? Use::Own : Use::None};
  };
  Derivation derivation{
      .explanation = fmt::format("{} weights share one row of a fixed grid.",
                                 parts.rowValues.size() == kLatticeGroup ? "Eight" : "Four"),
      .previous = weight - 1,
      .next = weight + 1 < layout.matrix().size() ? weight + 1 : -1};
  Derivation::Strip row{fmt::format("Grid row {}", parts.row)};
  for (std::int64_t owner = weight - parts.position; const int value : parts.rowValues) {
    row.cells.push_back(cellOf(signedText(value), owner++));
  }
  derivation.strips.push_back(std::move(row));

  const int value = parts.rowValues[parts.position];
  std::string level = signedText(parts.negative ? -value : value);
  if (parts.signs) {
    const int stored = layout.fieldWith(Role::Signs)->bits;
    Derivation::Strip& signs = derivation.strips.emplace_back(Derivation::Strip{"Signs", 1});
    for (int j = 0; j < kLatticeGroup; ++j) {
      const std::string sign = (*parts.signs >> j & 1) != 0 ? "−" : "+";
      signs.cells.push_back(
          cellOf(j < stored ? sign : '(' + sign + ')', weight - weight % kLatticeGroup + j));
    }
    if (stored < kLatticeGroup) {
      derivation.explanation += " The eighth sign is not stored: it makes the minus signs even.";
    }
  } else {
    derivation.strips.push_back({"Shift", 1, {cellOf(parts.shift < 0 ? "−⅛" : "+⅛", weight)}});
    level = fmt::format("({} {} ⅛)", level, parts.shift < 0 ? "−" : "+");
  }
  derivation.result = fmt::format("{} × {} × {} = {}", level, signedText(parts.multiple),
                                  signedText(parts.blockScale), signedText(parts.decoded));
  derivation.explanation += " The value is multiplied by the sub-scale and the scale.";
  return derivation;
}

Derivation fromRing(const Layout& layout, std::int64_t weight, std::span<const RingStep> ring) {
  constexpr int kBitsBeside = 4;  // Of the window, so that it is seen to slide.
  const int bits = layout.scheme().type->bits;
  const int position = ringPositionOf(layout, weight);
  const auto stepAt = [&](int offset) {
    return ring[(position + offset + trellis::kPositions) % trellis::kPositions];
  };
  const auto ownerAt = [&](int offset) -> std::int64_t {
    const RingStep step = stepAt(offset);
    const auto [rows, columns] = layout.matrix();
    return step.row < rows && step.column < columns ? step.row * columns + step.column : -1;
  };

  Derivation::Strip strip{fmt::format("Step {}", position)};
  const auto before = static_cast<int>(ceilDiv(trellis::kStateBits + kBitsBeside, bits)) - 1;
  for (int offset = -before; offset <= ceilDiv(kBitsBeside, bits); ++offset) {
    const std::string own = fmt::format("{:0{}b}", stepAt(offset).state % (1U << bits), bits);
    // The window's edge may cut through its oldest step.
    const int within = offset > 0 ? 0 : std::clamp(trellis::kStateBits + offset * bits, 0, bits);
    if (within < bits) strip.cells.push_back({own.substr(0, bits - within), ownerAt(offset)});
    if (within == 0) continue;
    strip.cells.push_back(
        {own.substr(bits - within), ownerAt(offset), offset == 0 ? Use::Own : Use::Shared});
  }
  const auto neighbour = [&](int direction) {
    int offset = direction;
    while (ownerAt(offset) < 0) offset += direction;
    return ownerAt(offset);
  };
  return {{strip},
          fmt::format("state {:04x} → {}, before rotating back", stepAt(0).state,
                      signedText(stepAt(0).value)),
          fmt::format("Each step slides a window of 16 bits on by {}, and a hash of the window is "
                      "the value at this place of the rotated matrix. A weight is a sum over "
                      "128 × 128 such values, times its input and output scale.",
                      bits),
          neighbour(-1),
          neighbour(1)};
}

}  // namespace

bool hasDigits(const Scheme& scheme) { return scheme.type->format.packing == Packing::Digits; }

bool sharesCodes(const Scheme& scheme) {
  return hasDigits(scheme) || isLattice(scheme) || isTrellis(scheme);
}

std::string_view codeNameOf(const Scheme& scheme) {
  if (hasDigits(scheme)) return "digit";
  if (isLattice(scheme)) return "grid row";
  return isTrellis(scheme) ? "step" : "code";
}

std::vector<std::int64_t> weightsOfDigits(std::int64_t weight) {
  const std::int64_t first = weight - weight % kDigitBlock;
  const std::uint32_t byte = digitPlaceOf(weight - first).byte;
  std::vector<std::int64_t> weights;
  for (std::uint32_t i = 0; i < kDigitBlock; ++i) {
    if (digitPlaceOf(i).byte == byte) weights.push_back(first + i);
  }
  return weights;
}

std::int64_t numberOfCode(const Scheme& scheme, std::int64_t code) {
  return scheme.type->format.twosComplement ? static_cast<std::int8_t>(code) : code;
}

std::string symbolsOf(const Layout& layout, const Field& field, float stored) {
  std::string symbols;
  if (field.role == Role::Signs) {
    for (int j = 0; j < field.bits; ++j) {
      symbols += (static_cast<unsigned>(stored) >> j & 1U) != 0 ? "−" : "+";
    }
  } else if (field.role == Role::Code && hasDigits(layout.scheme())) {
    for (std::uint32_t digit = 0; digit < kDigitsPerByte; ++digit) {
      symbols += std::to_string(digitOf(static_cast<std::uint32_t>(stored), digit));
    }
  }
  return symbols;
}

std::optional<std::vector<std::byte>> recordAt(const Layout& layout, std::int64_t block,
                                               const ByteLookup& byteAt) {
  return bytesIn(0, layout.recordOf(0, block), byteAt);
}

std::optional<std::vector<RingStep>> ringAt(const Layout& layout, std::int64_t weight,
                                            const ByteLookup& byteAt) {
  const auto record = recordAt(layout, layout.blockOf(weight), byteAt);
  const auto multiplier = bytesIn(trellis::kMultiplier, {0, 4}, byteAt);
  if (!record || !multiplier) return std::nullopt;
  std::vector<std::uint32_t> words(record->size() / 4);
  std::memcpy(words.data(), record->data(), record->size());

  const std::int64_t columns = layout.matrix().columns;
  const std::int64_t top = weight / columns / trellis::kSide * trellis::kSide;
  const std::int64_t left = weight % columns / trellis::kSide * trellis::kSide;
  std::vector<RingStep> steps;
  for (int position = 0; position < trellis::kPositions; ++position) {
    const std::uint32_t state =
        trellis::stateAt(words.data(), layout.scheme().type->bits, position);
    const trellis::Place place = trellis::placeOf(position);
    steps.push_back({state, trellis::valueOf(loadNumber(multiplier->data(), 4), state),
                     top + place.output, left + place.input});
  }
  return steps;
}

std::vector<BitRun> earlierBitsOf(const Layout& layout, std::int64_t weight) {
  if (!isTrellis(layout.scheme())) return {};
  const int bits = layout.scheme().type->bits;
  const int length = bits * trellis::kPositions;
  const std::int64_t ring = 8 * layout.recordOf(trellis::kRings, layout.blockOf(weight)).begin;
  const int own = bits * ringPositionOf(layout, weight);
  std::vector<BitRun> runs;
  for (int back = 1; back <= trellis::kStateBits - bits; ++back) {
    runs.push_back({0, trellis::kRings, ring + trellis::storedBitOf((own - back + length) % length),
                    1, bits + back - 1});
  }
  return runs;
}

std::optional<Derivation> derivationOf(const Layout& layout, std::int64_t weight,
                                       const ByteLookup& byteAt) {
  if (isTrellis(layout.scheme())) {
    const auto ring = ringAt(layout, weight, byteAt);
    return ring ? std::optional(fromRing(layout, weight, *ring)) : std::nullopt;
  }
  const auto record = recordAt(layout, layout.blockOf(weight), byteAt);
  if (!record) return std::nullopt;
  return hasDigits(layout.scheme()) ? fromDigits(weight, *record)
                                    : fromLattice(layout, weight, *record);
}

}  // namespace quantscope
