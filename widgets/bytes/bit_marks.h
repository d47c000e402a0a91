#pragma once

#include <QColor>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/analysis/stored_bit.h"

namespace quantscope {

/// The bits that stand out, in every view of a packed tensor.
struct BitMarks {
  std::int64_t weight = 0;           ///< The picked one.
  std::vector<BitRun> lit;           ///< All that it is decoded from.
  std::vector<BitRun> earlier;       ///< The rest of its state, in a trellis.
  std::optional<StoredBit> hovered;  ///< Of the bit under the mouse.
  bool stale = false;                ///< They are of an older setting, and dimmed.

  bool isLit(int plane, std::int64_t bit) const;

  /// Whether a bit is part of the item under the mouse.
  bool isHovered(const StoredBit& owner) const;

  /// The background of a bit. Neighbours differ a little in `shade`, so that they can be told
  /// apart.
  QColor colorOf(int plane, std::int64_t bit, const StoredBit& owner, std::int64_t shade) const;
};

/// The weight that a click on a bit means: `current` if the bit is one of its own.
std::int64_t weightFor(const Layout& layout, const BitOwner& owner, std::int64_t current);

}  // namespace quantscope
