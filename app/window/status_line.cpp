#include "app/window/status_line.h"

#include <QAction>
#include <QPushButton>

#include "app/window/calibration_actions.h"
#include "app/window/refine_actions.h"
#include "engine/analysis/fixed_results.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/wording.h"

namespace quantscope {

StatusLine::StatusLine(Document& document, CalibrationActions& calibration,
                       RefineActions& refinement)
    : document_(document),
      device_(new ElidedLabel("muted")),
      notice_(new ElidedLabel("", Qt::ElideMiddle)),
      progress_(new ProgressStrip) {
  device_->setObjectName("deviceLabel");
  notice_->setObjectName("notice");
  setSizeGripEnabled(false);
  setContentsMargins(12, 0, 10, 0);
  setFixedHeight(fontMetrics().height() + 13);
  addPermanentWidget(device_, 1);
  addPermanentWidget(notice_);
  addPermanentWidget(progress_);

  connect(progress_, &ProgressStrip::stopRequested, &document, &Document::stop);
  connect(progress_, &ProgressStrip::resumeRequested, &document, &Document::analyze);
  connect(&document, &Document::progressed, progress_, &ProgressStrip::setProgress);
  connect(&document, &Document::activityChanged, this, &StatusLine::showActivity);
  connect(&document, &Document::deviceChanged, this, &StatusLine::showDevice);
  connect(&document, &Document::opened, this, &StatusLine::showDevice);
  watch(calibration);
  watch(refinement);
  showDevice();
}

void StatusLine::watch(CalibrationActions& calibration) {
  auto* strip = new ProgressStrip;
  strip->setObjectName("calibrating");
  addPermanentWidget(strip);
  connect(strip, &ProgressStrip::stopRequested, &calibration, &CalibrationActions::stop);
  connect(&calibration, &CalibrationActions::progressed, strip, &ProgressStrip::setProgress);
  connect(&calibration, &CalibrationActions::busyChanged, strip, [strip, &calibration] {
    calibration.isBusy() ? strip->start("Calibrating") : strip->finish();
  });
}

void StatusLine::watch(RefineActions& refinement) {
  auto* strip = new ProgressStrip;
  strip->setObjectName("refining");
  QLabel* summary = plainLabel();
  summary->setObjectName("refinedSummary");
  QLabel* expectation = plainLabel({}, "muted");
  expectation->setObjectName("expectedGain");
  expectation->setToolTip(plainToolTip(
      {"The preview rounds each weight to its nearest level. This estimate of what Refine (F6) "
       "gains at normal effort is for text like the calibration's."}));
  QPushButton* plain = buttonFor(refinement.plainAction());
  for (QWidget* part : std::initializer_list<QWidget*>{strip, expectation, summary, plain}) {
    addPermanentWidget(part);
    part->hide();
  }
  connect(strip, &ProgressStrip::stopRequested, &refinement, &RefineActions::stop);
  connect(strip, &ProgressStrip::resumeRequested, &refinement.refineAction(), &QAction::trigger);
  connect(&refinement, &RefineActions::progressed, strip, &ProgressStrip::setProgress);
  connect(&refinement, &RefineActions::busyChanged, strip, [strip, &refinement] {
    if (refinement.isBusy()) return strip->start("Refining");
    const QString& interruption = refinement.interruption();
    interruption.isEmpty() ? strip->finish() : strip->offerResume(interruption);
  });
  connect(&refinement, &RefineActions::changed, summary, [summary, plain, &refinement] {
    summary->setText(refinement.isBusy() ? QString() : refinement.summary());
    summary->setToolTip(plainToolTip(refinement.notices()));
    summary->setVisible(!summary->text().isEmpty());
    plain->setVisible(!summary->text().isEmpty());
  });
  connect(&refinement, &RefineActions::changed, expectation, [expectation, &refinement] {
    expectation->setText(refinement.expectation());
    expectation->setVisible(!expectation->text().isEmpty());
  });
}

void StatusLine::showNotice(const QString& notice, const QString& toolTip) {
  notice_->setText(notice);
  notice_->setToolTip(plainToolTip({toolTip}));
}

void StatusLine::showDevice() {
  if (const FixedResults* fixed = document_.fixed(); fixed && fixed->device) {
    return device_->setText("Computed on " + toQString(fixed->device->name));
  }
  const auto& device = document_.device();
  if (!device) return device_->setText("Looking for a GPU…");
  const QString why = device->whyCpu.empty() ? "" : " · " + capitalized(toQString(device->whyCpu));
  device_->setText("Computing on " + toQString(device->name) + why);
}

void StatusLine::showActivity() {
  const ResultStore& results = document_.results();
  using enum Document::Activity;
  switch (document_.activity()) {
    case Idle:
      return progress_->finish();
    case Opening:
      return progress_->start("Opening");
    case Preparing:
      return progress_->start("Preparing");
    case Analyzing:
      notice_->clear();
      return progress_->start("Quantizing");
    case Stopped:
      return progress_->offerResume(
          "Stopped after " + countText(static_cast<std::int64_t>(results.freshCount())) + " of " +
          countText(static_cast<std::int64_t>(results.size()), "tensor"));
  }
}

}  // namespace quantscope
