#include "app/window/project_keeper.h"

#include <QApplication>
#include <QIcon>
#include <QJsonDocument>
#include <QMessageBox>
#include <QTabBar>
#include <chrono>
#include <utility>

#include "app/window/hub_dialog.h"
#include "app/window/preferences.h"
#include "app/window/work_area.h"
#include "widgets/common/controls.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using project_folder::Claim;

/// A window that lasts this long leaves its user the time to open something else.
constexpr std::chrono::seconds kProbation(60);
constexpr std::chrono::seconds kProbationStep(1);

std::string compactTextOf(const QJsonObject& object) {
  return QJsonDocument(object).toJson(QJsonDocument::Compact).toStdString();
}

void addRecentProject(const fs::path& file) {
  preferences::addRecent({fromPath(file.filename()), fromPath(file)});
}

}  // namespace

ProjectKeeper::ProjectKeeper(Document& document, QualityMeter& meter, QWidget* window)
    : QObject(window), document_(document), meter_(meter), window_(window), saver_([this] {
        return current();
      }) {
  document.setOpener(this, [this](const fs::path& path) { open(path); });
  connect(&document, &Document::projectOpened, this, &ProjectKeeper::adopt);
  connect(&document, &Document::leaving, this, [this] {
    saver_.saveNow();
    beforeComparison_ = current();
  });
  connect(
      &document, &Document::opened, this,
      [this] {
        if (hasProject() && beforeComparison_) restoreView(*std::exchange(beforeComparison_, {}));
        emit changed();
      },
      Qt::QueuedConnection);

  // The meter also tells of each change of setting, of pin and of refined tensors.
  connect(&meter, &QualityMeter::changed, &saver_, &ProjectSaver::saveSoon);
  connect(&document, &Document::recipeChanged, &saver_, &ProjectSaver::saveSoon);
  connect(&document.selection(), &Selection::tensorChanged, &saver_, &ProjectSaver::saveSoon);
  connect(&document.pageStates(), &PageStates::changed, &saver_, &ProjectSaver::saveSoon);
  connect(&saver_, &ProjectSaver::recovered, this, &ProjectKeeper::recovered);
  connect(&saver_, &ProjectSaver::recovered, this, &ProjectKeeper::changed);
  connect(&saver_, &ProjectSaver::failed, this, [this](const QString& message) {
    emit document_.failed(message);
    emit offered({{"Save elsewhere…", [this] { saveAs(); }}});
    emit changed();
  });
  connect(&saver_, &ProjectSaver::moved, this, [this](const QString& why) {
    noteFile();
    emit document_.noticed((why.isEmpty() ? "" : why + ". ") + "Your work goes on in " +
                           fromPath(saver_.path()) + '.');
  });

  connect(&probation_, &QTimer::timeout, this, [this] {
    if (trialEnd_.hasExpired() || document_.scheduler().isIdle()) endTrial();
  });
  connect(&document.history(), &QUndoStack::canUndoChanged, this, [this](bool hasEdits) {
    if (hasEdits) endTrial();
  });
}

void ProjectKeeper::serve(WorkArea& workArea) {
  workArea_ = &workArea;
  connect(&workArea.tabBar(), &QTabBar::currentChanged, &saver_, &ProjectSaver::saveSoon);
}

void ProjectKeeper::start(const std::optional<fs::path>& path) {
  keepsUnnamed_ = true;
  if (path) return open(*path);
  const fs::path last = toPath(preferences::lastOpened());
  const fs::path file = fileFor(last);
  if (last.empty() || Claim(file, Claim::Purpose::Writing).isTaken()) return open({});
  if (beginTrial(last))
    return request(file, isProjectFile(last) ? std::nullopt : std::optional(last));
  preferences::setLastOpened({});
  open({});
}

bool ProjectKeeper::hasProject() const {
  return document_.isEditable() && document_.results().model()->opened().id() == modelId_;
}

QString ProjectKeeper::name() const {
  const fs::path path = saver_.path();
  const bool isNamed = hasProject() && !path.empty() && path != project_folder::fileOf(location_);
  return isNamed ? fromPath(path.filename()) : QString();
}

fs::path ProjectKeeper::fileFor(const fs::path& path) const {
  if (isProjectFile(path)) return locationOf(path);
  return keepsUnnamed_ ? project_folder::fileOf(locationOf(path)) : "";
}

