#pragma once

#include <QWidget>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/model/model.h"
#include "widgets/bytes/packed_pages.h"
#include "widgets/selection.h"

class QLabel;
class QPushButton;

namespace quantscope {

/// Every stored bit that the picked weight is decoded from, field by field.
class StoredBitsCard : public QWidget {
  Q_OBJECT

 public:
  StoredBitsCard(Selection& selection, PackedPages& pages);

  /// Null for nothing to show. Otherwise the pages must be of this tensor.
  void setTensor(const TensorInfo* tensor);

  void setStale(bool stale);

 signals:
  void bytesRequested();

 private:
  void follow();
  void dimIfStale();

  Selection& selection_;
  PackedPages& pages_;
  std::optional<std::vector<std::int64_t>> shape_;
  ResultPointer result_;  ///< That the labels are of.
  bool stale_ = false;
  QLabel* title_;
  QLabel* values_;
  QLabel* fields_;
  QPushButton* link_;
};

}  // namespace quantscope
