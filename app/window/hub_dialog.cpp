#include "app/window/hub_dialog.h"

#include <QDialogButtonBox>
#include <QLineEdit>
#include <QPushButton>
#include <QUrl>
#include <variant>

#include "app/window/document.h"
#include "engine/hub/access.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/wording.h"

namespace quantscope {

HubDialog::HubDialog(Document& document, QWidget* window, const QString& name)
    : QDialog(window),
      document_(document),
      name_(new QLineEdit(name)),
      state_(wrappingLabel()),
      progress_(new ProgressStrip),
      proceed_(makeButton("hubProceed", {}, {}, "primary")),
      requests_(document.scheduler()) {
  setObjectName("hubDialog");
  setWindowTitle("Open by name");
  setAttribute(Qt::WA_DeleteOnClose);
  name_->setObjectName("hubName");
  name_->setAccessibleName("The model's name");
  name_->setPlaceholderText("org/name, or org/name/FILE");
  name_->setMinimumWidth(fontMetrics().horizontalAdvance('0') * 64);
  state_->setObjectName("hubState");
  state_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  state_->setAlignment(Qt::AlignTop);

  auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
  buttons->addButton(proceed_, QDialogButtonBox::AcceptRole);
  QBoxLayout* column = inColumn(
      {plainLabel("A model on the Hugging Face Hub"), name_, {state_, 1}, progress_, buttons}, 10);
  column->setContentsMargins(16, 14, 16, 14);
  setLayout(column);
  proceed_->setDefault(true);  // Only now does it know its dialog.
  resize(sizeHint().width(), fontMetrics().height() * 15);

  connect(name_, &QLineEdit::textChanged, this, &HubDialog::forget);
  connect(buttons, &QDialogButtonBox::accepted, this, &HubDialog::proceed);
  connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
  connect(progress_, &ProgressStrip::stopRequested, &requests_, &RequestTracker::stop);
  connect(&requests_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  connect(&requests_, &RequestTracker::failed, this, &HubDialog::showState);
  connect(&requests_, &RequestTracker::stopped, this, [this] {
    showState(found_ ? "Stopped. What has come is kept, and Download goes on from there."
                     : "Stopped.");
  });
  forget();
}

std::filesystem::path HubDialog::path() const { return toPath(name_->text().trimmed()); }

void HubDialog::forget() {
  found_.reset();
  showState("A model that is in the cache opens at once. For any other, Look up asks " +
            QUrl(toQString(hub::endpoint())).host() + " for its size.");
}

void HubDialog::proceed() { found_ ? download() : lookUp(); }

void HubDialog::lookUp() {
  requests_.start(
      Queue::Files,
      [path = path()](Task& task) -> std::optional<hub::Download> {
        if (const std::optional<HubName> name = hub::absentName(path)) {
          return hub::lookUp(*name, task);
        }
        if (std::error_code ignored; exists(resolveModelPath(path), ignored)) return std::nullopt;
        throw FileError(path, "is neither a file, nor a model's name such as org/name");
      },
      [this](std::optional<hub::Download> found) {
        if (!found) return openModel();
        found_ = std::move(found);
        showState(
            QString("%1 needs %2.\nThe download goes to %3.")
                .arg(fromPath(path()), toQString(found_->summary()), fromPath(hubCacheFolder())));
      });
  showState({});
  progress_->start("Looking up");
}

void HubDialog::download() {
  requests_.start(
      Queue::Files,
      [agreed = *found_](Task& task) {
        hub::download(agreed, task);
        return std::monostate();
      },
      [this](std::monostate) { openModel(); });
  showState(toQString(found_->summary()) + ".");
  progress_->start("Downloading");
}

void HubDialog::openModel() {
  document_.open(path());
  accept();
}

void HubDialog::showState(const QString& text) {
  const bool busy = requests_.isBusy();
  if (!busy) progress_->finish();
  name_->setReadOnly(busy);
  proceed_->setText(found_ ? "Download" : "Look up");
  proceed_->setEnabled(!busy && !path().empty());
  name_->setFocus();  // Or it would go on to Cancel, and Enter with it.
  state_->setText(text);
  const int room = contentsRect().width();
  if (isVisible()) resize(width(), std::max(height(), layout()->totalHeightForWidth(room)));
}

}  // namespace quantscope
