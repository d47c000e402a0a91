#include "widgets/common/banner.h"

#include <QBoxLayout>
#include <QIcon>
#include <QPushButton>

#include "widgets/common/labels.h"
#include "widgets/common/theme.h"

namespace quantscope {

Banner::Banner() : message_(wrappingLabel()) {
  setObjectName("banner");
  setLook(this, "banner");
  auto* icon = new QLabel;
  icon->setPixmap(QIcon(":/icons/warning.svg").pixmap(16));
  auto* dismiss = new QPushButton("Dismiss");
  dismiss->setObjectName("dismiss");
  setLook(dismiss, "small");
  connect(dismiss, &QPushButton::clicked, this, &QWidget::hide);

  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(12, 8, 8, 8);
  row->addWidget(icon);
  row->addWidget(message_, 1);
  row->addWidget(dismiss);
  hide();
}

void Banner::showMessage(const QString& message) {
  message_->setText(message);
  show();
}

QString Banner::message() const { return message_->text(); }

}  // namespace quantscope
