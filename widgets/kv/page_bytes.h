#pragma once

#include <QWidget>
#include <optional>

#include "engine/kv/cache_pages.h"
#include "widgets/bytes/bit_marks.h"
#include "widgets/bytes/packed_pages.h"

class QLabel;

namespace quantscope {

class PlaneView;

/// One page of a KV cache in the byte view, and what the element under the mouse or the cursor is.
class KvPageBytes : public QWidget {
  Q_OBJECT

 public:
  KvPageBytes();

  /// The same slot and column stay picked, wherever they now lie.
  void setPage(KvPages page);
  void clear();
  void pickHead(std::int64_t head);
  void setBinary(bool binary);

 protected:
  void resizeEvent(QResizeEvent* event) override;

 private:
  void pick(KvGeometry::Cell cell);
  void describe(std::int64_t index);
  void arrange();

  std::optional<KvPages> page_;
  KvGeometry::Cell picked_;
  PackedPages pages_;
  BitMarks marks_;
  PlaneView* view_;
  QLabel* place_;
  QLabel* reading_;
};

}  // namespace quantscope
