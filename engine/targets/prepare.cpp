#include "engine/targets/prepare.h"

#include "engine/analysis/alignment.h"
#include "engine/calibration/calibrate.h"
#include "engine/io/text.h"
#include "engine/targets/target.h"

namespace quantscope {

std::shared_ptr<const Model> prepare(const std::shared_ptr<const Model>& model,
                                     const Preparation& preparation, Task& task) {
  if (model->catalogue().fixed) return model;
  const std::shared_ptr<const Model>& source =
      model->catalogue().source ? model->catalogue().source : model;
  const Catalogue& opened = source->catalogue();
  const std::filesystem::path subject =
      opened.path.empty() ? std::filesystem::path(opened.title) : opened.path;
  const Target* target = targetNamed(preparation.target);
  if (!target && !preparation.target.empty()) {
    throw FileError(subject, "there is no format " + inQuotes(preparation.target) +
                                 "; the formats are " + listTargets());
  }
  if (target && !target->arrange) target = nullptr;

  Preparation wanted = preparation;
  wanted.target = target ? target->name : "";
  if (wanted == model->catalogue().preparation) {
    return model->catalogue().unaligned ? model : aligned(model);
  }
  if (wanted == Preparation()) return aligned(source);
  if (const std::string reason = target ? target->modelRefusal(opened) : ""; !reason.empty()) {
    throw FileError(subject, reason);
  }

  Arranged arranged = target ? target->arrange(source, task) : Arranged{contentsOf(source)};
  Catalogue heading{.path = opened.path,
                    .title = opened.title,
                    .synthetic = opened.synthetic,
                    .source = source,
                    .preparation = wanted,
                    .policy = std::move(arranged.arrangement),
                    .notices = std::move(arranged.notices)};
  heading.notices.insert(heading.notices.begin(), opened.notices.begin(), opened.notices.end());
  calibrate(heading, arranged.contents, task);
  return aligned(makeModel(std::move(heading), std::move(arranged.contents)));
}

}  // namespace quantscope
