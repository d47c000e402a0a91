#pragma once

#include <QFrame>
#include <QStringList>
#include <cstdint>
#include <memory>
#include <vector>

#include "engine/model/act_order.h"
#include "widgets/bytes/bit_marks.h"
#include "widgets/bytes/packed_pages.h"

namespace quantscope {

/// Says what the bits under the mouse mean, or else what became of the picked weight.
class WeightCard : public QFrame {
  Q_OBJECT

 public:
  struct Content {
    QString title;
    QString subtitle;
    std::vector<QStringList> rows;  ///< The first holds the headings. Empty until weights arrive.
  };

  WeightCard(PackedPages& pages, const BitMarks& marks);

  /// `order` is null where the bytes are in the order of the weights.
  void setShape(std::vector<std::int64_t> shape, std::shared_ptr<const ActOrder> order);
  Content content() const;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  Content hoveredContent(const StoredBit& bit) const;
  std::vector<QStringList> rowsOf(const std::vector<std::int64_t>& weights) const;
  std::int64_t weightAt(std::int64_t place) const;
  int lineHeight() const;
  void paintList(QPainter& painter, QRect line, const std::vector<QStringList>& rows) const;
  void paintTable(QPainter& painter, QRect line, const std::vector<QStringList>& rows) const;

  PackedPages& pages_;
  const BitMarks& marks_;
  std::vector<std::int64_t> shape_;
  std::shared_ptr<const ActOrder> order_;
};

}  // namespace quantscope
