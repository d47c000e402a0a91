#include "app/window/main_window.h"

#include <QBoxLayout>
#include <QCloseEvent>
#include <QDropEvent>
#include <QMimeData>
#include <QScreen>

#include "app/window/calibration_actions.h"
#include "app/window/equivalent_command.h"
#include "app/window/export_dialog.h"
#include "app/window/frame_pacer.h"
#include "app/window/hub_dialog.h"
#include "app/window/menus.h"
#include "app/window/preferences.h"
#include "app/window/project_keeper.h"
#include "app/window/publish_queue.h"
#include "app/window/refine_actions.h"
#include "app/window/share_menu.h"
#include "app/window/sidebar.h"
#include "app/window/status_line.h"
#include "app/window/welcome_page.h"
#include "engine/analysis/fixed_results.h"
#include "widgets/common/banner.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr QSize kPreferredSize(1520, 940);
constexpr int kRoomForFrame = 32;

/// The first local file or folder among what is dragged, or nothing.
QString droppedPath(const QMimeData& dragged) {
  const QList<QUrl> urls = dragged.urls();
  return urls.isEmpty() ? QString() : urls.first().toLocalFile();
}

}  // namespace

MainWindow::MainWindow(Document& document)
    : document_(document),
      rules_(new RuleEditor(document, this)),
      recipeFile_(new RecipeFile(document, this)),
      meter_(new QualityMeter(document, this)),
      calibration_(new CalibrationActions(document, *meter_, this)),
      refinement_(new RefineActions(document, *meter_, *calibration_, this)),
      publishing_(new PublishQueue(document, *meter_, this)),
      projects_(new ProjectKeeper(document, *meter_, this)),
      menus_(new Menus(document, *rules_, *recipeFile_, *projects_, *meter_, *calibration_,
                       *refinement_, this)),
      banner_(new Banner),
      welcome_(new WelcomePage(menus_->openingActions(), menus_->openByNameAction())),
      workArea_(new WorkArea(document, *rules_, *meter_, *publishing_, menus_->workAreaActions())),
      status_(new StatusLine(document, *calibration_, *refinement_)) {
  new FramePacer(document, *this);
  menus_->serve(*workArea_);
  projects_->serve(*workArea_);
  layOut();
  watchDocument();
  setAcceptDrops(true);
  refuseDrops(*this);
  reserveShortcuts(*this);
  showTitle();
  showWelcome();
  if (!restoreGeometry(preferences::layoutOf("window"))) resize(kPreferredSize);
}

MainWindow::~MainWindow() { projects_->saveNow(); }

/// Only the window manager knows the size of its frame, so it gets to fit a window that is large.
void MainWindow::fitScreen() {
  const QSize room = screen()->availableSize();
  if (width() > room.width() || height() + kRoomForFrame > room.height()) {
    resize(size().boundedTo(room - QSize(0, kRoomForFrame)));
    setWindowState(Qt::WindowMaximized);
  }
}

void MainWindow::start(const std::optional<std::filesystem::path>& model) {
  if (!isVisible()) fitScreen();
  projects_->start(model);
  setGreeting(!model);
  if (!model || !hubNameOf(*model)) return;
  const auto offer = [this, name = fromPath(*model)] {
    (new HubDialog(document_, this, name))->open();
  };
  const auto offering =
      connect(&document_, &Document::failed, this, offer, Qt::SingleShotConnection);
  connect(&document_, &Document::opened, this, [offering] { disconnect(offering); });
}

void MainWindow::layOut() {
  // The banner is last, so that it moves no tab or button from under the mouse.
  QBoxLayout* column = inColumn({welcome_, {workArea_, 1}, banner_}, 6);
  column->setContentsMargins(0, 0, 10, 0);

  setMenuBar(menus_);
  setStatusBar(status_);
  status_->addPermanentWidget(publishing_->makeStrip());
  setCentralWidget(new QWidget);
  const QList<QAction*> calibrating =
      calibration_->actions() + QList<QAction*>{&refinement_->effortAction()};
  const WorkArea::Actions& shared = menus_->workAreaActions();
  sidebar_ =
      new Sidebar(document_, *rules_, *meter_,
                  {calibrating, &refinement_->refineAction(), shared.exportModel, shared.publish});
  centralWidget()->setLayout(inRow({sidebar_, {column, 1}}, 0));
}

