#include "app/window/menus.h"

#include <QApplication>
#include <QDir>
#include <QFileInfo>
#include <QMainWindow>
#include <QMessageBox>
#include <QTabBar>

#include "app/window/calibration_actions.h"
#include "app/window/export_dialog.h"
#include "app/window/hub_dialog.h"
#include "app/window/manual_window.h"
#include "app/window/preferences.h"
#include "app/window/project_keeper.h"
#include "app/window/refine_actions.h"
#include "app/window/share_menu.h"
#include "engine/targets/gguf/mixtures.h"
#include "widgets/common/command_palette.h"
#include "widgets/common/controls.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/inspector/inspector.h"
#include "widgets/layers/layer_table.h"
#include "widgets/settings/target_control.h"

namespace quantscope {
namespace {

constexpr auto kPresetsTitle = "llama.cpp &presets";

}  // namespace

Menus::Menus(Document& document, RuleEditor& rules, RecipeFile& recipeFile, ProjectKeeper& projects,
             QualityMeter& meter, const CalibrationActions& calibration, RefineActions& refinement,
             QWidget* window)
    : QMenuBar(window),
      document_(document),
      rules_(rules),
      recipeFile_(recipeFile),
      projects_(projects),
      meter_(meter),
      refinement_(refinement),
      share_(new ShareMenu(document, window)),
      exportFolder_(QDir::currentPath()) {
  addFileMenu();
  addEditMenu();
  addRecipeMenu();
  addQualityMenu(calibration);
  connect(&projects, &ProjectKeeper::changed, this, &Menus::listRecent);
  connect(&document, &Document::opened, this, &Menus::enableActions);
  connect(&document, &Document::activityChanged, this, &Menus::enableExport);
  connect(share_, &ShareMenu::failed, this, &Menus::failed);
  connect(share_, &ShareMenu::notice, this,
          [this](const QString& text) { emit noticed(text, text); });
  listRecent();
  enableActions();
}

void Menus::serve(WorkArea& workArea) {
  workArea_ = &workArea;
  addViewMenu();
  addMenu(share_);
  addHelpMenu();
}

QAction* Menus::add(QMenu* menu, const QString& name, const QString& text, const char* keys,
                    const std::function<void()>& run, const QString& toolTip) {
  QAction* action = menu->addAction(text, this, run);
  if (*keys != 0) action->setShortcuts(QKeySequence::listFromString(keys));
  action->setObjectName(name);
  action->setToolTip(toolTip);
  return action;
}

void Menus::addFileMenu() {
  QMenu* menu = addMenu("&File");
  opening_ = {add(
                  menu, "openFile", "&Open file…", "Ctrl+O", [this] { browse(false); },
                  "A model, the index of its shards, a project or a saved analysis"),
              add(
                  menu, "openFolder", "Open &folder…", "Ctrl+Shift+O", [this] { browse(true); },
                  "A model's folder, as from Hugging Face"),
              add(
                  menu, "openSample", "Open the &sample", "", [this] { document_.open({}); },
                  "A small transformer of synthetic random weights")};
  opening_.back()->setIconText("Sample");
  openByName_ = add(
      menu, "openByName", "Open &by name…", "",
      [this] { (new HubDialog(document_, window()))->open(); },
      "A model on the Hugging Face Hub, which is downloaded if you agree");
  recent_ = menu->addMenu("Open &recent");
  menu->addSeparator();
  for (QAction* action :
       {add(menu, "saveProject", "Sa&ve project", "Ctrl+S", [this] { projects_.save(); }),
        add(menu, "saveProjectAs", "Save project &as…", "Ctrl+Shift+S",
            [this] { projects_.saveAs(); }),
        add(menu, "startAfresh", "Start afres&h", "", [this] { projects_.startAfresh(); })}) {
    action->setEnabled(false);
    connect(&projects_, &ProjectKeeper::changed, action,
            [this, action] { action->setEnabled(projects_.hasProject()); });
  }
  menu->addSeparator();
  shared_.onComparison = {share_->unmatchedAction(), share_->endComparisonAction()};
  menu->addActions({share_->compareAction(), share_->compareFolderAction()});
  menu->addActions(shared_.onComparison);
  menu->addSeparator();
  shared_.exportModel = add(
      menu, "export", "&Export…", "Ctrl+E", [this] { offerExport(); }, "Write the quantized model");
  shared_.publish = add(
      menu, "publish", "&Publish…", "Ctrl+Shift+E", [this] { document_.showPage(Page::Publish); },
      "Write the model in several sizes, with a model card");
  editing_ << shared_.publish;

  menu->addSeparator();
  add(menu, "quit", "&Quit", "Ctrl+Q", [this] { window()->close(); });
}

void Menus::addEditMenu() {
  QMenu* menu = addMenu("&Edit");
  QUndoStack& history = document_.history();
  const auto follow = [&](QAction* action, auto enabledChanged, auto textChanged) {
    action->setEnabled(false);
    connect(&history, enabledChanged, action, &QAction::setEnabled);
    connect(&history, textChanged, action, [action, verb = action->text()](const QString& what) {
      action->setText((verb + " " + withoutMnemonic(what)).trimmed());
    });
  };
  follow(add(menu, "undo", "&Undo", "Ctrl+Z", [this] { document_.history().undo(); }),
         &QUndoStack::canUndoChanged, &QUndoStack::undoTextChanged);
  follow(add(menu, "redo", "&Redo", "Ctrl+Shift+Z; Ctrl+Y", [this] { document_.history().redo(); }),
         &QUndoStack::canRedoChanged, &QUndoStack::redoTextChanged);
  menu->addSeparator();
  shared_.onTensors = {add(
                           menu, "setScheme", "Set &scheme…", "Ctrl+L",
                           [this] { rules_.askSchemeOfTensors(workArea_->selectedTensors()); },
                           "Give the selected tensors a scheme of their own"),
                       add(
                           menu, "useDefault", "Use the &default", "Ctrl+Shift+L",
                           [this] { rules_.releaseTensors(workArea_->selectedTensors()); },
                           "Let no rule apply to the selected tensors")};
  menu->addSeparator();
  shared_.pin = add(
      menu, "pin", "&Pin as A", "Ctrl+P",
      [this] { document_.pinnedRecipe() ? document_.unpin() : document_.pin(); },
      "Keep this setting as A. The plots and the table then show later ones against it");
  shared_.pin->setCheckable(true);
  editing_ << shared_.onTensors << shared_.pin;
}

void Menus::addRecipeMenu() {
  QMenu* menu = addMenu("&Recipe");
  QAction* load = add(
      menu, "loadRecipe", "&Load recipe…", "Ctrl+R", [this] { recipeFile_.load(); },
      "Take the scheme, the rules, the target and the calibration from a file");
  QAction* save = add(
      menu, "saveRecipe", "&Save recipe", "Ctrl+Alt+S", [this] { recipeFile_.save(); },
      "Write the scheme, the rules, the target and the calibration to a file that --recipe takes");
  editing_ << load << save
           << add(menu, "saveRecipeAs", "Save recipe &as…", "Ctrl+Alt+Shift+S",
                  [this] { recipeFile_.saveAs(); });
  presets_ = menu->addMenu(kPresetsTitle);
  for (const gguf::MixtureGroup& group : gguf::mixtureGroups()) {
    QMenu* ofGroup = presets_->addMenu(toQString(group.title));
    for (const gguf::Mixture& mixture : group.mixtures) {
      const QString name = toQString(mixture.name);
      ofGroup->addAction(name, this, [this, name] { rules_.usePreset(name); });
    }
  }
  menu->addSeparator();
  copyCommand_ = add(
      menu, "copyCommand", "&Copy command", "Ctrl+Shift+C", [this] { recipeFile_.copyCommand(); },
      "Copy the command line that gives these figures");
  editing_ << add(
      menu, "copyCommandToExport", "Copy &export command", "",
      [this] { recipeFile_.copyExportCommand(refinement_.isExpected()); },
      "Copy the command line that writes this model");
  shared_.onRecipe = {load, save, copyCommand_};
}

void Menus::addQualityMenu(const CalibrationActions& calibration) {
  QMenu* menu = addMenu("&Quality");
  QAction* live =
      add(menu, "measureLive", "Measure &live", "", [this] { meter_.setLive(!meter_.isLive()); });
  live->setCheckable(true);
  live->setChecked(meter_.isLive());
  connect(&meter_, &QualityMeter::changed, live,
          [this, live] { live->setChecked(meter_.isLive()); });
  add(menu, "measureNow", "&Measure now", "F5", [this] {
    meter_.measure();
    if (!meter_.isBusy()) document_.showPage(Page::Quality);  // It has the figure, or says why not.
  });
  menu->addSeparator();
  menu->addActions(calibration.actions());
  shared_.calibrate = calibration.actions().front();
  menu->addSeparator();
  menu->addActions(
      {&refinement_.refineAction(), &refinement_.effortAction(), &refinement_.plainAction()});
  shared_.refinement = &refinement_;
}

void Menus::addViewMenu() {
  QMenu* menu = addMenu("&View");
  const QTabBar& pages = workArea_->tabBar();
  for (int page = 0; page < pages.count(); ++page) {
    menu->addAction(pages.tabText(page), QKeySequence(QString("Alt+%1").arg(page + 1)), this,
                    [this, page] {
                      workArea_->showPage(workArea_->pageAt(page));
                      workArea_->focusPage();
                    });
  }
  add(menu, "nextPage", "&Next page", "Ctrl+PgDown; Ctrl+Tab",
      [this] { workArea_->showNextPage(1); });
  add(menu, "previousPage", "&Previous page", "Ctrl+PgUp; Ctrl+Shift+Tab",
      [this] { workArea_->showNextPage(-1); });
  menu->addSeparator();
  const QTabBar& tabs = workArea_->inspector().tabBar();
  for (int tab = 0; tab < tabs.count(); ++tab) {
    menu->addAction(tabs.tabText(tab), QKeySequence(QString("Ctrl+%1").arg(tab + 1)), this,
                    [this, tab] {
                      workArea_->showPage(Page::Layers);
                      workArea_->inspector().showTab(tab);
                    });
  }
  menu->addSeparator();
  add(menu, "filterTensors", "&Filter tensors", "Ctrl+F", [this] {
    if (!workArea_->table().isVisible()) workArea_->showPage(Page::Layers);
    workArea_->table().focusFilter();
  });
  add(menu, "goToWeight", "&Go to weight", "Ctrl+G", [this] { workArea_->showPage(Page::Bytes); });
  menu->addSeparator();
  QAction* dark = add(menu, "darkTheme", "&Dark theme", "Ctrl+D", [] {
    const bool wanted = !theme().dark;
    preferences::setDarkTheme(wanted == isDesktopDark() ? std::nullopt : std::optional(wanted));
    applyTheme(wanted);
  });
  dark->setCheckable(true);
  connect(menu, &QMenu::aboutToShow, dark, [dark] { dark->setChecked(theme().dark); });
  add(menu, "resetLayout", "&Reset the layout", "", [this] { workArea_->resetLayout(); });
}

void Menus::addHelpMenu() {
  QMenu* menu = addMenu("&Help");
  add(menu, "showWelcome", "&Welcome", "", [this] { emit welcomeRequested(); });
  add(menu, "showManual", "&Manual", "", [this] { (new ManualWindow(window()))->show(); });
  add(menu, "commands", "&Commands and shortcuts…", "Ctrl+K; F1",
      [this] { (new CommandPalette(actions(), window()))->open(); });
  add(menu, "about", "&About", "", [this] {
    QMessageBox::about(window(), "About Quantscope",
                       "Quantscope " + QApplication::applicationVersion() +
                           "\nA workbench for quantizing neural-network weights.\n\n"
                           "Licence: GPL-3.0-or-later. Built with Qt and QCustomPlot.");
  });
}

void Menus::listRecent() {
  for (QAction* old : recent_->actions()) {
    recent_->removeAction(old);
    old->deleteLater();  // It may be the one that was just chosen.
  }
  const QList<preferences::Recent> models = preferences::recentModels();
  for (const preferences::Recent& model : models) {
    recent_
        ->addAction(withoutMnemonic(model.title), this,
                    [this, path = model.path] { document_.open(toPath(path)); })
        ->setToolTip(plainToolTip({model.path}));
  }
  recent_->addSeparator();
  recent_->addAction("&Clear the list", this, [this] {
    preferences::clearRecent();
    listRecent();
  });
  recent_->setToolTipsVisible(true);
  recent_->setEnabled(!models.isEmpty());
}

/// While a model or a setting is on its way, an export would write the one before.
void Menus::enableExport() {
  using enum Document::Activity;
  const Document::Activity now = document_.activity();
  shared_.exportModel->setEnabled(document_.isEditable() && now != Preparing && now != Opening);
}

void Menus::enableActions() {
  enableExport();
  for (QAction* action : editing_) action->setEnabled(document_.isEditable());
  const bool takesPresets = rules_.takesPresets();
  presets_->setEnabled(takesPresets);
  presets_->setTitle(QString(kPresetsTitle) +
                     (document_.isEditable() && !takesPresets ? kNotForThisModel : ""));
  copyCommand_->setEnabled(document_.results().model() != nullptr);
}

void Menus::browse(bool folder) {
  const auto& model = document_.results().model();
  askForPath(*this, folder ? "Open a model folder" : "Open a model",
             model ? fromPath(model->catalogue().path.parent_path()) : QString(),
             folder ? QFileDialog::Directory : QFileDialog::ExistingFile,
             [this](const std::filesystem::path& path) { document_.open(path); });
}

void Menus::offerExport() {
  auto& main = static_cast<QMainWindow&>(*window());
  if (auto* earlier = main.findChild<ExportDialog*>(); earlier && earlier->isWriting()) {
    return earlier->open();
  }
  auto* dialog = new ExportDialog(document_, refinement_, meter_, exportFolder_, main);
  connect(dialog, &QDialog::finished, dialog, &QObject::deleteLater);
  connect(dialog, &ExportDialog::exported, this,
          [this](const QString& path, std::int64_t bytes, const QString& trial) {
            const QFileInfo file(path);
            exportFolder_ = file.absolutePath();
            const QString done = "Exported " + file.fileName() + ", " + bytesText(bytes);
            const QString tried = trial.isEmpty() ? "" : " · " + trial;
            emit noticed(done + tried, file.absoluteFilePath());
            emit document_.noticed(done + ", to " + exportFolder_ + tried);
          });
  dialog->open();
}

}  // namespace quantscope
