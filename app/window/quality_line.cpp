#include "app/window/quality_line.h"

#include <QCheckBox>
#include <QPushButton>

#include "app/window/quality_advice.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/quality/wording.h"

namespace quantscope {

QualityLine::QualityLine(Document& document, QualityMeter& meter)
    : document_(document),
      meter_(meter),
      text_(new ElidedLabel("muted")),
      link_(makeButton("qualityLink", {}, {}, "link")),
      live_(new QCheckBox("Live")) {
  text_->setObjectName("qualityLine");
  text_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  text_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  live_->setObjectName("live");
  live_->setAccessibleName("Measure live");
  live_->setToolTip(plainToolTip(
      {"Run the model after every change of setting. Turn it off to free the runner's memory."}));
  setLayout(inRow({{text_, 1}, link_, live_}, 8));

  connect(link_, &QPushButton::clicked, this, &QualityLine::followLink);
  connect(live_, &QCheckBox::clicked, &meter, &QualityMeter::setLive);
  connect(&meter, &QualityMeter::changed, this, &QualityLine::refresh);
  refresh();
}

void QualityLine::refresh() {
  using enum QualityMeter::State;
  const QualityMeter::State state = meter_.state();
  const QualityAdvice advice = adviceOf(meter_);
  const QualityReadings readings = meter_.readings();
  const bool hasFigures = readings.current && (state == Measuring || state == Measured);
  text_->setText(advice.brief);
  text_->setEnabled(!hasFigures || !readings.stale);
  text_->setToolTip(plainToolTip(hasFigures ? quality_wording::fullText(*readings.current)
                                            : QStringList{meter_.obstacle()}));
  setLook(text_, state == Failed ? "warning" : "muted");
  link_->setText(advice.link);
  if (link_->hasFocus() && advice.link.isEmpty()) live_->setFocus();
  link_->setVisible(!advice.link.isEmpty());
  live_->setChecked(meter_.isLive());
  live_->setVisible(state != NotRunnable && state != NeedsRunner);
}

void QualityLine::followLink() {
  using enum QualityMeter::State;
  if (meter_.state() == Failed || meter_.state() == Waiting) return meter_.measure();
  document_.showPage(Page::Quality);
}

}  // namespace quantscope
