#include "widgets/settings/target_wording.h"

#include "widgets/common/wording.h"

namespace quantscope {

QString modelRefusalText(const Target& target, const Catalogue& model) {
  const QString reason = toQString(target.modelRefusal(model));
  if (reason.isEmpty()) return {};
  // Most are worded to follow the name of the file.
  const bool lacksSubject = reason.startsWith("is ") || reason.startsWith("has ");
  return toQString(target.name) + " cannot hold this model. " + (lacksSubject ? "It " : "") +
         reason + '.';
}

}  // namespace quantscope
