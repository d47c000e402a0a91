#include "widgets/common/segmented_control.h"

#include <QBoxLayout>
#include <QButtonGroup>
#include <QPushButton>

#include "widgets/common/theme.h"

namespace quantscope {

SegmentedControl::SegmentedControl(const QString& name, const QStringList& choices)
    : buttons_(new QButtonGroup(this)) {
  setObjectName(name);
  setLook(this, "segments");
  setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(1, 1, 1, 1);
  row->setSpacing(0);
  setChoices(choices);
  // Arrow keys toggle a button without clicking it.
  connect(buttons_, &QButtonGroup::idToggled, this, [this](int index, bool on) {
    if (on) emit chosen(index);
  });
}

void SegmentedControl::setChoices(const QStringList& choices) {
  if (choices == choices_) return;
  choices_ = choices;
  qDeleteAll(buttons_->buttons());
  for (int index = 0; index < choices.size(); ++index) {
    auto* button = new QPushButton(choices[index], this);
    button->setCheckable(true);
    button->setAutoDefault(false);
    button->setMinimumWidth(button->fontMetrics().horizontalAdvance(choices[index]) + 14);
    setLook(button, "segment");
    buttons_->addButton(button, index);
    layout()->addWidget(button);
    button->show();
  }
  setCurrent(0);
}

void SegmentedControl::setCurrent(int index) {
  const QSignalBlocker blocker(this);
  if (QAbstractButton* button = buttons_->button(index)) button->setChecked(true);
}

int SegmentedControl::current() const { return buttons_->checkedId(); }

}  // namespace quantscope