void ProjectKeeper::open(const fs::path& path) {
  if (!saver_.saveNow()) {
    return askBeforeLeaving([this, path] {
      saver_.end();
      open(path);
    });
  }
  const bool isProject = isProjectFile(path);
  if (keepsUnnamed_ && !beginTrial(path) && (isProject || casualty_->project.empty())) {
    casualty_.reset();  // It is what the user asks for.
  }
  request(fileFor(path), isProject ? std::nullopt : std::optional(path));
}

void ProjectKeeper::request(const fs::path& file, std::optional<fs::path> model) {
  document_.openProject({file, std::move(model), QApplication::applicationVersion().toStdString()});
}

/// False if the last attempt has ended a window. The work that goes with a model is then set aside,
/// since it may be the cause.
bool ProjectKeeper::beginTrial(const fs::path& path) {
  const fs::path file = fileFor(path);
  trialEnd_.setRemainingTime(kProbation);
  probation_.start(kProbationStep);
  if (!trial_.emplace(file, Claim::Purpose::Trial).wasAbandoned()) return true;
  casualty_ = {path, isProjectFile(path) ? file : project_folder::setAside(file)};
  if (!casualty_->project.empty()) addRecentProject(casualty_->project);
  return false;
}

void ProjectKeeper::endTrial() {
  probation_.stop();
  trial_.reset();
}

void ProjectKeeper::adopt(const OpenedProject& opened) {
  if (!opened.model) return offerToLocate(opened);
  saver_.end();
  beforeComparison_.reset();
  modelId_ = opened.model->opened().id();
  location_ = opened.project.work.model;
  basis_ = opened.basis;
  if (opened.isResumed) restoreView(opened.project);
  announce(opened, hasProject() && opened.file ? chooseFile(opened) : QStringList());
  if (hasProject()) noteFile();
  emit changed();
}

void ProjectKeeper::offerToLocate(const OpenedProject& opened) {
  const fs::path& model = opened.project.work.model;
  const auto locate = [this, file = opened.file->path()](QFileDialog::FileMode mode) {
    askForPath(*window_, "Locate the model", {}, mode,
               [this, file](const fs::path& found) { request(file, found); });
  };
  QList<Banner::Offer> offers{
      {"Locate its folder…", [locate] { locate(QFileDialog::Directory); }},
      {"Locate its file…", [locate] { locate(QFileDialog::ExistingFile); }}};
  if (model.is_relative()) {
    offers.prepend({"Download…", [this, name = fromPath(model)] {
                      (new HubDialog(document_, window_, name))->open();
                    }});
  }
  emit offered(offers);
}

void ProjectKeeper::restoreView(const Project& project) {
  meter_.recall(project.work.scored, project.measured.figures);
  if (const auto tensor = document_.results().model()->find(project.view.tensor)) {
    document_.selection().selectTensor(tensor);
  }
  workArea_->showPageTitled(toQString(project.view.page));
}

/// Returns what the user should hear of the choice.
QStringList ProjectKeeper::chooseFile(const OpenedProject& opened) {
  ProjectFile file = *opened.file;
  const fs::path own = project_folder::fileOf(location_);
  std::error_code ignored;
  if (opened.hasMoved && project_folder::holds(file.path()) && !exists(own, ignored)) {
    saver_.begin(ProjectFile(own), false, {});
    return {};
  }
  const bool isTaken = Claim(file.path(), Claim::Purpose::Writing).isTaken();
  if (!opened.isWhole && !isTaken && file.path() == own) {
    if (const fs::path aside = project_folder::setAside(own); !aside.empty()) {
      addRecentProject(aside);
      saver_.begin(ProjectFile(own), false, {});
      return {"The project as it was is kept in " + fromPath(aside) + '.'};
    }
  }
  saver_.begin(file, !opened.isWhole, opened.hasMoved ? std::nullopt : current());
  if (!saver_.isSpared()) return {};
  return {QString(isTaken ? "Another window has this project open"
                          : "The project's file stays as it is") +
          ", so your changes here go into a copy."};
}

void ProjectKeeper::announce(const OpenedProject& opened, QStringList lines) {
  lines = asSentences(opened.notices) + lines;
  QList<Banner::Offer> offers;
  const Setting& setting = document_.setting();
  const bool isElaborate = setting.preparation != Preparation() || !setting.recipe.rules.empty();
  if (opened.isResumed && isElaborate && name().isEmpty()) {
    lines.prepend("Your work on this model is back.");
    offers.append({"Start afresh", [this] { startAfresh(); }});
  }
  if (const auto casualty = std::exchange(casualty_, {})) {
    const auto& [model, project] = *casualty;
    lines.prepend("Quantscope ended unexpectedly soon after it last opened " +
                  (model.empty() ? "the sample" : fromPath(model.filename())) +
                  (project.empty() ? ", so that is not opened." : ", so that work is not opened."));
    offers.prepend(
        {"Open it again", [this, path = project.empty() ? model : project] { open(path); }});
  }
  if (lines.isEmpty()) return;
  emit document_.noticed((lines + asSentences(opened.model->notices)).join(' '));
  emit offered(offers);
}

