#include "app/window/main_window.h"

#include <QApplication>
#include <QBoxLayout>
#include <QDir>
#include <QDropEvent>
#include <QFileDialog>
#include <QMenuBar>
#include <QMessageBox>
#include <QMimeData>
#include <QPushButton>
#include <QScreen>
#include <QSplitter>
#include <QStatusBar>

#include "app/window/export_dialog.h"
#include "widgets/common/banner.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/inspector/inspector.h"
#include "widgets/layers/layer_table.h"
#include "widgets/layers/summary_bar.h"
#include "widgets/plots/sqnr_plot.h"
#include "widgets/settings/settings_panel.h"

namespace quantscope {
namespace {

constexpr QSize kPreferredSize(1520, 940);

QSplitter* split(Qt::Orientation orientation, QWidget* first, QWidget* second, int firstPercent) {
  auto* splitter = new QSplitter(orientation);
  splitter->setHandleWidth(8);
  splitter->setChildrenCollapsible(false);
  splitter->addWidget(first);
  splitter->addWidget(second);
  splitter->setSizes({100 * firstPercent, 100 * (100 - firstPercent)});  // Taken as shares.
  return splitter;
}

QWidget* inCard(QWidget* content) {
  auto* card = new QFrame;
  setLook(card, "card");
  auto* column = new QVBoxLayout(card);
  column->setContentsMargins(12, 8, 8, 6);
  column->addWidget(content);
  return card;
}

/// The first local file or folder among what is dragged, or nothing.
QString droppedPath(const QMimeData& dragged) {
  const QList<QUrl> urls = dragged.urls();
  return urls.isEmpty() ? QString() : urls.first().toLocalFile();
}

}  // namespace

MainWindow::MainWindow(Document& document)
    : document_(document),
      settings_(new SettingsPanel),
      banner_(new Banner),
      layers_(new LayerTable(document.results(), document.selection())),
      inspector_(new Inspector(document.results(), document.selection(), document.pages())),
      device_(new ElidedLabel("muted")),
      notice_(new ElidedLabel("", Qt::ElideMiddle)),
      progress_(new ProgressStrip),
      exportFolder_(QDir::currentPath()) {
  setWindowTitle("Quantscope");
  setAcceptDrops(true);
  layOut();
  addMenus();
  watchDocument();

  // A text field would take a dropped file as its name.
  for (QWidget* child : findChildren<QWidget*>()) child->setAcceptDrops(false);
  layers_->setFocus();
  resize(kPreferredSize.boundedTo(screen()->availableSize()));
}

void MainWindow::layOut() {
  auto* exportButton = new QPushButton("Export…");
  exportButton->setObjectName("export");
  exportButton->setEnabled(false);
  setLook(exportButton, "primary");
  connect(exportButton, &QPushButton::clicked, this, &MainWindow::offerExport);
  connect(&document_.results(), &ResultStore::modelChanged, exportButton,
          [exportButton] { exportButton->setEnabled(true); });
  auto* summary = new QHBoxLayout;
  summary->addWidget(new SummaryBar(document_.results()), 1);
  summary->addWidget(exportButton);

  QWidget* plot = inCard(new SqnrPlot(document_.results(), document_.selection()));
  auto* column = new QVBoxLayout;
  column->setContentsMargins(0, 2, 10, 0);
  column->setSpacing(8);
  column->addWidget(banner_);
  column->addLayout(summary);
  column->addWidget(split(Qt::Vertical, split(Qt::Horizontal, layers_, plot, 69), inspector_, 36),
                    1);

  setCentralWidget(new QWidget);
  auto* row = new QHBoxLayout(centralWidget());
  row->setContentsMargins(0, 0, 0, 0);
  row->setSpacing(0);
  row->addWidget(settings_);
  row->addLayout(column, 1);

  device_->setObjectName("deviceLabel");
  notice_->setObjectName("notice");
  statusBar()->setSizeGripEnabled(false);
  statusBar()->setContentsMargins(12, 0, 10, 0);
  statusBar()->setFixedHeight(fontMetrics().height() + 13);
  statusBar()->addPermanentWidget(device_, 1);
  statusBar()->addPermanentWidget(notice_);
  statusBar()->addPermanentWidget(progress_);
}

void MainWindow::addMenus() {
  QMenu* file = menuBar()->addMenu("&File");
  file->addAction("&Open file…", QKeySequence::Open, this, [this] { browse(false); });
  file->addAction("Open &folder…", QKeySequence("Ctrl+Shift+O"), this, [this] { browse(true); });
  file->addAction("Open the &sample", this, [this] { document_.open({}); });
  file->addSeparator();
  file->addAction("&Export…", QKeySequence("Ctrl+E"), this, &MainWindow::offerExport);
  file->addSeparator();
  file->addAction("&Quit", QKeySequence("Ctrl+Q"), this, &QWidget::close);

  QMenu* view = menuBar()->addMenu("&View");
  view->addAction("&Filter tensors", QKeySequence::Find, layers_, &LayerTable::focusFilter);
  view->addAction("&Go to weight", QKeySequence("Ctrl+G"), inspector_, &Inspector::askForWeight);
  view->addSeparator();
  const QStringList tabs = inspector_->tabTitles();
  for (int tab = 0; tab < tabs.size(); ++tab) {
    view->addAction(tabs[tab], QKeySequence(QString("Ctrl+%1").arg(tab + 1)), this,
                    [this, tab] { inspector_->showTab(tab); });
  }
  view->addSeparator();
  QAction* dark = view->addAction("&Dark theme", QKeySequence("Ctrl+D"), this, &applyTheme);
  dark->setCheckable(true);
  dark->setChecked(theme().dark);

  menuBar()->addMenu("&Help")->addAction("&About", this, [this] {
    QMessageBox::about(this, "About Quantscope",
                       "Quantscope " + QApplication::applicationVersion() +
                           "\nA workbench for quantizing neural-network weights.\n\n"
                           "Licence: GPL-3.0-or-later. Built with Qt and QCustomPlot.");
  });
}

void MainWindow::watchDocument() {
  connect(settings_, &SettingsPanel::recipeEdited, &document_,
          [this](const Recipe& recipe) { document_.setRecipe(recipe); });
  connect(settings_, &SettingsPanel::deviceChosen, &document_, &Document::useDevice);
  connect(progress_, &ProgressStrip::stopRequested, &document_, &Document::stop);
  connect(progress_, &ProgressStrip::resumeRequested, &document_, &Document::analyze);

  const auto showRecipe = [this] { settings_->setRecipe(document_.recipe()); };
  connect(&document_, &Document::recipeChanged, this, showRecipe);
  connect(&document_, &Document::deviceChanged, this, &MainWindow::showDevice);
  connect(&document_, &Document::activityChanged, this, &MainWindow::showActivity);
  connect(&document_, &Document::progressed, progress_, &ProgressStrip::setProgress);
  connect(&document_, &Document::failed, banner_, &Banner::showMessage);
  connect(&document_, &Document::noticed, banner_, &Banner::showMessage);
  connect(&document_.results(), &ResultStore::modelChanged, this, &MainWindow::showModel);
  showRecipe();
  showDevice();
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

void MainWindow::browse(bool folder) {
  const auto& model = document_.results().model();
  auto* dialog =
      new QFileDialog(this, folder ? "Open a model folder" : "Open a model",
                      model ? fromPath(model->catalogue().path.parent_path()) : QString());
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setFileMode(folder ? QFileDialog::Directory : QFileDialog::ExistingFile);
  connect(dialog, &QFileDialog::fileSelected, this,
          [this](const QString& path) { document_.open(toPath(path)); });
  dialog->open();
}

void MainWindow::offerExport() {
  const auto& model = document_.results().model();
  if (!model) return;
  auto* dialog =
      new ExportDialog(document_.bridge(), model, document_.recipe(), exportFolder_, this);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  connect(dialog, &ExportDialog::exported, this, [this](const QString& path, std::int64_t bytes) {
    const QFileInfo file(path);
    exportFolder_ = file.absolutePath();
    notice_->setText("Exported " + file.fileName() + ", " + bytesText(bytes));
    notice_->setToolTip(plainToolTip({file.absoluteFilePath()}));
  });
  dialog->open();
}

void MainWindow::showModel() {
  const Model& model = *document_.results().model();
  settings_->setModel(model);
  setWindowTitle(toQString(model.catalogue().title) + " – Quantscope");
  banner_->hide();
}

void MainWindow::showDevice() {
  settings_->setDevice(document_.deviceChoice());
  const auto& device = document_.device();
  if (!device) {
    device_->setText("Looking for a GPU…");
    return;
  }
  const QString why = device->whyCpu.empty() ? "" : " · " + capitalized(toQString(device->whyCpu));
  device_->setText("Computing on " + toQString(device->name) + why);
}

void MainWindow::showActivity() {
  const ResultStore& results = document_.results();
  switch (document_.activity()) {
    case Document::Activity::Idle:
      progress_->finish();
      break;
    case Document::Activity::Opening:
      progress_->start("Opening");
      break;
    case Document::Activity::Preparing:
      progress_->start("Preparing");
      break;
    case Document::Activity::Analyzing:
      notice_->clear();
      progress_->start("Quantizing");
      break;
    case Document::Activity::Stopped:
      progress_->offerResume("Stopped after " +
                             countText(static_cast<std::int64_t>(results.freshCount())) + " of " +
                             countText(static_cast<std::int64_t>(results.size()), "tensor"));
      break;
  }
}

}  // namespace quantscope