void MainWindow::watchDocument() {
  const auto showNotice = [this](const QString& notice) { status_->showNotice(notice, notice); };
  connect(&document_, &Document::opened, this, &MainWindow::noteOpened);
  connect(&document_, &Document::activityChanged, this, &MainWindow::showWelcome);
  connect(&document_, &Document::failed, banner_, &Banner::showMessage);
  connect(&document_, &Document::noticed, banner_, &Banner::showNotice);
  connect(&document_, &Document::recipeChanged, banner_, &Banner::hideNotice);
  connect(&document_, &Document::preparationChanged, banner_, &Banner::hide);
  connect(recipeFile_, &RecipeFile::changed, this, &MainWindow::showTitle);
  connect(recipeFile_, &RecipeFile::failed, banner_, &Banner::showMessage);
  connect(recipeFile_, &RecipeFile::noticed, this, showNotice);
  connect(projects_, &ProjectKeeper::changed, this, &MainWindow::showTitle);
  connect(projects_, &ProjectKeeper::noticed, this, showNotice);
  connect(projects_, &ProjectKeeper::offered, banner_, &Banner::offer);
  connect(projects_, &ProjectKeeper::recovered, banner_, &Banner::withdraw);
  connect(meter_, &QualityMeter::failed, banner_, &Banner::showMessage);
  connect(meter_, &QualityMeter::recovered, banner_, &Banner::withdraw);
  connect(calibration_, &CalibrationActions::failed, banner_, &Banner::showMessage);
  connect(calibration_, &CalibrationActions::noticed, this, showNotice);
  connect(refinement_, &RefineActions::failed, banner_, &Banner::showMessage);
  connect(menus_, &Menus::failed, banner_, &Banner::showMessage);
  connect(menus_, &Menus::noticed, status_, &StatusLine::showNotice);
  connect(menus_, &Menus::welcomeRequested, this, [this] { setGreeting(true); });
  connect(welcome_, &WelcomePage::dismissed, this, [this] { setGreeting(false); });
  connect(welcome_, &WelcomePage::modelChosen, this,
          [this](const QString& path) { document_.open(toPath(path)); });
}

bool MainWindow::event(QEvent* event) {
  if (event->type() == QEvent::ThemeChange && !preferences::darkTheme()) {
    const auto follow = [] {
      if (const bool dark = isDesktopDark(); dark != theme().dark) applyTheme(dark);
    };
    QMetaObject::invokeMethod(this, follow, Qt::QueuedConnection);
  }
  return QMainWindow::event(event);
}

void MainWindow::closeEvent(QCloseEvent* event) {
  if (auto* exporting = findChild<ExportDialog*>(); exporting && exporting->isWriting()) {
    event->ignore();
    exporting->open();
    return exporting->reject();  // It asks first.
  }
  if (menus_->share().isBusy()) {
    event->ignore();
    return banner_->showNotice("A file is still being saved or read. Wait for it, or stop it.");
  }
  if (!leaving_ && !projects_->saveNow()) {
    event->ignore();
    return projects_->askBeforeLeaving([this] {
      leaving_ = true;
      close();
    });
  }
  preferences::setLayoutOf("window", saveGeometry());
  workArea_->saveLayout();
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (droppedPath(*event->mimeData()).isEmpty()) return;
  event->setDropAction(Qt::CopyAction);  // After a move the source would delete the file.
  event->accept();
}

void MainWindow::dropEvent(QDropEvent* event) {
  const QString path = droppedPath(*event->mimeData());
  if (path.isEmpty()) return;
  event->setDropAction(Qt::CopyAction);
  event->accept();
  document_.open(toPath(path));
}

bool MainWindow::focusNextPrevChild(bool next) { return focusNextByLayout(*this, next); }

void MainWindow::noteOpened() {
  const PreparedModel& model = *document_.results().model();
  const Catalogue& catalogue = model.catalogue();
  const bool isSample = catalogue.path.empty();
  if (!isSample && (!model.fixed || model.fixed->other.empty())) {
    preferences::addRecent({toQString(catalogue.title), fromPath(anchored(catalogue.path))});
  }
  showTitle();
  setGreeting(greeting_ && isSample);
}

void MainWindow::setGreeting(bool greeting) {
  greeting_ = greeting;
  showWelcome();
  if (greeting) return welcome_->setFocus();
  workArea_->focusPage();
}

void MainWindow::showWelcome() {
  const bool empty =
      !document_.results().model() && document_.activity() != Document::Activity::Opening;
  const bool changes = empty != welcome_->isFilling();
  if (changes) welcome_->setFilling(empty);
  workArea_->setVisible(!empty);
  sidebar_->setVisible(!empty);
  centralWidget()->setContentsMargins(empty ? 10 : 0, 0, 0, 0);
  welcome_->setVisible(empty || greeting_);
  if (changes && empty) welcome_->setFocus();
}

void MainWindow::showTitle() {
  QStringList parts;
  if (const auto& model = document_.results().model()) parts << toQString(model->catalogue().title);
  if (const QString project = projects_->name(); !project.isEmpty()) parts << project;
  if (projects_->isFailing()) parts << "not saved";
  const QString file = toQString(recipeFile_->path().filename().string());
  if (!file.isEmpty()) parts << file + (recipeFile_->isModified() ? "*" : "");
  setWindowTitle((parts << "Quantscope").join(" – "));
}

}  // namespace quantscope
