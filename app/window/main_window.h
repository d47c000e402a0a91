#pragma once

#include <QMainWindow>

#include "app/window/document.h"

namespace quantscope {

class Banner;
class CalibrationActions;
class Menus;
class PublishQueue;
class ProjectKeeper;
class QualityMeter;
class RecipeFile;
class RefineActions;
class RuleEditor;
class Sidebar;
class StatusLine;
class WelcomePage;
class WorkArea;

/// Lays the parts of the window out around a Document.
class MainWindow : public QMainWindow {
  Q_OBJECT

 public:
  /// The document must outlive the window.
  explicit MainWindow(Document& document);
  ~MainWindow() override;

  /// Opens a model or a project, and from then on keeps the user's work. Without a path the last
  /// work comes back, or else the sample opens under the welcome page. If a name does not open from
  /// the cache, it offers to download that.
  void start(const std::optional<std::filesystem::path>& model);

 protected:
  bool event(QEvent* event) override;
  void closeEvent(QCloseEvent* event) override;
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;
  bool focusNextPrevChild(bool next) override;

 private:
  void layOut();
  void fitScreen();
  void watchDocument();
  void noteOpened();
  void setGreeting(bool greeting);
  void showWelcome();
  void showTitle();

  Document& document_;
  RuleEditor* rules_;
  RecipeFile* recipeFile_;
  QualityMeter* meter_;
  CalibrationActions* calibration_;
  RefineActions* refinement_;
  PublishQueue* publishing_;
  ProjectKeeper* projects_;
  Menus* menus_;
  Banner* banner_;
  WelcomePage* welcome_;
  WorkArea* workArea_;
  Sidebar* sidebar_ = nullptr;
  StatusLine* status_;
  bool greeting_ = false;  ///< Whether the welcome page shows although a model is open.
  bool leaving_ = false;   ///< The user has answered about unsaved changes.
};

}  // namespace quantscope
