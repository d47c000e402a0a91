#include "app/window/share_menu.h"

#include <QApplication>
#include <QBoxLayout>
#include <QClipboard>
#include <QContextMenuEvent>
#include <QFileDialog>

#include "app/window/export_wording.h"
#include "engine/analysis/fixed_results.h"
#include "engine/publish/names.h"
#include "widgets/common/controls.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/wording.h"
#include "widgets/share/unmatched_dialog.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr int kProgressDelayMs = 400;

}  // namespace

ShareMenu::ShareMenu(Document& document, QWidget* window)
    : QMenu("&Share", window), document_(document), window_(window), folder_(QDir::currentPath()) {
  setObjectName("share");
  addSavingActions();
  makeComparingActions();
  makeProgressDialog();
  connect(&sharing_, &RequestTracker::failed, this, &ShareMenu::failed);
  connect(&sharing_, &RequestTracker::busyChanged, this, &ShareMenu::enableActions);
  connect(&document_.results(), &ResultStore::changed, this, &ShareMenu::enableActions);
  connect(this, &QMenu::aboutToShow, this, &ShareMenu::listPlots);
  enableActions();
  // Pages come and go with their plots, and none of them should have to know of this menu.
  qApp->installEventFilter(this);
}

template <typename Request>
void ShareMenu::write(Request request) {
  sharing_.start(Queue::Outputs, std::move(request), [this](const fs::path& path) {
    emit notice("Saved " + toQString(path.filename().string()));
  });
  progress_->start("Saving");
}

void ShareMenu::addSavingActions() {
  plots_ = addMenu("Save a &plot");
  addSeparator();
  const auto offer = [this](const QString& text, const QString& kind, const QString& suffix,
                            ReportRequest::Format format, bool sweeps = false) {
    QAction* action = addAction(text, this, [=, this] {
      askWhereToSave(kind, suffix,
                     [=, this](const fs::path& path) { saveReport(format, sweeps, path); });
    });
    needResults_ << action;
    return action;
  };
  using enum ReportRequest::Format;
  offer("Save the table as &CSV…", "CSV", ".csv", Csv);
  offer("Save the table as &JSON…", "JSON", ".json", Json);
  offer("Save a &report…", "Web page", ".html", Html)->setShortcut(QKeySequence("Ctrl+Shift+R"));
  addSeparator();
  offer("Save the &analysis…", "Saved analysis", "-analysis.h5", SavedAnalysis, true);
  offer("Save the analysis &without the sweep…", "Saved analysis", "-analysis.h5", SavedAnalysis);
}

void ShareMenu::makeComparingActions() {
  const auto make = [this](const QString& text, auto act) {
    auto* action = new QAction(text, this);
    connect(action, &QAction::triggered, this, act);
    return action;
  };
  compareFile_ = make("Co&mpare with a quantized file…", [this] { askWhatToCompare(false); });
  compareFile_->setShortcut(QKeySequence("Ctrl+M"));
  compareFolder_ = make("Compare with a quantized fol&der…", [this] { askWhatToCompare(true); });
  unmatched_ = make("&Unmatched tensors…", [this] {
    (new UnmatchedDialog(document_.results().model()->fixed, window_))->open();
  });
  endComparison_ = make("E&nd the comparison", [this] { document_.endComparison(); });
}

