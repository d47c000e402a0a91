#include "widgets/layers/layer_delegate.h"

#include <QAbstractItemView>
#include <QPainter>

#include "widgets/common/theme.h"
#include "widgets/layers/layer_model.h"

namespace quantscope {
namespace {

constexpr int kPadding = 6;
constexpr int kIconSize = 14;
constexpr double kBarHeight = 6;
constexpr qsizetype kMostTexts = 2000;

void paintBar(QPainter& painter, const QRect& area, double length, const QColor& color) {
  if (area.width() <= 0) return;
  QRectF bar(area.left(), QRectF(area).center().y() - kBarHeight / 2, area.width(), kBarHeight);
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(Qt::NoPen);
  painter.setBrush(withOpacity(theme().faint, 0.25F));
  painter.drawRoundedRect(bar, 3, 3);
  bar.setWidth(bar.width() * length);
  painter.setBrush(color);
  painter.drawRoundedRect(bar, 3, 3);
}

}  // namespace

void LayerDelegate::paint(QPainter* painter, const QStyleOptionViewItem& option,
                          const QModelIndex& index) const {
  const bool isName = layerColumns()[index.column()].key == "name";
  painter->save();
  painter->setClipRect(option.rect);
  if (option.state & QStyle::State_Selected) painter->fillRect(option.rect, theme().selection);
  const auto* view = qobject_cast<const QAbstractItemView*>(option.widget);
  if (isName && view && view->hasFocus() && view->currentIndex().row() == index.row()) {
    painter->fillRect(QRect(option.rect.topLeft(), QSize(2, option.rect.height())), theme().accent);
  }
  if (index.data(LayerModel::StaleRole).toBool()) painter->setOpacity(kStaleOpacity);

  const bool kept = index.data(LayerModel::KeptRole).toBool();
  QModelIndex source = index;
  QRect area = option.rect;
  const auto showsMetric = [](int column) {
    return layerColumns()[column].metric && !layerColumns()[column].isChange;
  };
  if (kept && view && showsMetric(index.column())) {
    source = index.siblingAtColumn(columnOf(sqnrMetric().key));
    for (int column = 0; column < index.model()->columnCount(); ++column) {
      if (showsMetric(column)) area |= view->visualRect(index.siblingAtColumn(column));
    }
  }
  area.adjust(kPadding, 0, -kPadding, 0);

  if (const QVariant icon = source.data(Qt::DecorationRole); icon.isValid()) {
    icon.value<QIcon>().paint(painter, area.left(), area.top(), kIconSize, area.height());
    area.setLeft(area.left() + kIconSize + 4);
  }
  if (const QVariant bar = source.data(LayerModel::BarRole); bar.isValid()) {
    const bool isSqnr = layerColumns()[source.column()].metric == &sqnrMetric();
    const QStaticText& widest =
        laidOut(isSqnr ? "000.00 dB " : "000.0% ", QWIDGETSIZE_MAX, Qt::ElideNone, option.font);
    paintBar(*painter, area.adjusted(qRound(widest.size().width()), 0, 0, 0), bar.toDouble(),
             isSqnr ? theme().accent : okabe_ito::kOrange);
  }

  // Names differ at both ends: in their layer's number and in their role.
  const auto elision = isName ? Qt::ElideMiddle : Qt::ElideRight;
  painter->setPen(kept ? theme().muted : theme().text);
  if (index.data(LayerModel::FallbackRole).toBool()) painter->setPen(theme().warning);
  const QStaticText& text = laidOut(source.data().toString(), area.width(), elision, option.font);
  const bool atRight = (source.data(Qt::TextAlignmentRole).toInt() & Qt::AlignRight) != 0;
  painter->drawStaticText(atRight ? area.right() + 1 - qRound(text.size().width()) : area.left(),
                          area.top() + (area.height() - option.fontMetrics.height()) / 2, text);
  painter->restore();
}

const QStaticText& LayerDelegate::laidOut(const QString& text, int width, Qt::TextElideMode elision,
                                          const QFont& font) const {
  if (texts_.size() >= kMostTexts) texts_.clear();
  QStaticText& shape = texts_[{text, width}];
  if (shape.text().isEmpty() && !text.isEmpty()) {
    shape.setTextFormat(Qt::PlainText);
    shape.setText(QFontMetrics(font).elidedText(QString(text).replace('\n', ' '), elision, width));
    shape.prepare({}, font);
  }
  return shape;
}

}  // namespace quantscope
