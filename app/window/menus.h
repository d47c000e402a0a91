#pragma once

#include <QMenuBar>
#include <functional>

#include "app/window/recipe_file.h"
#include "app/window/work_area.h"

namespace quantscope {

class CalibrationActions;
class ProjectKeeper;
class RefineActions;
class ShareMenu;

/// Every command of the window, with its shortcut.
class Menus : public QMenuBar {
  Q_OBJECT

 public:
  Menus(Document& document, RuleEditor& rules, RecipeFile& recipeFile, ProjectKeeper& projects,
        QualityMeter& meter, const CalibrationActions& calibration, RefineActions& refinement,
        QWidget* window);

  /// For the buttons that other parts give them.
  const QList<QAction*>& openingActions() const { return opening_; }
  QAction& openByNameAction() const { return *openByName_; }
  const WorkArea::Actions& workAreaActions() const { return shared_; }

  const ShareMenu& share() const { return *share_; }

  /// Adds the commands that need the work area. Call it once, before the window shows.
  void serve(WorkArea& workArea);

 signals:
  void welcomeRequested();
  void noticed(const QString& message, const QString& toolTip);
  void failed(const QString& message);

 private:
  QAction* add(QMenu* menu, const QString& name, const QString& text, const char* keys,
               const std::function<void()>& run, const QString& toolTip = {});
  void addFileMenu();
  void addEditMenu();
  void addRecipeMenu();
  void addQualityMenu(const CalibrationActions& calibration);
  void addViewMenu();
  void addHelpMenu();
  void listRecent();
  void enableActions();
  void enableExport();
  void browse(bool folder);
  void offerExport();

  Document& document_;
  RuleEditor& rules_;
  RecipeFile& recipeFile_;
  ProjectKeeper& projects_;
  QualityMeter& meter_;
  RefineActions& refinement_;
  WorkArea* workArea_ = nullptr;
  QList<QAction*> opening_;
  WorkArea::Actions shared_;
  QList<QAction*> editing_;  ///< They need a model whose setting can change.
  QAction* openByName_ = nullptr;
  QAction* copyCommand_ = nullptr;
  QMenu* recent_ = nullptr;
  QMenu* presets_ = nullptr;
  ShareMenu* share_;
  QString exportFolder_;
};

}  // namespace quantscope
