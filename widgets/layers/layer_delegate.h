#pragma once

#include <QStyledItemDelegate>

namespace quantscope {

/// Paints a LayerModel: the SQNR with its bar, stale figures dimmed, and a kept tensor's reason
/// across the columns that have nothing to say of it.
class LayerDelegate : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  void paint(QPainter* painter, const QStyleOptionViewItem& option,
             const QModelIndex& index) const override;
};

}  // namespace quantscope
