#include "app/window/runtime_line.h"

#include <utility>

#include "app/window/document.h"
#include "engine/export/wording.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

RuntimeLine::RuntimeLine(Document& document) : document_(document), planning_(document.bridge()) {
  setObjectName("runtimes");
  setTextFormat(Qt::PlainText);
  setWordWrap(true);
  setFont(scaledFont(0.92));
  connect(&document.results(), &ResultStore::changed, this, &RuntimeLine::follow);
  connect(&document, &Document::preparationChanged, this, &RuntimeLine::follow);
  connect(&planning_, &Job::failed, this, [this](const QString& message) {
    setText("This setting cannot be exported. Export says why.");
    setToolTip(plainToolTip({message}));
  });
}

void RuntimeLine::follow() {
  const Target* target = document_.target();
  if (!document_.isEditable() || !target || !document_.results().isComplete()) {
    planning_.drop();
    planned_ = false;
    setToolTip({});
    setText(!document_.isEditable() ? ""
            : target                ? "Measuring the export…"
                     : "Without a target, sizes are those of Quantscope's own file.");
    return;
  }
  if (std::exchange(planned_, true)) return;
  planning_.start(
      [model = document_.results().model(), recipe = document_.recipe(), target](
          Quantizer& quantizer, Task& task) {
        return planExport(quantizer, model, recipe, target->name, task);
      },
      [this](const ExportPlan& plan) {
        setText(toQString(describeRuntimes(plan)) + ". The export takes " +
                bytesText(plan.fileBytes) + '.');
      });
}

}  // namespace quantscope
