#pragma once

#include <QColor>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/schemes/layout.h"

namespace quantscope {

/// The bits that stand out, in every view of a packed tensor.
struct BitMarks {
  std::int64_t weight = 0;          ///< The picked one.
  std::vector<BitRun> lit;          ///< All that it is decoded from.
  std::optional<BitOwner> hovered;  ///< Of the bit under the mouse.

  bool isLit(int plane, std::int64_t bit) const;

  /// Whether a bit is part of the item under the mouse.
  bool isHovered(const BitOwner& owner) const;

  /// The background of a bit. Neighbours differ a little in `shade`, so that they can be told
  /// apart.
  QColor colorOf(int plane, std::int64_t bit, const BitOwner& owner, std::int64_t shade) const;
};

/// Which of its block's items of that field a bit belongs to.
std::int64_t itemOf(const Layout& layout, const BitOwner& owner);

/// The weight that a click on a bit means: `current` if the bit is one of its own.
std::int64_t weightFor(const Layout& layout, const BitOwner& owner, std::int64_t current);

}  // namespace quantscope
