#include "app/window/recipe_file.h"

#include <QApplication>
#include <QClipboard>
#include <QIcon>
#include <QMessageBox>

#include "app/window/equivalent_command.h"
#include "engine/export/model_files.h"
#include "engine/targets/gguf/presets.h"
#include "widgets/common/controls.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

QStringList nameFilters() { return {"Recipes (*.json)", "All files (*)"}; }

}  // namespace

RecipeFile::RecipeFile(Document& document, QWidget* window)
    : QObject(window), document_(document), window_(window), job_(document.bridge()) {
  connect(&job_, &Job::failed, this, &RecipeFile::failed);
  connect(&document, &Document::recipeChanged, this, &RecipeFile::changed);
  connect(&document, &Document::preparationChanged, this, &RecipeFile::changed);
}

bool RecipeFile::isModified() const {
  if (path_.empty()) return !document_.recipe().rules.empty();
  return document_.recipe() != saved_.recipe ||
         (document_.isEditable() && document_.preparation() != saved_.preparation);
}

void RecipeFile::load() {
  const auto read = [this](const fs::path& path) {
    job_.start(
        [path, model = document_.results().model()](Task&) {
          Setting loaded = loadSetting(path);
          if (model) loaded.recipe = withPresetMarked(std::move(loaded.recipe), *model);
          return loaded;
        },
        [this, path](Setting loaded) { adopt(path, std::move(loaded)); });
  };
  askForPath(*window_, "Load a recipe", fromPath(path_.parent_path()), QFileDialog::ExistingFile,
             read)
      ->setNameFilters(nameFilters());
}

/// What the file does not name stays as it is. What it names must hold, or its figures would not.
void RecipeFile::adopt(const fs::path& path, Setting loaded) {
  if (document_.fixed()) return;
  const Preparation& current = document_.wantedPreparation();
  for (const auto file : {&Preparation::imatrix, &Preparation::activations}) {
    fs::path& named = loaded.preparation.*file;
    if (std::error_code ignored; named.empty() || exists(named, ignored)) continue;
    if ((current.*file).empty()) {
      emit failed(QString("%1 was made with %2, which is not there. Put that file back, or load it "
                          "from where it is and then the recipe.")
                      .arg(fromPath(path.filename()), fromPath(named)));
      return;
    }
    named.clear();
  }
  loaded.preparation = filledFrom(loaded.preparation, current);
  if (loaded.preparation == current) {
    document_.setRecipe(loaded.recipe, "loading the recipe", Edit::Single);
    return remember(path, std::move(loaded));
  }

  // Until the model is prepared, and if that fails, saving must not replace the file.
  document_.setPreparation(loaded.preparation, "loading the recipe",
                           [recipe = loaded.recipe](const PreparedModel& prepared) {
                             return withPresetMarked(recipe, prepared);
                           });
  connect(
      &document_, &Document::preparationChanged, this,
      [this, path, loaded] {
        if (document_.preparation() == loaded.preparation) remember(path, loaded);
      },
      Qt::SingleShotConnection);
}

void RecipeFile::remember(const fs::path& path, Setting saved) {
  path_ = path;
  saved_ = std::move(saved);
  emit changed();
}

void RecipeFile::copyCommand() {
  const auto copy = [this] {
    const QString command = QString::fromStdString(equivalentCommand(document_, path_));
    QApplication::clipboard()->setText(command);
    emit noticed("Copied " + command);
  };
  const bool needsFile = !document_.fixed() && !document_.recipe().rules.empty();
  if (!needsFile || !isModified()) return copy();
  saveAsThen(copy);  // Copying alone is no consent to replace the file.
}

void RecipeFile::askBeforeLeaving(const std::function<void()>& leave) {
  auto* question = new QMessageBox(
      QMessageBox::Warning, "Unsaved recipe", "The recipe has changes that are not saved.",
      QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel, window_);
  question->setAttribute(Qt::WA_DeleteOnClose);
  question->setIconPixmap(QIcon(":/icons/warning.svg").pixmap(32));
  question->setDefaultButton(QMessageBox::Save);
  connect(question, &QDialog::finished, this, [this, leave](int answer) {
    if (answer == QMessageBox::Save) saveThen(leave);
    if (answer == QMessageBox::Discard) leave();
  });
  question->open();
}

void RecipeFile::saveThen(const std::function<void()>& next) {
  if (path_.empty()) return saveAsThen(next);
  write(path_, next);
}

void RecipeFile::saveAsThen(const std::function<void()>& next) {
  QFileDialog* dialog =
      askForPath(*window_, "Save the recipe", path_.empty() ? "recipe.json" : fromPath(path_),
                 QFileDialog::AnyFile, [this, next](const fs::path& path) { write(path, next); });
  dialog->setNameFilters(nameFilters());
  dialog->setDefaultSuffix("json");
}

void RecipeFile::write(const fs::path& path, const std::function<void()>& next) {
  job_.start(
      [path, setting = document_.setting(), model = document_.results().model()](Task&) {
        saveSetting(setting, path, true, model ? protectedFilesOf(*model) : ProtectedFiles());
        return setting;
      },
      [this, path, next](Setting setting) {
        remember(path, std::move(setting));
        emit noticed("Saved " + toQString(path.filename().string()));
        if (next) next();
      });
}

}  // namespace quantscope
