#include "engine/targets/prepare.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "engine/analysis/alignment.h"
#include "engine/calibration/calibrate.h"
#include "engine/targets/target.h"
#include "engine/text.h"

namespace quantscope {

ModelPointer prepare(const ModelPointer& model, const Preparation& preparation, Task& task) {
  if (model->fixed) return model;
  const ModelPointer& source = model->source ? model->source : model;
  const Catalogue& opened = source->catalogue();
  const Target* target = targetNamed(preparation.target);
  if (!target && !preparation.target.empty()) {
    throw FileError(opened.subject(), "there is no format " + inQuotes(preparation.target) +
                                          "; the formats are " + listTargets());
  }
  if (target && !target->arrange) target = nullptr;

  Preparation wanted = preparation;
  wanted.target = target ? target->name : "";
  if (wanted == model->preparation) return model->unaligned ? model : alignedFor(model, Recipe());
  if (const std::string reason = target ? target->modelRefusal(opened) : ""; !reason.empty()) {
    throw FileError(opened.subject(), reason);
  }

  // With the same target the weights stay the same model, and so on the device.
  const ModelPointer before = unaligned(model);
  const bool sameTarget = wanted.target == model->preparation.target;
  std::shared_ptr<const Model> weights = sameTarget ? before->weights() : source->weights();
  ModelContext context{.source = source, .preparation = wanted};
  if (sameTarget) {
    context.policy = model->policy;
  } else if (target) {
    Arranged arranged = target->arrange(weights, task);
    Catalogue heading{.path = opened.path,
                      .title = opened.title,
                      .synthetic = opened.synthetic,
                      .notices = opened.notices};
    std::ranges::move(arranged.notices, std::back_inserter(heading.notices));
    weights = makeModel(std::move(heading), std::move(arranged.contents));
    context.policy = std::move(arranged.arrangement);
  }
  context.calibrations = calibrate(
      *weights, {wanted.calibration, wanted.imatrix, wanted.activations}, context.notices, task);
  const ModelPointer prepared = withContext(std::move(weights), std::move(context));
  const bool wasTurned = sameTarget && model != before;
  return alignedFor(wasTurned ? alignedAs(model->weights(), prepared) : prepared, Recipe());
}

}  // namespace quantscope
