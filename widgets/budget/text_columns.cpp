#include "widgets/budget/text_columns.h"

#include <QGridLayout>

#include "widgets/common/labels.h"

namespace quantscope {

TextColumns::TextColumns(const QList<Column>& columns) {
  auto* grid = new QGridLayout(this);
  grid->setContentsMargins(0, 0, 0, 0);
  grid->setVerticalSpacing(3);
  for (int place = 0; const auto& [name, caption] : columns) {
    const Qt::Alignment side = place == 0 ? Qt::AlignLeft : Qt::AlignRight;
    captions_ << plainLabel(caption, "muted");
    lines_ << plainLabel();
    lines_.back()->setObjectName(name);
    lines_.back()->setAlignment(side | Qt::AlignTop);
    grid->addWidget(captions_.back(), 0, place, side);
    grid->addWidget(lines_.back(), 1, place++);
  }
  grid->setRowStretch(1, 1);
  hide();
}

void TextColumns::setCaption(int column, const QString& caption) {
  captions_[column]->setText(caption);
}

void TextColumns::setRows(const QList<QStringList>& rows) {
  rows_ = rows;
  for (int column = 0; column < lines_.size(); ++column) {
    QStringList cells;
    for (const QStringList& row : rows) cells << row.value(column);
    lines_[column]->setText(cells.join('\n'));
  }
  setVisible(!rows.isEmpty());
}

}  // namespace quantscope
