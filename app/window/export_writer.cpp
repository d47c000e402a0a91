#include "app/window/export_writer.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "app/window/refine_actions.h"
#include "engine/session/refine_request.h"

namespace quantscope {

ExportWriter::ExportWriter(Document& document, RefineActions& refinement, QualityMeter& meter)
    : document_(document), refinement_(refinement), meter_(meter) {
  connect(&working_, &RequestTracker::progressed, this, [this](Progress progress) {
    emit progressed(progress);
    if (isWriting_ && isTried_ && progress.done == progress.total)
      emit activityChanged("Trying the export");
  });
  connect(&working_, &RequestTracker::stopped, this,
          [this] { giveUp("Stopped. Nothing was written."); });
  connect(&working_, &RequestTracker::failed, this, &ExportWriter::giveUp);
}

void ExportWriter::start(ExportRequest request, const ExportPlan& plan, bool refines) {
  request_ = std::move(request);
  plain_ = plan.results;
  const Arrangement* arrangement = arrangementOf(*plan.model);
  isTried_ = request_.trial && arrangement && arrangement->isFolderAt(request_.destination.path) &&
             meter_.host().isInstalled() && std::ranges::count(plan.runtimes, "transformers") > 0;
  isWriting_ = false;
  if (!refines) return makeRoomAndWrite(plain_);
  if (!refinement_.covers(plan.model, request_.inputs.recipe)) return refineAndWrite();
  makeRoomAndWrite(document_.refined()->inPlaceOf(*plan.model, plain_));
}

void ExportWriter::drop() {
  working_.drop();
  meter_.resumeAfter(QualityMeter::Work::Trial);
}

void ExportWriter::refineAndWrite() {
  refinement_.stop();  // This one goes on from its tensors.
  working_.start(
      Queue::Network,
      [request = request_,
       refine = refinement_.requestFor(request_.inputs.model, request_.inputs.recipe)](
          Quantizer& quantizer, Task& task) {
        request.checkDestination();
        return refine(quantizer, task);
      },
      [this](const RefineResult& result) {
        refinement_.adopt(result);
        makeRoomAndWrite(result.analysis.results);
      });
  emit activityChanged("Refining");
}

/// A trial has a runner of its own. An empty request tells when the window's has ended.
void ExportWriter::makeRoomAndWrite(const std::vector<ResultPointer>& results) {
  if (!isTried_) return write(results);
  meter_.pauseFor(QualityMeter::Work::Trial);
  working_.start(
      Queue::Network, [](Task&) { return std::monostate(); },
      [this, results](std::monostate) { write(results); });
  emit activityChanged("Waiting for the runner");
}

/// The quantizer prefers refined tensors only while it writes them, however that ends.
void ExportWriter::write(const std::vector<ResultPointer>& results) {
  isWriting_ = true;
  working_.start(
      Queue::Outputs,
      [request = request_, results](Quantizer& quantizer, Task& task) {
        quantizer.prefer(request.inputs.model, results);
        return request(quantizer, task);
      },
      [this](const ExportPlan& plan) { emit written(plan); });
  document_.scheduler().submit(
      Queue::Outputs,
      [model = request_.inputs.model, plain = plain_](Quantizer& quantizer, Task&) {
        quantizer.prefer(model, plain);
        return std::monostate();
      },
      [](std::monostate) {});
  emit activityChanged("Writing");
}

void ExportWriter::giveUp(const QString& why) {
  meter_.resumeAfter(QualityMeter::Work::Trial);
  emit interrupted(why);
}

}  // namespace quantscope
