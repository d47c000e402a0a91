#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/stored_bit.h"

// In three kinds of scheme a weight has no code of its own: it shares a byte of base-3 digits, a
// lattice's grid row, or the bits of a trellis's state. Whatever takes a ByteLookup gives nothing
// while a byte is missing.

namespace quantscope {

bool hasDigits(const Scheme& scheme);
bool sharesCodes(const Scheme& scheme);

/// What Reading::code is: "code", "digit", "grid row" or "step".
std::string_view codeNameOf(const Scheme& scheme);

/// The weights whose digits are in the same byte as that of `weight`, the highest digit's first.
std::vector<std::int64_t> weightsOfDigits(std::int64_t weight);

/// A stored number that reads better as symbols: signs as "+−−+++−", or digits as "20102". Empty
/// for any other.
std::string symbolsOf(const Layout& layout, const Field& field, float stored);

/// The record of a block in the first plane.
std::optional<std::vector<std::byte>> recordAt(const Layout& layout, std::int64_t block,
                                               const ByteLookup& byteAt);

/// One position of a trellis's ring. Its place is in the rotated matrix, and may be padding.
struct RingStep {
  std::uint32_t state = 0;
  float value = 0;
  std::int64_t row = 0;
  std::int64_t column = 0;
};

/// All steps of the tile that holds `weight`, in order.
std::optional<std::vector<RingStep>> ringAt(const Layout& layout, std::int64_t weight,
                                            const ByteLookup& byteAt);

/// The bits of earlier steps that are still in the state of `weight`. None unless it is a trellis.
std::vector<BitRun> earlierBitsOf(const Layout& layout, std::int64_t weight);

/// The way from shared bits to one weight, as a view shows it.
struct Derivation {
  enum class Use { None, Shared, Own };

  struct Cell {
    std::string text;
    std::int64_t weight = -1;  ///< Whose cell it is. Negative for padding.
    Use use = Use::None;
  };

  struct Strip {
    std::string label;
    int field = 0;
    std::vector<Cell> cells;
  };

  std::vector<Strip> strips;
  std::string result;
  std::string explanation;
  std::int64_t previous = -1;  ///< The neighbours along the first strip, where it has any.
  std::int64_t next = -1;
};

/// For a scheme that sharesCodes.
std::optional<Derivation> derivationOf(const Layout& layout, std::int64_t weight,
                                       const ByteLookup& byteAt);

/// A stored code as the number that it is, which is negative for half of those in two's complement.
std::int64_t numberOfCode(const Scheme& scheme, std::int64_t code);

}  // namespace quantscope
