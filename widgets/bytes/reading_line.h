#pragma once

#include <QWidget>

#include "engine/inspect/code_reader.h"
#include "widgets/bytes/bit_marks.h"
#include "widgets/bytes/packed_pages.h"

class QCheckBox;

namespace quantscope {

class ElidedLabel;

/// The picked weight and the rest of its block, read with or without their bias and scale. It shows
/// only for schemes whose codes have a bias.
class ReadingLine : public QWidget {
  Q_OBJECT

 public:
  ReadingLine(PackedPages& pages, const BitMarks& marks);

  /// Follows the pages' result and the picked weight.
  void refresh();

 private:
  PackedPages& pages_;
  const BitMarks& marks_;
  QCheckBox* balanced_;
  QCheckBox* literal_;
  ElidedLabel* values_;
};

}  // namespace quantscope