void ProjectKeeper::noteFile() {
  const bool isNamed = !name().isEmpty();
  if (isNamed) addRecentProject(saver_.path());
  // A second window that only looks does not decide what the next one opens.
  if (keepsUnnamed_ && (!saver_.isSpared() || isNamed) && (isNamed || !location_.empty())) {
    preferences::setLastOpened(fromPath(isNamed ? saver_.path() : location_));
  }
  emit changed();
}

std::optional<Project> ProjectKeeper::current() {
  if (beforeComparison_ || !hasProject()) return beforeComparison_;
  const ResultStore& results = document_.results();
  const PageStates& pages = document_.pageStates();
  const auto tensor = document_.selection().tensor();
  Project project;
  project.work = {location_,
                  document_.setting(),
                  document_.pinnedRecipe(),
                  document_.effort(),
                  meter_.input(),
                  compactTextOf(pages.choices()),
                  document_.pinnedSource()};
  project.view = {workArea_->pageTitle().toStdString(), tensor ? results.info(*tensor).name : "",
                  document_.isRefined()};
  project.measured = {basis_.of(project.work), meter_.figures(), compactTextOf(pages.results())};
  return project;
}

void ProjectKeeper::startAfresh() {
  document_.unpin();
  document_.setPreparation({}, "starting afresh", UsualScheme());
}

void ProjectKeeper::save() {
  if (saver_.path().empty() || saver_.isSpared() || project_folder::holds(saver_.path())) {
    return saveAs();
  }
  if (!saver_.saveNow()) return saveAs();
  emit noticed("Saved " + name());
}

void ProjectKeeper::askBeforeLeaving(const std::function<void()>& leave) {
  auto* question = new QMessageBox(
      QMessageBox::Warning, "Unsaved work", "Your work could not be saved. Save it elsewhere?",
      QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel, window_);
  question->setAttribute(Qt::WA_DeleteOnClose);
  question->setIconPixmap(QIcon(":/icons/warning.svg").pixmap(32));
  question->setDefaultButton(QMessageBox::Save);
  connect(question, &QDialog::finished, this, [this, leave](int answer) {
    if (answer == QMessageBox::Save) saveAsThen(leave);
    if (answer == QMessageBox::Discard) leave();
  });
  question->open();
}

void ProjectKeeper::saveAsThen(const std::function<void()>& next) {
  if (!current()) return;
  const QString suffix = toQString(kProjectSuffix);
  const fs::path now = saver_.path();
  const QString title = toQString(document_.results().model()->catalogue().title);
  QFileDialog* dialog = askForPath(
      *window_, "Save the project",
      now.empty() || project_folder::holds(now) ? title.section('/', -1) + suffix : fromPath(now),
      QFileDialog::AnyFile, [this, next](const fs::path& path) { saveTo(path, next); });
  dialog->setNameFilter("Projects (*" + suffix + ')');
  dialog->setDefaultSuffix(suffix);
}

void ProjectKeeper::saveTo(const fs::path& path, const std::function<void()>& next) try {
  saver_.saveNow();
  const std::optional<Project> project = current();
  if (!project) return;
  const bool isAsChosen = isProjectFile(path);
  ProjectFile file(isAsChosen ? path : fs::path(path.string() + std::string(kProjectSuffix)));
  const bool isOurs = file.path() == saver_.path() && !saver_.isSpared();
  if (!isOurs && Claim(file.path(), Claim::Purpose::Writing).isTaken()) {
    throw FileError(file.path(), "is open in another window; choose another name");
  }
  // The dialog has asked about replacing only the name that was typed.
  if (std::error_code ignored; !isAsChosen && exists(file.path(), ignored)) {
    throw FileError(file.path(), "exists; choose it by its whole name to replace it");
  }
  file.replaceWith(*project, protectedFilesOf(document_.inputs(), "project"));
  saver_.begin(file, false, project);
  noteFile();
  emit noticed("Saved " + name() + ". Changes go into it as you work.");
  if (next) next();
} catch (const FileError& error) {
  emit document_.failed(toQString(error.what()));
}

}  // namespace quantscope
