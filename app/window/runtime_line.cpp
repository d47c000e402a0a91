#include "app/window/runtime_line.h"

#include "engine/export/wording.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

RuntimeLine::RuntimeLine(Document& document) : document_(document) {
  setObjectName("runtimes");
  setTextFormat(Qt::PlainText);
  setWordWrap(true);
  setFont(scaledFont(0.92));
  setMinimumHeight(2 * fontMetrics().lineSpacing());  // So that the buttons under it stand still.
  connect(&document.results(), &ResultStore::changed, this, &RuntimeLine::follow);
  connect(&document, &Document::preparationChanged, this, &RuntimeLine::follow);
  connect(&document, &Document::activityChanged, this, &RuntimeLine::follow);
  connect(&planning_, &RequestTracker::failed, this, [this](const QString& message) {
    setText("This setting cannot be exported. Export says why.");
    setToolTip(plainToolTip({message}));
  });
}

void RuntimeLine::follow() {
  const Target* target = document_.target();
  if (!document_.isEditable() || !target || !document_.results().isComplete()) {
    planning_.drop();
    setToolTip({});
    const bool isStopped = document_.activity() == Document::Activity::Stopped;
    setText(!document_.isEditable() ? ""
            : !target               ? "Without a runtime, sizes are those of Quantscope's own file."
            : isStopped             ? "Resume to learn the export's size."
                                    : "Measuring the export…");
    return;
  }
  if (planning_.isStarted()) return;
  planning_.start(Queue::Views,
                  ExportRequest{document_.inputs(), {.format = std::string(target->name)}, true},
                  [this](const ExportPlan& plan) {
                    setText(toQString(describeRuntimes(plan)) + ".\nThe export takes " +
                            bytesText(plan.fileBytes) + '.');
                  });
}

}  // namespace quantscope
