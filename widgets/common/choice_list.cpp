#include "widgets/common/choice_list.h"

#include <QAbstractButton>
#include <QButtonGroup>
#include <QPainter>

#include "widgets/common/cards.h"
#include "widgets/common/theme.h"

namespace quantscope {

class ChoiceList::Row : public QAbstractButton {
 public:
  Row() {
    setCheckable(true);
    setAttribute(Qt::WA_Hover);
    setCursor(Qt::PointingHandCursor);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    setLook(this, "choice");
  }

  void setChoice(const Choice& choice) {
    choice_ = choice;
    setText(choice.title);
    setToolTip(choice.toolTip);
    setAccessibleDescription((choice.note + ' ' + choice.value).trimmed());
    update();
  }

  QSize sizeHint() const override { return {0, fontMetrics().height() + 10}; }

 protected:
  void paintEvent(QPaintEvent*) override {
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    const Theme& colors = theme();
    painter.setPen(hasFocus() ? QPen(colors.accent) : QPen(Qt::NoPen));
    painter.setBrush(isChecked()    ? colors.selection
                     : underMouse() ? colors.window
                                    : colors.surface);
    painter.drawRoundedRect(QRectF(rect()).adjusted(0.5, 0.5, -0.5, -0.5), 5, 5);

    const QPointF centre(13, height() / 2.0);
    painter.setPen(isChecked() ? colors.accent : colors.faint);
    painter.setBrush(colors.surface);
    painter.drawEllipse(centre, 5.5, 5.5);
    painter.setBrush(colors.accent);
    if (isChecked()) painter.drawEllipse(centre, 2.5, 2.5);

    QRect room = rect().adjusted(26, 0, -7, 0);
    const auto write = [&](const QString& text, Qt::Alignment side) {
      const QFontMetrics metrics = painter.fontMetrics();
      const QString shown = metrics.elidedText(text, Qt::ElideRight, room.width());
      painter.drawText(room, static_cast<int>(side | Qt::AlignVCenter), shown);
      return metrics.horizontalAdvance(shown) + (shown.isEmpty() ? 0 : 7);
    };
    painter.setPen(isEnabled() ? colors.text : colors.faint);
    room.setRight(room.right() - write(choice_.value, Qt::AlignRight));
    room.setLeft(room.left() + write(choice_.title, Qt::AlignLeft));
    painter.setPen(isEnabled() ? colors.muted : colors.faint);
    painter.setFont(smallFont());
    if (painter.fontMetrics().horizontalAdvance(choice_.note) < room.width()) {
      write(choice_.note, Qt::AlignRight);
    }
  }

 private:
  Choice choice_;
};

ChoiceList::ChoiceList(const QString& name) : rows_(new QButtonGroup(this)) {
  setObjectName(name);
  setAttribute(Qt::WA_StyledBackground);
  setLook(this, "card");
  setLayout(inColumn({}, 0));
  layout()->setContentsMargins(3, 3, 3, 3);
  // Arrow keys toggle a button without clicking it.
  connect(rows_, &QButtonGroup::idToggled, this, [this](int index, bool on) {
    if (on) emit chosen(index);
  });
}

/// Rows are used again, so that the one with the keyboard keeps it.
void ChoiceList::setChoices(const QList<Choice>& choices, int current) {
  const QSignalBlocker blocker(this);
  while (rows_->buttons().size() < choices.size()) {
    auto* row = new Row;
    rows_->addButton(row, static_cast<int>(rows_->buttons().size()));
    layout()->addWidget(row);
  }
  rows_->setExclusive(false);  // Otherwise the last that was taken would stay so.
  for (int index = 0; index < rows_->buttons().size(); ++index) {
    auto* row = static_cast<Row*>(rows_->button(index));
    row->setChoice(choices.value(index));
    row->setChecked(index == current);
    row->setVisible(index < choices.size());
  }
  rows_->setExclusive(true);
  setVisible(!choices.isEmpty());
}

QStringList ChoiceList::titles() const {
  QStringList titles;
  for (const QAbstractButton* row : rows_->buttons()) {
    if (!row->isHidden()) titles << row->text();
  }
  return titles;
}

}  // namespace quantscope
