#pragma once

#include <QPushButton>

#include "widgets/bytes/bit_marks.h"
#include "widgets/bytes/packed_pages.h"

namespace quantscope {

/// Copies the picked weight's block, or the whole tensor, as hex text with a line for each plane.
class CopyButton : public QPushButton {
  Q_OBJECT

 public:
  CopyButton(PackedPages& pages, const BitMarks& marks);

 private:
  void copy(Range blocks);
  void receive(const BytePage& page);
  void reset();

  PackedPages& pages_;
  Range blocks_;
  QStringList lines_;  ///< Of the planes that have come.
};

}  // namespace quantscope
