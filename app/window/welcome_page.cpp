#include "app/window/welcome_page.h"

#include <QBoxLayout>
#include <QGridLayout>
#include <QIcon>
#include <QMenu>
#include <QPushButton>
#include <algorithm>

#include "engine/hub/cached_models.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kLinksInBand = 4;
constexpr int kCachedOnPage = 10;

}  // namespace

WelcomePage::WelcomePage(const QList<QAction*>& actions, QAction& openByName)
    : parts_(new QBoxLayout(QBoxLayout::LeftToRight)),
      icon_(new QLabel),
      recent_(new QGridLayout),
      dismiss_(makeButton("closeWelcome", "×", "Close. Help ▸ Welcome brings it back.", "small")) {
  setObjectName("welcome");
  setLook(this, "card");
  dismiss_->setAccessibleName("Close the welcome page");
  connect(dismiss_, &QPushButton::clicked, this, &WelcomePage::dismissed);

  QLabel* title = plainLabel("Welcome to Quantscope");
  title->setFont(scaledFont(1.25, true));
  auto* hint = new ElidedLabel("muted");
  hint->setObjectName("dropHint");
  hint->setText("Drop a model or a project here.");
  hint->setToolTip("safetensors, GGUF, PyTorch, ONNX, Keras, HDF5, NumPy or XGBoost");
  auto* buttons = new QHBoxLayout;
  buttons->setSpacing(6);
  for (QAction* action : actions) {
    QPushButton* button = buttonFor(*action);
    setLook(button, "");
    button->setAutoDefault(true);  // So that Enter presses it.
    buttons->addWidget(button);
    if (!focusProxy()) setFocusProxy(button);
  }
  QPushButton* hubButton =
      makeButton("hub", "Hub", "Hugging Face's models: those in the cache, or any by its name");
  auto* menu = new QMenu(hubButton);
  hubButton->setMenu(menu);
  connect(menu, &QMenu::aboutToShow, this, [this, menu, &openByName] {
    menu->clear();
    menu->addAction(&openByName);
    listCached(*menu);
  });
  buttons->addWidget(hubButton);
  buttons->addStretch();

  recent_->setSpacing(0);
  parts_->setSpacing(16);
  parts_->addWidget(icon_);
  parts_->addLayout(inColumn({title, hint}, 2));
  parts_->addLayout(buttons);
  parts_->addLayout(recent_);
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(12, 4, 8, 4);
  row->addStretch();
  row->addLayout(parts_, 1);
  row->addStretch();
  row->addWidget(dismiss_);
  setFilling(false);
}

void WelcomePage::setFilling(bool filling) {
  filling_ = filling;
  parts_->setDirection(filling ? QBoxLayout::TopToBottom : QBoxLayout::LeftToRight);
  parts_->setStretchFactor(recent_, filling ? 0 : 1);
  auto& row = static_cast<QBoxLayout&>(*layout());
  row.setAlignment(parts_, filling ? Qt::AlignVCenter : Qt::Alignment());
  for (const int margin : {0, 2}) row.setStretch(margin, filling ? 1 : 0);
  setSizePolicy(QSizePolicy::Preferred, filling ? QSizePolicy::Expanding : QSizePolicy::Fixed);
  icon_->setPixmap(QIcon(":/icons/quantscope.svg").pixmap(filling ? 64 : 32));
  dismiss_->setVisible(!filling);
  listModels();
}

void WelcomePage::showEvent(QShowEvent* event) {
  listModels();
  QFrame::showEvent(event);
}

void WelcomePage::listCached(QMenu& menu) {
  const std::vector<std::string> models = hub::cachedModels();
  menu.addSeparator();
  menu.addAction(models.empty() ? "The cache holds no model" : "In the cache")->setEnabled(false);
  for (const std::string& model : models) {
    const QString name = toQString(model);
    menu.addAction(withoutMnemonic(name), this, [this, name] { emit modelChosen(name); });
  }
}

void WelcomePage::listModels() {
  while (QLayoutItem* item = recent_->takeAt(0)) {
    item->widget()->hide();
    item->widget()->deleteLater();  // It may be in the middle of its click.
    delete item;
  }
  if (!isVisible()) return;
  const QList<preferences::Recent> recent = preferences::recentModels();
  QList<preferences::Recent> cached;
  for (const std::string& model : hub::cachedModels()) {
    const QString name = toQString(model);
    if (std::ranges::count(recent, name, &preferences::Recent::path) == 0)
      cached.append({name, name});
  }
  addLinks("Recent ", "recent", recent.mid(0, filling_ ? -1 : kLinksInBand));
  if (filling_ || recent.isEmpty()) {
    addLinks("Cached ", "cached", cached.mid(0, filling_ ? kCachedOnPage : kLinksInBand));
  }
  recent_->setColumnStretch(1, 1);
  recent_->setColumnStretch(2, !filling_ && recent_->count() > 3 ? 1 : 0);
}

/// They lie in one column on the page, and in two rows in the band.
void WelcomePage::addLinks(const QString& caption, const QString& name,
                           const QList<preferences::Recent>& models) {
  if (models.isEmpty()) return;
  const int top = recent_->count();
  recent_->addWidget(plainLabel(caption, "muted"), top, 0);
  for (int at = 0; at < models.size(); ++at) {
    const QString title = filling_ ? models[at].title : models[at].title.section('/', -1);
    const int room = fontMetrics().horizontalAdvance('0') * (filling_ ? 60 : 21);
    QPushButton* link =
        makeButton(name, withoutMnemonic(fontMetrics().elidedText(title, Qt::ElideMiddle, room)),
                   models[at].path, "link");
    link->setAutoDefault(true);
    link->setSizePolicy(filling_ ? QSizePolicy::Preferred : QSizePolicy::Ignored,
                        QSizePolicy::Fixed);
    connect(link, &QPushButton::clicked, this,
            [this, path = models[at].path] { emit modelChosen(path); });
    recent_->addWidget(link, top + (filling_ ? at : at % 2), filling_ ? 1 : 1 + at / 2);
    link->show();
  }
}

}  // namespace quantscope
