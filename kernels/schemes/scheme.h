#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/schemes/format.h"

namespace quantscope {

struct SchemeFamily;

/// Which weights share a scale.
enum class Grouping { Block, Row, Tensor, Tile };

/// A tile has this many rows and as many columns.
constexpr int kTileSize = 128;

/// An option that is on or off.
enum class Flag { Asymmetric, Nested, Search, Fit, Tiled, Planar, Scaled };
constexpr Flag kFlags[] = {Flag::Asymmetric, Flag::Nested, Flag::Search, Flag::Fit,
                           Flag::Tiled,      Flag::Planar, Flag::Scaled};

/// How a scheme cuts a tensor into the rows that its blocks do not cross.
enum class RowRule {
  Natural,  ///< The last axis; for channels-first convolutions, everything after the first axis.
  LastAxis,
  Flat,  ///< The whole tensor is one row.
};

/// The block sizes that a scheme accepts: the multiples of `step` from `smallest` to `largest`.
struct BlockRule {
  int preferred = 0;
  int smallest = 0;
  int largest = 0;
  int step = 1;
  bool powersOfTwo = false;  ///< And no other multiples.

  bool accepts(int size) const;
  int nearest(int size) const;
};

/// One row of the scheme table. The first entry of `groupings` and of `scales` is the default.
struct SchemeType {
  std::string name;
  std::string_view family;  ///< The heading under which users find it, as "Integer".
  std::string_view summary;
  int bits = 0;
  RowRule rowRule = RowRule::Natural;
  BlockRule block;
  std::vector<Grouping> groupings;
  std::vector<ScaleType> scales;
  std::vector<Flag> flags;
  const SchemeFamily* functions = nullptr;  ///< Rows under several headings may share them.
  int kind = 0;  ///< Tells those rows apart, in a way that is up to the functions.
  Format format;
  bool alwaysSearches = false;  ///< There is no rule to follow: the plain name already searches.
  bool takesCodebook = false;   ///< Whether the user may replace its levels.
  /// For a row that the block does not divide. Empty where a row may end in a short block.
  std::string_view fallback;
  /// If not empty, each tensor gets whichever of these has the least error, the first on a tie.
  std::vector<std::string_view> candidates;
  /// Its upstream decoder reads code 0, which no encoder writes, as zero in the odd columns.
  bool oddZeroIsBlank = false;
};

/// Every scheme, in the order in which to offer them. The rows are in kernels/families/table.cpp.
std::span<const SchemeType> schemeTable();

/// Another system's name for one of our schemes.
struct SchemeAlias {
  std::string_view name;
  std::string_view scheme;
};

std::span<const SchemeAlias> schemeAliases();

/// A table row with its options.
struct Scheme {
  const SchemeType* type = nullptr;
  Grouping grouping = Grouping::Block;
  int blockSize = 0;  ///< Zero unless `grouping` is Block.
  ScaleType scale = ScaleType::F32;
  unsigned flags = 0;
  std::vector<float> codebook;  ///< The user's levels by code, written `levels=A,B,...`.

  bool has(Flag flag) const { return ((flags >> static_cast<int>(flag)) & 1U) != 0; }
  void set(Flag flag, bool on);
  bool operator==(const Scheme&) const = default;
};

/// A scheme that is misspelt or cannot exist. The message gives the reason and the nearest that
/// can.
class SchemeError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

Scheme defaultScheme(const SchemeType& type);

/// `wanted` with every option that its type does not accept moved to the closest that it does.
Scheme nearestScheme(Scheme wanted);

/// Reads `NAME[:OPTION]...` in any letter case. Throws SchemeError.
Scheme parseScheme(std::string_view text);

/// The canonical spelling: lower case, options in a fixed order, defaults left out.
std::string toString(const Scheme& scheme);

/// These give the spelling within a scheme's text.
std::string_view toString(Grouping grouping);
std::string_view toString(ScaleType scale);
std::string_view toString(Flag flag);

/// A few words for a check box.
std::string_view titleOf(Flag flag);

/// One sentence for a tooltip or for help.
std::string_view describe(Flag flag);

}  // namespace quantscope
