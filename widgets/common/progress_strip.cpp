#include "widgets/common/progress_strip.h"

#include <QProgressBar>
#include <QPushButton>

#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kDelayMs = 150;
constexpr int kSteps = 1000;

}  // namespace

ProgressStrip::ProgressStrip()
    : label_(plainLabel({}, "muted")),
      bar_(new QProgressBar),
      stop_(makeButton("stop", "Stop", {}, "small")),
      resume_(makeButton("resume", "Resume", {}, "small")) {
  bar_->setTextVisible(false);
  bar_->setMinimumWidth(160);
  resume_->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
  setLayout(inRow({label_, {bar_, 1}, stop_, resume_}, 10));
  connect(stop_, &QPushButton::clicked, this, &ProgressStrip::stopRequested);
  connect(resume_, &QPushButton::clicked, this, &ProgressStrip::resumeRequested);

  delay_.setSingleShot(true);
  delay_.setInterval(kDelayMs);
  connect(&delay_, &QTimer::timeout, this, &QWidget::show);
  hide();
}

void ProgressStrip::start(const QString& activity) {
  activity_ = activity;
  clock_.start();
  timeLeft_ = {};
  label_->setText(activity);
  bar_->setRange(0, 0);
  bar_->show();
  stop_->show();
  resume_->hide();
  if (!delay_.isActive()) delay_.start();
}

void ProgressStrip::setProgress(Progress progress) {
  if (progress.total <= 0) return;
  bar_->setRange(0, kSteps);
  bar_->setValue(
      qRound(kSteps * static_cast<double>(progress.done) / static_cast<double>(progress.total)));
  if (!clock_.isValid()) return;
  const auto seconds = timeLeft_.update(static_cast<double>(clock_.elapsed()) / 1000, progress);
  if (seconds) label_->setText(activity_ + " · " + toQString(formatDuration(*seconds)) + " left");
}

void ProgressStrip::offerResume(const QString& state) {
  clock_.invalidate();
  label_->setText(state);
  bar_->hide();
  stop_->hide();
  resume_->show();
  show();
}

void ProgressStrip::finish() {
  delay_.stop();
  hide();
}

}  // namespace quantscope
