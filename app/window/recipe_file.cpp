#include "app/window/recipe_file.h"

#include <QApplication>
#include <QClipboard>

#include "app/window/equivalent_command.h"
#include "app/window/export_wording.h"
#include "engine/publish/names.h"
#include "widgets/common/controls.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

QStringList nameFilters() { return {"Recipes (*.json)", "All files (*)"}; }

}  // namespace

RecipeFile::RecipeFile(Document& document, QWidget* window)
    : QObject(window), document_(document), window_(window) {
  connect(&access_, &RequestTracker::failed, this, &RecipeFile::failed);
  connect(&document, &Document::recipeChanged, this, &RecipeFile::changed);
  connect(&document, &Document::preparationChanged, this, &RecipeFile::changed);
}

bool RecipeFile::isModified() const {
  if (path().empty()) return !document_.recipe().rules.empty();
  return document_.recipe() != saved_.recipe ||
         (document_.isEditable() && document_.preparation() != saved_.preparation);
}

void RecipeFile::load() {
  const auto read = [this](const fs::path& file) {
    access_.start(Queue::Files, LoadRecipeRequest{file, document_.wantedPreparation(), true},
                  [this, file](const Setting& loaded) { adopt(file, loaded); });
  };
  askForPath(*window_, "Load a recipe", fromPath(path().parent_path()), QFileDialog::ExistingFile,
             read)
      ->setNameFilters(nameFilters());
}

void RecipeFile::adopt(const fs::path& file, const Setting& loaded) {
  if (!document_.isEditable()) return;
  document_.setPreparation(loaded.preparation, "loading the recipe",
                           LoadedRecipe{loaded.recipe, file});
  // Until the model is prepared, and if that fails, saving must not replace the file.
  connect(
      &document_, &Document::preparationChanged, this,
      [this, file, loaded] {
        if (document_.preparation() == loaded.preparation) remember(file, loaded);
      },
      Qt::SingleShotConnection);
}

void RecipeFile::remember(const fs::path& file, Setting saved) {
  document_.setRecipeFile(file);
  saved_ = std::move(saved);
  emit changed();
}

void RecipeFile::copyCommand() {
  copyOnceSaved([this] { return equivalentCommand(document_, path()); });
}

void RecipeFile::copyExportCommand(bool refines) {
  const Target* target = document_.target();
  if (!target) return emit document_.noticed("Choose where it will run first.");
  copyOnceSaved([this, target, refines] {
    const RequestInputs inputs = document_.inputs();
    const std::string name(target->name);
    const fs::path output =
        export_wording::suggestedName(*inputs.model, inputs.recipe).toStdString() +
        (target->extension.empty() ? '-' + name : std::string(target->extension));
    return equivalentCommand(document_, {inputs, {output, name}, false, RunnerOptions()}, refines);
  });
}

void RecipeFile::copyOnceSaved(const std::function<std::string()>& command) {
  const auto copy = [this, command] {
    const QString text = QString::fromStdString(command());
    QApplication::clipboard()->setText(text);
    emit noticed("Copied " + text);
  };
  const Recipe& recipe = document_.recipe();
  const bool needsFile = !document_.fixed() && !recipe.rules.empty() &&
                         !isPreset(*document_.results().model(), recipe);
  if (!needsFile || !isModified()) return copy();
  saveAsThen(copy);  // Copying alone is no consent to replace the file.
}

void RecipeFile::save() {
  if (path().empty() || isProjectFile(path())) return saveAs();
  write(path(), {});
}

void RecipeFile::saveAsThen(const std::function<void()>& next) {
  QFileDialog* dialog =
      askForPath(*window_, "Save the recipe",
                 path().empty() || isProjectFile(path()) ? "recipe.json" : fromPath(path()),
                 QFileDialog::AnyFile, [this, next](const fs::path& file) { write(file, next); });
  dialog->setNameFilters(nameFilters());
  dialog->setDefaultSuffix("json");
}

void RecipeFile::write(const fs::path& file, const std::function<void()>& next) {
  // The recipe's own file is the one input that this may replace.
  const RequestInputs inputs{document_.results().model(), document_.recipe()};
  access_.start(Queue::Files,
                SaveRecipeRequest{document_.setting(), inputs, {.path = file, .replace = true}},
                [this, file, next](Setting setting) {
                  remember(file, std::move(setting));
                  emit noticed("Saved " + toQString(file.filename().string()));
                  if (next) next();
                });
}

}  // namespace quantscope
