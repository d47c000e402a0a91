#include "app/window/export_dialog.h"

#include <QApplication>
#include <QBoxLayout>
#include <QCheckBox>
#include <QClipboard>
#include <QComboBox>
#include <QDir>
#include <QFileDialog>
#include <QGridLayout>
#include <QIcon>
#include <QLineEdit>
#include <QMainWindow>
#include <QMessageBox>
#include <QPushButton>
#include <QStatusBar>
#include <algorithm>
#include <utility>
#include <variant>

#include "app/window/equivalent_command.h"
#include "app/window/export_wording.h"
#include "app/window/refine_actions.h"
#include "engine/export/proposal.h"
#include "engine/export/wording.h"
#include "engine/publish/names.h"
#include "engine/session/refine_request.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/readout.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/settings/target_control.h"
#include "widgets/share/deviation_table.h"

namespace quantscope {
namespace {

using namespace export_wording;

std::vector<OptionalScheme*> choicesOf(Recipe& recipe) {
  std::vector<OptionalScheme*> choices{&recipe.defaultScheme};
  for (Recipe::Rule& rule : recipe.rules) choices.push_back(&rule.scheme);
  return choices;
}

int indexOf(const Target& target) { return static_cast<int>(&target - targetTable().data()); }

}  // namespace

ExportDialog::ExportDialog(Document& document, RefineActions& refinement, QualityMeter& meter,
                           const QString& folder, QMainWindow& window)
    : QDialog(&window),
      document_(document),
      refinement_(refinement),
      meter_(meter),
      inputs_(document.inputs()),
      folder_(folder),
      size_(
          new FigureReadout("fileSize", "Size on disk", "The exact size, headers included.", 1.7)),
      runtimes_(plainLabel({}, "heading")),
      facts_(wrappingLabel("muted")),
      form_(new QWidget),
      format_(new QComboBox),
      about_(wrappingLabel("muted")),
      pathLabel_(plainLabel()),
      path_(new QLineEdit),
      refine_(
          new QCheckBox("&Refine: choose the codes by error feedback, where that is not done yet")),
      strict_(new QCheckBox("&Strict: refuse if any tensor falls back to another scheme")),
      trial_(new QCheckBox("&Trial: load the folder in transformers, and compare its outputs")),
      deviationsLabel_(plainLabel({}, "heading")),
      deviations_(new DeviationTable),
      message_(wrappingLabel("warning")),
      progress_(new ProgressStrip),
      statusProgress_(new ProgressStrip),
      copy_(new QPushButton("Copy command")),
      cancel_(new QPushButton("Cancel")),
      export_(new QPushButton("Export")),
      replace_(new QPushButton("Replace")),
      nearest_(new QPushButton),
      measuring_(document.scheduler()),
      writing_(document.scheduler()) {
  setWindowTitle("Export");
  window.statusBar()->addPermanentWidget(statusProgress_);
  for (const Target& offered : targetTable()) format_->addItem(itemText(offered, opened()));
  if (const Target* first = document.target()) {
    proposals_ = {first};
  } else {
    proposals_ = formatsToPropose(opened(), inputs_.recipe);
    proposals_.push_back(&targetTable().front());
  }
  nameControls();
  layOut();
  offerRefining();

  connect(format_, &QComboBox::activated, this, [this] {
    proposals_.clear();
    followFormat();
  });
  connect(path_, &QLineEdit::textEdited, this, &ExportDialog::followPath);
  connect(strict_, &QCheckBox::toggled, this, &ExportDialog::showReadiness);
  connect(export_, &QPushButton::clicked, this, [this] { write(false); });
  connect(replace_, &QPushButton::clicked, this, [this] { write(true); });
  connect(nearest_, &QPushButton::clicked, this, &ExportDialog::adoptNearest);
  connect(copy_, &QPushButton::clicked, this, &ExportDialog::copyCommand);
  watchRequests();
  connect(progress_, &ProgressStrip::resumeRequested, this, &ExportDialog::measure);
  proposeAnother();
}

void ExportDialog::watchRequests() {
  statusProgress_->setObjectName("exporting");
  connect(this, &QDialog::finished, statusProgress_, &QObject::deleteLater);
  connect(statusProgress_, &ProgressStrip::stopRequested, &writing_, &RequestTracker::stop);
  connect(&writing_, &RequestTracker::progressed, statusProgress_, &ProgressStrip::setProgress);
  for (RequestTracker* tracker : {&measuring_, &writing_}) {
    connect(progress_, &ProgressStrip::stopRequested, tracker, &RequestTracker::stop);
    connect(tracker, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  }
  connect(&measuring_, &RequestTracker::stopped, this,
          [this] { progress_->offerResume("Stopped"); });
  connect(&measuring_, &RequestTracker::failed, this, [this](const QString& message) {
    progress_->finish();
    if (!prepared_ && proposeAnother()) return;
    failedToMeasure_ = true;
    showMessage(message);
    if (prepared_ && toPath(path()) != measuredFor_) measure();
  });
  const auto end = [this](const QString& message) {
    progress_->finish();
    statusProgress_->finish();
    meter_.resumeAfter(QualityMeter::Work::Trial);
    showMessage(message);
    enableControls();
    open();
  };
  connect(&writing_, &RequestTracker::progressed, this, [this](Progress progress) {
    if (progress.done == progress.total && !refining_ && isFolder() && trial_->isChecked())
      showActivity("Trying the export");
  });
  connect(&writing_, &RequestTracker::stopped, this,
          [end] { end("Stopped. Nothing was written."); });
  connect(&writing_, &RequestTracker::failed, this, end);
}

void ExportDialog::done(int result) {
  measuring_.drop();
  writing_.drop();
  meter_.resumeAfter(QualityMeter::Work::Trial);
  QDialog::done(result);
}

void ExportDialog::reject() {
  if (!writing_.isBusy()) return QDialog::reject();
  auto* question =
      new QMessageBox(QMessageBox::Warning, "Stop the export?",
                      "The export is still being written. Stopping leaves nothing of it.",
                      QMessageBox::NoButton, this);
  question->setAttribute(Qt::WA_DeleteOnClose);
  question->setIconPixmap(QIcon(":/icons/warning.svg").pixmap(32));
  const QPushButton* stop = question->addButton("Stop", QMessageBox::DestructiveRole);
  question->setDefaultButton(question->addButton("Keep writing", QMessageBox::RejectRole));
  connect(stop, &QPushButton::clicked, this, [this] { done(Rejected); }, Qt::QueuedConnection);
  connect(this, &QDialog::finished, question, &QDialog::reject);
  question->open();
}

void ExportDialog::nameControls() {
  runtimes_->setObjectName("exportRuntimes");
  format_->setObjectName("format");
  format_->setAccessibleName("Format");
  path_->setObjectName("path");
  refine_->setObjectName("refineFirst");
  strict_->setObjectName("strict");
  trial_->setObjectName("trial");
  trial_->setToolTip(plainToolTip(
      {"It needs the runner. Turn it off to write the folder untried, as --no-trial does."}));
  trial_->setChecked(true);
  facts_->setObjectName("exportFacts");
  message_->setObjectName("exportMessage");
  copy_->setObjectName("copyExportCommand");
  copy_->setToolTip("Copy the command line that makes this export");
  copy_->setAutoDefault(false);
  cancel_->setObjectName("cancel");
  export_->setObjectName("write");
  replace_->setObjectName("replace");
  nearest_->setObjectName("nearest");
  for (QPushButton* button : {export_, replace_, nearest_}) setLook(button, "primary");
  export_->setDefault(true);
  replace_->setAutoDefault(false);  // A second Enter must not answer the question.
  nearest_->setAutoDefault(false);
}

void ExportDialog::layOut() {
  auto* choose = new QPushButton("Browse…");
  choose->setAutoDefault(false);
  cancel_->setAutoDefault(false);
  cancel_->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Preferred);
  connect(choose, &QPushButton::clicked, this, &ExportDialog::browse);
  connect(cancel_, &QPushButton::clicked, this, &QDialog::reject);

  auto* fields = new QGridLayout(form_);
  fields->setContentsMargins(0, 0, 0, 6);
  fields->addWidget(plainLabel("Format"), 0, 0);
  fields->addWidget(format_, 0, 1, 1, 2);
  fields->addWidget(about_, 1, 1, 1, 2);
  fields->addWidget(pathLabel_, 2, 0);
  fields->addWidget(path_, 2, 1);
  fields->addWidget(choose, 2, 2);
  fields->addWidget(refine_, 3, 1, 1, 2);
  fields->addWidget(strict_, 4, 1, 1, 2);
  fields->addWidget(trial_, 5, 1, 1, 2);
  fields->setColumnStretch(1, 1);

  QBoxLayout* plan = inColumn({size_, runtimes_, facts_, deviationsLabel_, {deviations_, 1}});
  plan->insertSpacing(3, 6);

  QBoxLayout* buttons = inRow({copy_, progress_, cancel_, export_, replace_, nearest_});
  buttons->insertStretch(2);
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(20, 16, 20, 16);
  column->addWidget(form_);
  planCard_ = cardOf(plan);
  column->addWidget(planCard_, 1);
  column->addWidget(message_);
  column->addStretch();
  column->addLayout(buttons);
  message_->setMinimumHeight(2 * fontMetrics().height());
  setMinimumWidth(fontMetrics().horizontalAdvance('0') * 76);
  resize(fontMetrics().horizontalAdvance('0') * 136, fontMetrics().height() * 36);
  format_->setFocus();
}

const Target& ExportDialog::format() const {
  return targetTable()[static_cast<std::size_t>(format_->currentIndex())];
}

const Catalogue& ExportDialog::opened() const { return inputs_.model->opened().catalogue(); }

bool ExportDialog::isFolder() const {
  const Arrangement* arrangement = prepared_ ? arrangementOf(*prepared_) : nullptr;
  return arrangement ? arrangement->isFolderAt(toPath(path())) : extension_.isEmpty();
}

QString ExportDialog::path() const {
  const QString typed = path_->text().trimmed();
  return typed.startsWith("~/") ? QDir::homePath() + typed.mid(1) : typed;
}

bool ExportDialog::proposeAnother() {
  if (proposals_.empty()) return false;
  format_->setCurrentIndex(indexOf(*proposals_.front()));
  proposals_.erase(proposals_.begin());
  followFormat();
  return true;
}

void ExportDialog::followFormat() {
  recipe_ = withCounterparts(inputs_.recipe, format());
  prepared_.reset();
  useExtension(toQString(format().extension));
  measure();
}

void ExportDialog::followPath() {
  const Target* implied = targetImpliedBy(toPath(path()));
  const bool isProposed = !proposals_.empty();
  if (implied) proposals_.clear();
  // A format without an extension of its own may write files that have another's.
  if (implied && implied != &format() && (isProposed || !format().extension.empty())) {
    format_->setCurrentIndex(indexOf(*implied));
    extension_ = toQString(implied->extension);
    followFormat();
  } else if (failedToMeasure_ || isPlanOutdated()) {
    measure();
  }
  showReadiness();
}

/// A name that the user has typed stays, but for an extension that belongs to another format.
void ExportDialog::useExtension(const QString& extension) {
  const QString before = std::exchange(extension_, extension);
  QString text = path_->text();
  if (text == suggestion_) {
    const QString ending = format().extension.empty() ? '-' + toQString(format().name) : "";
    suggestion_ =
        QDir(folder_).filePath(suggestedName(*inputs_.model, recipe_) + ending + extension);
    path_->setText(suggestion_);
  } else if (before != extension && !text.isEmpty()) {
    if (text.endsWith(before, Qt::CaseInsensitive)) text.chop(before.size());
    path_->setText(text.endsWith(extension, Qt::CaseInsensitive) ? text : text + extension);
  }
}

void ExportDialog::browse() {
  auto* dialog = new QFileDialog(this, isFolder() ? "Name the new folder" : "Export to", path());
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setOption(QFileDialog::DontConfirmOverwrite);  // Export asks.
  dialog->setDefaultSuffix(extension_);
  connect(dialog, &QFileDialog::fileSelected, this, [this](const QString& chosen) {
    path_->setText(chosen);
    followPath();
  });
  dialog->open();
}

void ExportDialog::adoptNearest() {
  for (OptionalScheme* scheme : choicesOf(recipe_)) {
    if (*scheme) *scheme = nearestAccepted(format(), **scheme);
  }
  useExtension(extension_);
  measure();
  path_->setFocus();
}

bool ExportDialog::showRefusal() {
  if (const QString reason = modelRefusalText(format(), opened()); !reason.isEmpty()) {
    showMessage(reason);
    return true;
  }
  QStringList nearest;
  QString message;
  for (const OptionalScheme* scheme : choicesOf(recipe_)) {
    const std::string reason = *scheme ? format().refusal(**scheme) : "";
    if (reason.empty()) continue;
    nearest << toQString(shortName(nearestAccepted(format(), **scheme)));
    if (!message.isEmpty()) continue;
    message = QString("%1 cannot hold %2: %3.")
                  .arg(toQString(format().name), toQString(shortName(*scheme)), toQString(reason));
  }
  if (nearest.isEmpty()) return false;
  nearest.removeDuplicates();
  nearest_->setText(nearest.size() == 1 ? "Use " + nearest.first() : "Use the nearest schemes");
  showMessage(message + " The nearest that it can: " + nearest.join(", ") + '.',
              Offer::NearestScheme);
  return true;
}

void ExportDialog::measure() {
  measuring_.drop();
  progress_->finish();
  failedToMeasure_ = false;
  plan_.reset();
  about_->setText(aboutText(format()));
  size_->setValue("–", true);
  runtimes_->clear();
  facts_->clear();
  deviationsLabel_->clear();
  deviations_->clear();
  enableControls();
  const bool refused = showRefusal();
  planCard_->setVisible(!refused);  // The reason takes its place.
  if (refused) return;

  showMessage({});
  progress_->start("Measuring");
  measuredFor_ = prepared_ ? toPath(path()) : std::filesystem::path();
  const ExportRequest request{{prepared_ ? prepared_ : inputs_.model, recipe_},
                              {measuredFor_, std::string(format().name)},
                              true};
  measuring_.start(Queue::Outputs, request, [this](ExportPlan plan) { showPlan(std::move(plan)); });
}

void ExportDialog::showPlan(ExportPlan plan) {
  progress_->finish();
  if (plan.runtimes.empty() && proposeAnother()) return;
  size_->setValue(bytesText(plan.fileBytes), false, countText(plan.fileBytes, "byte"));
  runtimes_->setText(toQString(describeRuntimes(plan)));
  facts_->setText(factsText(plan, recipe_));
  deviationsLabel_->setText(deviationsText(plan));
  deviations_->showPlan(plan);
  const Arrangement* arrangement = arrangementOf(*plan.model);
  if (arrangement && !prepared_) useExtension(toQString(arrangement->extension()));
  prepared_ = plan.model;
  plan_ = std::move(plan);
  if (isPlanOutdated()) measure();
  showReadiness();
}

bool ExportDialog::isPlanOutdated() const {
  return plan_ && arrangementOf(*plan_->model) &&
         toPath(path()).extension() != measuredFor_.extension();
}

bool ExportDialog::breaksStrictness() const {
  return strict_->isChecked() && plan_ && plan_->totals.fallbackTensors > 0;
}

void ExportDialog::offerRefining() {
  const bool calibrated = !inputs_.model->preparation.calibration.empty();
  const std::string obstacle = calibrated ? whyNotRefinable(*inputs_.model) : "";
  refine_->setVisible(calibrated);
  refine_->setEnabled(obstacle.empty());
  refine_->setChecked(calibrated && obstacle.empty() && !refinement_.isDeclined());
  refine_->setToolTip(plainToolTip(
      {obstacle.empty() ? "Turn it off to round every tensor plainly, as --rounding nearest does."
                        : capitalized(toQString(obstacle)) + '.'}));
}

ExportRequest ExportDialog::requestToWrite(bool replace) const {
  return {{plan_->model, recipe_, inputs_.recipeFile},
          {toPath(path()), plan_->format, replace, strict_->isChecked()},
          false,
          trial_->isChecked() ? std::optional(meter_.host().options()) : std::nullopt};
}

/// Rules of the user's own need a file, which goes beside the export and replaces nothing.
void ExportDialog::copyCommand() try {
  ExportRequest request = requestToWrite(false);
  QString text = "Copied the command.";
  if (!recipe_.rules.empty() && !isPreset(*plan_->model, recipe_)) {
    const std::filesystem::path file = toPath(QDir::cleanPath(path()) + ".recipe.json");
    if (std::error_code ignored; !exists(file, ignored) || loadRecipe(file) != recipe_) {
      saveSetting({recipe_}, file, false);
    }
    request.inputs.recipeFile = file;
    text += " It reads the rules from " + fromPath(file.filename()) + '.';
  }
  QApplication::clipboard()->setText(
      QString::fromStdString(equivalentCommand(document_, request, refine_->isChecked())));
  showMessage(text);
  setLook(message_, "muted");
} catch (const FileError& error) {
  showMessage(toQString(error.what()).section(';', 0, 0));
}

void ExportDialog::write(bool replace) {
  const QFileInfo file(QDir::cleanPath(path()));
  if (!replace && (isFolder() ? file.isDir() && !QDir(path()).isEmpty() : file.isFile())) {
    showMessage(file.fileName() + " exists. Replace it, or give another name.", Offer::Replace);
    return;
  }

  const ExportRequest request = requestToWrite(replace);
  showMessage({});
  hide();
  if (!refine_->isChecked()) return makeRoomAndWrite(request, plan_->results);
  if (!refinement_.covers(plan_->model, recipe_)) return refineAndWrite(request);
  makeRoomAndWrite(request, document_.refined()->inPlaceOf(*plan_->model, plan_->results));
}

void ExportDialog::refineAndWrite(const ExportRequest& request) {
  refinement_.stop();  // This one goes on from its tensors.
  refining_ = true;
  writing_.start(
      Queue::Network,
      [request, refine = refinement_.requestFor(plan_->model, recipe_)](Quantizer& quantizer,
                                                                        Task& task) {
        request.checkDestination();
        return refine(quantizer, task);
      },
      [this, request](const RefineResult& result) {
        refinement_.adopt(result);
        makeRoomAndWrite(request, result.analysis.results);
      });
  showActivity("Refining");
}

/// A trial has a runner of its own. An empty request tells when the window's has ended.
void ExportDialog::makeRoomAndWrite(const ExportRequest& request,
                                    const std::vector<ResultPointer>& results) {
  const bool isTried = trial_->isChecked() && isFolder() && meter_.host().isInstalled() &&
                       std::ranges::count(plan_->runtimes, "transformers") > 0;
  if (!isTried) return writeWith(request, results);
  meter_.pauseFor(QualityMeter::Work::Trial);
  writing_.start(
      Queue::Network, [](Task&) { return std::monostate(); },
      [this, request, results](std::monostate) { writeWith(request, results); });
  showActivity("Waiting for the runner");
}

/// The quantizer prefers refined tensors only while it writes them, however that ends.
void ExportDialog::writeWith(const ExportRequest& request,
                             const std::vector<ResultPointer>& results) {
  refining_ = false;
  writing_.start(
      Queue::Outputs,
      [request, results](Quantizer& quantizer, Task& task) {
        quantizer.prefer(request.inputs.model, results);
        return request(quantizer, task);
      },
      [this, written = QDir::cleanPath(path())](const ExportPlan& plan) {
        finishWriting(written, plan);
      });
  document_.scheduler().submit(
      Queue::Outputs,
      [model = request.inputs.model, plain = plan_->results](Quantizer& quantizer, Task&) {
        quantizer.prefer(model, plain);
        return std::monostate();
      },
      [](std::monostate) {});
  showActivity("Writing");
}

void ExportDialog::showActivity(const QString& activity) {
  progress_->start(activity);
  statusProgress_->start(activity + ' ' + QFileInfo(QDir::cleanPath(path())).fileName());
  enableControls();
}

void ExportDialog::finishWriting(const QString& path, const ExportPlan& plan) {
  emit exported(path, plan.fileBytes, toQString(describeTrial(plan)));
  accept();
}

void ExportDialog::showMessage(const QString& message, Offer offer) {
  setLook(message_, "warning");
  message_->setText(message);
  export_->setVisible(offer == Offer::None);
  replace_->setVisible(offer == Offer::Replace);
  nearest_->setVisible(offer == Offer::NearestScheme);
}

void ExportDialog::showReadiness() {
  if (!plan_) return;
  showMessage(breaksStrictness()
                  ? "A strict export allows no fall-back. Give the tensors listed first a scheme "
                    "that fits them, or turn Strict off."
                  : "");
  enableControls();
}

void ExportDialog::enableControls() {
  pathLabel_->setText(isFolder() ? "Folder" : "File");
  path_->setAccessibleName(pathLabel_->text());
  trial_->setVisible(isFolder());
  const bool writing = writing_.isBusy();
  form_->setEnabled(!writing);
  export_->setEnabled(plan_ && !writing && !path().isEmpty() && !breaksStrictness());
  copy_->setEnabled(export_->isEnabled());
}

}  // namespace quantscope
