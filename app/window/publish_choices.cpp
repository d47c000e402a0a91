#include "app/window/publish_choices.h"

#include <QDir>
#include <QJsonArray>
#include <algorithm>

#include "engine/publish/names.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr qsizetype kMostPublishedFiles = 100;

/// A program that a desktop starts may be in any folder.
QString usualParentFolder() {
  const QDir current = QDir::current();
  return !current.isRoot() && QFileInfo(current.path()).isWritable() ? current.path()
                                                                     : QDir::homePath();
}

/// Two recipes may have the same label.
Rung rungOfRecipe(const QString& json, const PublishRequest& request) {
  Rung rung{.recipe = parseRecipe(json.toStdString(), "the setting to publish")};
  const std::string label = asFileName(labelOf(*request.model, *rung.recipe));
  rung.label = label;
  const auto isTaken = [&](const Rung& other) {
    return toQString(other.label).compare(toQString(rung.label), Qt::CaseInsensitive) == 0;
  };
  for (int number = 2; std::ranges::any_of(request.ladder, isTaken); ++number) {
    rung.label = label + '-' + std::to_string(number);
  }
  return rung;
}

}  // namespace

PublishChoices PublishChoices::from(const QJsonObject& json) {
  const std::int64_t tokens = json["calibration_tokens"].toInteger();
  return {.files = json["files"].toVariant().toStringList().mid(0, kMostPublishedFiles),
          .target = json["target"].toString(),
          .folder = json["folder"].toString(),
          .parentFolder = json["parent_folder"].toString(),
          .licence = json["license"].toString(),
          .baseModel = json["base_model"].toString(),
          .refines = json["refine"].toBool(true),
          .calibrationTokens = std::clamp<std::int64_t>(tokens, 0, ScoredInput::kMostTokens),
          .unfinished = json["unfinished"].toBool()};
}

QJsonObject PublishChoices::json() const {
  return {{"files", QJsonArray::fromStringList(files)},
          {"target", target},
          {"folder", folder},
          {"parent_folder", parentFolder},
          {"license", licence},
          {"base_model", baseModel},
          {"refine", refines},
          {"calibration_tokens", static_cast<qint64>(calibrationTokens)},
          {"unfinished", unfinished}};
}

PublishChoices PublishChoices::settledFor(const ModelPointer& model, Task& task) const {
  const Target* chosen = targetNamed(model->preparation.target);
  const Target& format = chosen ? *chosen : formatToPublish(model, task);
  PublishChoices settled = *this;
  settled.target = toQString(format.name);
  if (settled.target != target) {
    settled.files.clear();
    for (const std::string& text : suggestedLadder(format)) settled.files << toQString(text);
  }
  if (folder.isEmpty()) {
    const QString ending = format.name == "gguf" ? "GGUF" : settled.target;
    settled.folder = toQString(plainNameOf(model->opened().catalogue())) + '-' + ending;
  }
  if (settled.folder.startsWith("~/")) settled.folder.replace(0, 1, QDir::homePath());
  if (parentFolder.isEmpty()) settled.parentFolder = usualParentFolder();
  settled.folder = QDir(settled.parentFolder).absoluteFilePath(settled.folder);
  return settled;
}

PublishRequest PublishChoices::appliedTo(PublishRequest request) const {
  request.preparation.target = target.toStdString();
  const Target& format = *targetNamed(request.preparation.target);
  for (const QString& entry : files) {
    request.ladder.push_back(entry.startsWith('{') ? rungOfRecipe(entry, request)
                                                   : parseRung(entry.toStdString(), format));
  }
  request.folder = toPath(folder);
  request.licence = licence.toStdString();
  request.baseModel = baseModel.toStdString();
  request.calibration.tokens = calibrationTokens;
  if (refines) {
    request.calibrating = Calibrating::IfPossible;
  } else {
    request.feedback = false;
  }
  return request;
}

QString entryOf(const PreparedModel& model, const Recipe& recipe) {
  return QString::fromStdString(isPreset(model, recipe) ? recipe.preset : recipeText(recipe));
}

}  // namespace quantscope
