#include "app/window/recipe_file.h"

#include <QApplication>
#include <QClipboard>
#include <QIcon>
#include <QMessageBox>

#include "app/window/equivalent_command.h"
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
}

bool RecipeFile::isModified() const {
  return path_.empty() ? !document_.recipe().rules.empty() : document_.recipe() != saved_;
}

void RecipeFile::load() {
  const auto read = [this](const fs::path& path) {
    job_.start([path](Task&) { return loadRecipe(path); },
               [this, path](Recipe recipe) {
                 if (document_.fixed()) return;
                 path_ = path;
                 saved_ = std::move(recipe);
                 document_.setRecipe(saved_, "loading the recipe", Edit::Single);
                 emit changed();
               });
  };
  askForPath(*window_, "Load a recipe", fromPath(path_.parent_path()), QFileDialog::ExistingFile,
             read)
      ->setNameFilters(nameFilters());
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
  const auto& model = document_.results().model();
  std::vector<fs::path> inputs = model ? model->catalogue().files : std::vector<fs::path>();
  job_.start(
      [path, recipe = document_.recipe(), inputs = std::move(inputs)](Task&) {
        saveRecipe(recipe, path, true, inputs);
        return recipe;
      },
      [this, path, next](Recipe recipe) {
        path_ = path;
        saved_ = std::move(recipe);
        emit changed();
        emit noticed("Saved " + toQString(path.filename().string()));
        if (next) next();
      });
}

}  // namespace quantscope
