#pragma once

#include <QHash>
#include <QStaticText>
#include <QStyledItemDelegate>
#include <utility>

namespace quantscope {

/// Paints a LayerModel: the SQNR with its bar, stale figures dimmed, and a kept tensor's reason
/// across the columns that have nothing to say of it.
class LayerDelegate : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  void paint(QPainter* painter, const QStyleOptionViewItem& option,
             const QModelIndex& index) const override;

 private:
  const QStaticText& laidOut(const QString& text, int width, Qt::TextElideMode elision,
                             const QFont& font) const;

  /// By text and width. Most cells stay as they are, and laying one out costs more than drawing it.
  mutable QHash<std::pair<QString, int>, QStaticText> texts_;
};

}  // namespace quantscope
