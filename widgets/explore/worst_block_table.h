#pragma once

#include <QWidget>
#include <vector>

#include "engine/inspect/blocks.h"
#include "widgets/selection.h"

class QLabel;
class QTableWidget;

namespace quantscope {

/// The selected tensor's blocks with the most error. Choosing one picks its worst weight.
class WorstBlockTable : public QWidget {
  Q_OBJECT

 public:
  explicit WorstBlockTable(Selection& selection);

  void setBlocks(std::vector<BlockError> blocks, const TensorInfo& tensor);

  /// Drops the blocks.
  void setMessage(const QString& message);
  void setStale(bool stale);

  const std::vector<BlockError>& blocks() const { return blocks_; }

 private:
  void markPicked();

  Selection& selection_;
  std::vector<BlockError> blocks_;
  QTableWidget* table_;
  QLabel* message_;
  bool marking_ = false;
  bool stale_ = false;
};

}  // namespace quantscope
