#pragma once

#include <QJsonObject>
#include <QStringList>

#include "engine/session/publish_request.h"

namespace quantscope {

/// What the user has chosen on the Publish page, as a project keeps it.
struct PublishChoices {
  /// Each is what parseRung reads, or a recipe's JSON. They hold only for `target`, and any other
  /// gets its suggested ladder.
  QStringList files;
  QString target;
  QString folder;        ///< As typed. Empty for one that is named after the model and the target.
  QString parentFolder;  ///< Of such a one, or a relative one. Empty until the first run.
  QString licence;
  QString baseModel;
  bool refines = true;
  std::int64_t calibrationTokens = 0;  ///< Zero for the device's usual.
  bool unfinished = false;             ///< Whether a run has begun and not ended.

  static PublishChoices from(const QJsonObject& json);
  QJsonObject json() const;

  /// With a format, files and a folder, also where none is chosen.
  PublishChoices settledFor(const ModelPointer& model, Task& task) const;

  /// `request` with these settled choices. Throws what parseRung does.
  PublishRequest appliedTo(PublishRequest request) const;
};

/// As an entry of `files`.
QString entryOf(const PreparedModel& model, const Recipe& recipe);

}  // namespace quantscope
