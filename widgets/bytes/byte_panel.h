#pragma once

#include <QWidget>
#include <cstddef>
#include <optional>

#include "widgets/bytes/bit_marks.h"
#include "widgets/bytes/packed_pages.h"
#include "widgets/result_store.h"
#include "widgets/selection.h"

class QLabel;
class QLineEdit;

namespace quantscope {

class BlockDiagram;
class CodeStrip;
class CopyButton;
class FieldLegend;
class PlaneStrip;
class ReadingLine;
class WeightCard;

/// The selected tensor's bytes as an export stores them.
class BytePanel : public QWidget {
  Q_OBJECT

 public:
  BytePanel(const ResultStore& store, Selection& selection, PackedPages& pages);

  const BitMarks& marks() const { return marks_; }
  void focusGoTo();

 private:
  void followSelection();
  void showResult();
  void showMessage(const QString& message);
  void markStale(bool stale);
  void pick(std::int64_t place);
  void markPicked();
  void markLevel();
  void hover(const std::optional<StoredBit>& owner);
  void repaintMarks();
  void goTo();

  const ResultStore& store_;
  Selection& selection_;
  PackedPages& pages_;
  std::shared_ptr<const ActOrder> order_;  ///< Where the bytes are not in the order of the weights.
  BitMarks marks_;
  std::optional<std::size_t> shownTensor_;

  QWidget* content_;
  QLabel* message_;
  FieldLegend* legend_;
  CopyButton* copy_;
  QLineEdit* goTo_;
  BlockDiagram* diagram_;
  ReadingLine* readings_;
  CodeStrip* code_;
  PlaneStrip* planes_;
  WeightCard* card_;
};

}  // namespace quantscope
