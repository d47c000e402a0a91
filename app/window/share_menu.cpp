#include "app/window/share_menu.h"

#include <QApplication>
#include <QBoxLayout>
#include <QClipboard>
#include <QContextMenuEvent>
#include <QFileDialog>

#include "app/window/document.h"
#include "app/window/export_wording.h"
#include "engine/analysis/fixed_results.h"
#include "engine/compare/compare.h"
#include "engine/export/model_files.h"
#include "engine/platform/output_file.h"
#include "engine/report/csv.h"
#include "engine/report/report.h"
#include "engine/report/results_json.h"
#include "engine/saved/saved_analysis.h"
#include "engine/session/open_model.h"
#include "widgets/common/controls.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/wording.h"
#include "widgets/share/unmatched_dialog.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr int kProgressDelayMs = 400;

/// What the window shows now, for another thread to write while the user goes on.
struct Snapshot {
  explicit Snapshot(const Document& document)
      : model(document.results().model()),
        recipe(document.recipe()),
        device(document.device().value_or(DeviceInfo())),
        totals(document.results().totals().value()),
        results(document.results().results()) {
    if (const auto& fixed = model->fixed) recipe = fixed->recipe.value_or(Recipe());
  }

  Outcome outcome() const { return {*model, device, results, totals}; }

  ModelPointer model;
  Recipe recipe;
  DeviceInfo device;
  Totals totals;
  std::vector<ResultPointer> results;
};

}  // namespace

ShareMenu::ShareMenu(Document& document, QWidget* window)
    : QMenu("&Share", window),
      document_(document),
      window_(window),
      job_(document.bridge()),
      folder_(QDir::currentPath()) {
  setObjectName("share");
  addSavingActions();
  makeComparingActions();
  makeProgressDialog();
  connect(&job_, &Job::failed, this, &ShareMenu::failed);
  connect(&job_, &Job::busyChanged, this, &ShareMenu::enableActions);
  connect(&document_.results(), &ResultStore::changed, this, &ShareMenu::enableActions);
  connect(this, &QMenu::aboutToShow, this, &ShareMenu::listPlots);
  enableActions();
  // Pages come and go with their plots, and none of them should have to know of this menu.
  qApp->installEventFilter(this);
}

template <typename Work>
void ShareMenu::write(const fs::path& path, Work work) {
  job_.start(std::move(work),
             [this, path](bool) { emit notice("Saved " + toQString(path.filename().string())); });
  progress_->start("Saving");
}

void ShareMenu::addSavingActions() {
  plots_ = addMenu("Save a &plot");
  addSeparator();
  const auto offer = [this](const QString& text, const QString& kind, const QString& suffix,
                            const PathReceiver& save) {
    QAction* action = addAction(text, this, [=, this] {
      askWhereToSave(kind, suffix, [this, save](const fs::path& path) {
        if (document_.results().isComplete()) return save(path);
        emit failed("Nothing was saved, as the analysis is not finished.");
      });
    });
    needResults_ << action;
    return action;
  };
  offer("Save the table as &CSV…", "CSV", ".csv", [this](auto& to) { saveText(Text::Csv, to); });
  offer("Save the table as &JSON…", "JSON", ".json",
        [this](auto& to) { saveText(Text::Json, to); });
  offer("Save a &report…", "Web page", ".html", [this](auto& to) {
    saveText(Text::Report, to);
  })->setShortcut(QKeySequence("Ctrl+Shift+R"));
  addSeparator();
  offer("Save the &analysis…", "Saved analysis", "-analysis.h5",
        [this](auto& to) { saveAnalysis(true, to); });
  offer("Save the analysis &without the sweep…", "Saved analysis", "-analysis.h5",
        [this](auto& to) { saveAnalysis(false, to); });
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
  connect(&job_, &Job::progressed, progress_, &ProgressStrip::setProgress);
  connect(&job_, &Job::busyChanged, dialog, [this, dialog] {
    if (job_.isBusy()) return progressDelay_.start();
    progressDelay_.stop();
    progress_->finish();
    dialog->hide();
  });
  connect(progress_, &ProgressStrip::stopRequested, dialog, &QDialog::reject);
  connect(dialog, &QDialog::rejected, this, [this] {
    job_.drop();
    emit notice("Stopped");
  });
}

void ShareMenu::enableActions() {
  const auto& model = document_.results().model();
  const FixedResults* fixed = model ? model->fixed.get() : nullptr;
  const bool idle = !job_.isBusy();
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
        ->setEnabled(!job_.isBusy());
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
  job_.start(
      [original, other](Task& task) {
        return compareModels(original, openModel(other), original->preparation, task);
      },
      [this, original](const ModelPointer& comparison) {
        if (document_.results().model() == original) return document_.beginComparison(comparison);
        emit notice(
            "Nothing was compared, as the model, its target or its calibration changed meanwhile");
      });
  progress_->start("Opening");
}

void ShareMenu::savePlot(QWidget& plot, ImageFormat format) {
  const QString extension = extensionOf(format);
  const QString suffix = '-' + export_wording::asFileName(plot.accessibleName().toLower());
  // Drawn now, so that the file shows what was clicked on.
  const std::string bytes = encodePlot(plot, format).toStdString();
  const ModelPointer model = document_.results().model();
  askWhereToSave(extension.toUpper(), suffix + '.' + extension, [=, this](const fs::path& path) {
    write(path, [bytes, model, path](Task&) {
      OutputFile file(path, true, model ? protectedFilesOf(*model) : ProtectedFiles());
      writeText(file, [&](const TextSink& sink) { sink(bytes); });
      return true;
    });
  });
}

void ShareMenu::saveText(Text text, const fs::path& path) {
  write(path, [shown = Snapshot(document_), text, path](Task& task) {
    const auto& fixed = shown.model->fixed;
    OutputFile file(path, true, protectedFilesOf(*shown.model));
    writeText(file, [&](const TextSink& sink) {
      if (text == Text::Csv) writeResultsCsv(shown.outcome(), sink);
      if (text == Text::Json) writeSharedJson(shown.outcome(), sink);
      if (text == Text::Report) {
        writeReport(shown.outcome(), shown.recipe, fixed ? fixed->sweep.get() : nullptr, task,
                    sink);
      }
      task.advance(0);
    });
    return true;
  });
}

void ShareMenu::saveAnalysis(bool withSweep, const fs::path& path) {
  write(path, [shown = Snapshot(document_), withSweep, path](Quantizer& quantizer, Task& task) {
    OutputFile file(path, true, protectedFilesOf(*shown.model));
    const auto sweep =
        withSweep ? sweepToSave(quantizer, shown.model, shown.recipe, task) : nullptr;
    quantscope::saveAnalysis(shown.outcome(), shown.recipe, sweep.get(), file, path, task);
    return true;
  });
}

}  // namespace quantscope