void ShareMenu::makeProgressDialog() {
  auto* dialog = new QDialog(window_);
  dialog->setObjectName("shareProgress");
  dialog->setWindowTitle("Quantscope");
  dialog->setMinimumWidth(fontMetrics().horizontalAdvance('0') * 64);
  progress_ = new ProgressStrip;
  (new QVBoxLayout(dialog))->addWidget(progress_);
  progressDelay_.setSingleShot(true);
  progressDelay_.setInterval(kProgressDelayMs);
  connect(&progressDelay_, &QTimer::timeout, dialog, &QWidget::show);
  connect(&sharing_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  connect(&sharing_, &RequestTracker::busyChanged, dialog, [this, dialog] {
    if (sharing_.isBusy()) return progressDelay_.start();
    progressDelay_.stop();
    progress_->finish();
    dialog->hide();
  });
  connect(progress_, &ProgressStrip::stopRequested, dialog, &QDialog::reject);
  connect(dialog, &QDialog::rejected, this, [this] {
    sharing_.drop();
    emit notice("Stopped");
  });
}

void ShareMenu::enableActions() {
  const auto& model = document_.results().model();
  const FixedResults* fixed = model ? model->fixed.get() : nullptr;
  const bool idle = !sharing_.isBusy();
  for (QAction* action : needResults_) action->setEnabled(idle && document_.results().isComplete());
  compareFile_->setEnabled(idle && model && (!fixed || fixed->hasWeights));
  compareFolder_->setEnabled(compareFile_->isEnabled());
  unmatched_->setEnabled(fixed && !fixed->unmatched.empty());
  endComparison_->setEnabled(fixed && fixed->hasWeights);
}

void ShareMenu::listPlots() {
  qDeleteAll(plots_->findChildren<QMenu*>(Qt::FindDirectChildrenOnly));
  for (QWidget* plot : savablePlotsIn(*window_)) {
    addPlotActions(*plots_->addMenu(plot->accessibleName().replace("&", "&&")), *plot);
  }
  plots_->setEnabled(!plots_->isEmpty());
}

void ShareMenu::addPlotActions(QMenu& menu, QWidget& plot) {
  for (const ImageFormat format : {ImageFormat::Png, ImageFormat::Svg, ImageFormat::Pdf}) {
    menu.addAction("Save as " + extensionOf(format).toUpper() + "…", &plot,
                   [this, &plot, format] { savePlot(plot, format); })
        ->setEnabled(!sharing_.isBusy());
  }
  menu.addAction("Copy the picture", &plot, [this, &plot] {
    QApplication::clipboard()->setImage(pictureOf(plot));
    emit notice("Copied the picture");
  });
}

bool ShareMenu::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() != QEvent::ContextMenu) return false;
  auto* plot = qobject_cast<QWidget*>(watched);
  if (!plot || plot->window() != window_ || plot->inherits("QLineEdit")) return false;
  while (plot && !isSavablePlot(*plot)) plot = plot->parentWidget();
  if (!plot) return false;

  auto* menu = new QMenu(window_);
  menu->setAttribute(Qt::WA_DeleteOnClose);
  menu->addActions(plot->actions());
  menu->addSeparator();
  addPlotActions(*menu, *plot);
  menu->popup(static_cast<QContextMenuEvent*>(event)->globalPos());
  event->accept();
  return true;
}

void ShareMenu::askWhereToSave(const QString& kind, const QString& suffix,
                               const PathReceiver& receiver) {
  const auto& model = document_.results().model();
  const QString name = model ? export_wording::suggestedName(*model, document_.recipe()) : "plot";
  const QString extension = suffix.section('.', -1);
  QFileDialog* dialog = askForPath(*window_, "Save", QDir(folder_).filePath(name + suffix),
                                   QFileDialog::AnyFile, [this, receiver](const fs::path& path) {
                                     folder_ = QFileInfo(fromPath(path)).absolutePath();
                                     receiver(path);
                                   });
  dialog->setNameFilter(QString("%1 (*.%2)").arg(kind, extension));
  dialog->setDefaultSuffix(extension);
}

void ShareMenu::askWhatToCompare(bool folder) {
  const Catalogue& catalogue = document_.results().model()->catalogue();
  askForPath(*window_, "Compare with", fromPath(catalogue.path.parent_path()),
             folder ? QFileDialog::Directory : QFileDialog::ExistingFile,
             [this](const fs::path& path) { compareWith(path); });
}

void ShareMenu::compareWith(const fs::path& other) {
  const ModelPointer original = document_.results().model();
  if (!original) return;
  sharing_.start(
      Queue::Files, CompareRequest{original, other, original->preparation},
      [this, original](const ModelPointer& comparison) {
        if (document_.results().model() == original) return document_.beginComparison(comparison);
        emit notice(
            "Nothing was compared, as the model, its target or its calibration changed meanwhile");
      });
  progress_->start("Opening");
}

void ShareMenu::savePlot(QWidget& plot, ImageFormat format) {
  const QString extension = extensionOf(format);
  const QString suffix = '-' + toQString(asFileName(plot.accessibleName().toLower().toStdString()));
  // Drawn now, so that the file shows what was clicked on.
  const std::string bytes = encodePlot(plot, format).toStdString();
  askWhereToSave(
      extension.toUpper(), suffix + '.' + extension, [this, bytes](const fs::path& path) {
        write([bytes, path, inputs = document_.inputs()](Task&) {
          OutputFile file = createOutput(inputs, {.path = path, .replace = true}, "plot");
          writeText(file, [&](const TextSink& sink) { sink(bytes); });
          return path;
        });
      });
}

void ShareMenu::saveReport(ReportRequest::Format format, bool sweeps, const fs::path& path) {
  const ResultStore& store = document_.results();
  if (!store.isComplete())
    return emit failed("Nothing was saved, as the analysis is not finished.");
  const auto [model, recipe, recipeFile] = document_.inputs();
  AnalysisResult shown{model, recipe, document_.device().value_or(DeviceInfo()), store.results(),
                       store.totals().value()};
  write(
      ReportRequest{std::move(shown), recipeFile, {.path = path, .replace = true}, format, sweeps});
}

}  // namespace quantscope
