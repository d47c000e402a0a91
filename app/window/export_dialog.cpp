#include "app/window/export_dialog.h"

#include <QApplication>
#include <QBoxLayout>
#include <QCheckBox>
#include <QClipboard>
#include <QComboBox>
#include <QDir>
#include <QGridLayout>
#include <QIcon>
#include <QMainWindow>
#include <QMessageBox>
#include <QPushButton>
#include <QStatusBar>
#include <utility>

#include "app/window/equivalent_command.h"
#include "app/window/export_card.h"
#include "app/window/export_path.h"
#include "app/window/export_wording.h"
#include "app/window/nearest_recipe.h"
#include "app/window/refine_actions.h"
#include "engine/export/proposal.h"
#include "engine/export/wording.h"
#include "engine/publish/names.h"
#include "engine/session/refine_request.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/settings/target_control.h"

namespace quantscope {
namespace {

using namespace export_wording;

int indexOf(const Target& target) { return static_cast<int>(&target - targetTable().data()); }

}  // namespace

ExportDialog::ExportDialog(Document& document, RefineActions& refinement, QualityMeter& meter,
                           const QString& folder, QMainWindow& window)
    : QDialog(&window),
      document_(document),
      refinement_(refinement),
      meter_(meter),
      inputs_(document.inputs()),
      form_(new QWidget),
      format_(new QComboBox),
      about_(wrappingLabel("muted")),
      pathLabel_(plainLabel()),
      path_(new ExportPath(folder)),
      refine_(
          new QCheckBox("&Refine: choose the codes by error feedback, where that is not done yet")),
      strict_(new QCheckBox("&Strict: refuse if any tensor falls back to another scheme")),
      trial_(new QCheckBox("&Trial: load the folder in transformers, and compare its outputs")),
      card_(new ExportCard),
      message_(wrappingLabel("warning")),
      progress_(new ProgressStrip),
      statusProgress_(new ProgressStrip),
      copy_(new QPushButton("Copy command")),
      cancel_(new QPushButton("Cancel")),
      export_(new QPushButton("Export")),
      replace_(new QPushButton("Replace")),
      nearest_(new QPushButton),
      measuring_(document.scheduler()),
      writer_(document, refinement, meter) {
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
  connect(path_, &ExportPath::chosen, this, &ExportDialog::followPath);
  connect(strict_, &QCheckBox::toggled, this, &ExportDialog::showReadiness);
  connect(export_, &QPushButton::clicked, this, [this] { write(false); });
  connect(replace_, &QPushButton::clicked, this, [this] { write(true); });
  connect(nearest_, &QPushButton::clicked, this, &ExportDialog::adoptNearest);
  connect(copy_, &QPushButton::clicked, this, &ExportDialog::copyCommand);
  watchMeasuring();
  watchWriting();
  proposeAnother();
}

void ExportDialog::watchMeasuring() {
  connect(progress_, &ProgressStrip::stopRequested, &measuring_, &RequestTracker::stop);
  connect(progress_, &ProgressStrip::resumeRequested, this, &ExportDialog::measure);
  connect(&measuring_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  connect(&measuring_, &RequestTracker::stopped, this,
          [this] { progress_->offerResume("Stopped"); });
  connect(&measuring_, &RequestTracker::failed, this, [this](const QString& message) {
    progress_->finish();
    if (!prepared_ && proposeAnother()) return;
    failedToMeasure_ = true;
    showMessage(message);
    if (prepared_ && toPath(path_->path()) != measuredFor_) measure();
  });
}

void ExportDialog::watchWriting() {
  statusProgress_->setObjectName("exporting");
  connect(this, &QDialog::finished, statusProgress_, &QObject::deleteLater);
  for (ProgressStrip* strip : {progress_, statusProgress_}) {
    connect(strip, &ProgressStrip::stopRequested, &writer_, &ExportWriter::stop);
    connect(&writer_, &ExportWriter::progressed, strip, &ProgressStrip::setProgress);
    connect(&writer_, &ExportWriter::interrupted, strip, &ProgressStrip::finish);
  }
  connect(&writer_, &ExportWriter::activityChanged, this, &ExportDialog::showActivity);
  connect(&writer_, &ExportWriter::interrupted, this, [this](const QString& why) {
    showMessage(why);
    enableControls();
    open();
  });
  connect(&writer_, &ExportWriter::written, this, [this](const ExportPlan& plan) {
    emit exported(QDir::cleanPath(path_->path()), plan.fileBytes, toQString(describeTrial(plan)));
    accept();
  });
}

void ExportDialog::done(int result) {
  measuring_.drop();
  writer_.drop();
  QDialog::done(result);
}

void ExportDialog::reject() {
  if (!writer_.isBusy()) return QDialog::reject();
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
  format_->setObjectName("format");
  format_->setAccessibleName("Format");
  refine_->setObjectName("refineFirst");
  strict_->setObjectName("strict");
  trial_->setObjectName("trial");
  trial_->setToolTip(plainToolTip(
      {"It needs the runner. Turn it off to write the folder untried, as --no-trial does."}));
  trial_->setChecked(true);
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
  connect(choose, &QPushButton::clicked, this,
          [this] { path_->browse(isFolder() ? "Name the new folder" : "Export to"); });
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

  QBoxLayout* buttons = inRow({copy_, progress_, cancel_, export_, replace_, nearest_});
  buttons->insertStretch(2);
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(20, 16, 20, 16);
  column->addWidget(form_);
  column->addWidget(card_, 1);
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
  return arrangement ? arrangement->isFolderAt(toPath(path_->path()))
                     : path_->extension().isEmpty();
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
  suggestName(toQString(format().extension));
  measure();
}

void ExportDialog::followPath() {
  const Target* implied = targetImpliedBy(toPath(path_->path()));
  const bool isProposed = !proposals_.empty();
  if (implied) proposals_.clear();
  // A format without an extension of its own may write files that have another's.
  if (implied && implied != &format() && (isProposed || !format().extension.empty())) {
    format_->setCurrentIndex(indexOf(*implied));
    path_->adoptExtension(toQString(implied->extension));
    followFormat();
  } else if (failedToMeasure_ || isPlanOutdated()) {
    measure();
  }
  showReadiness();
}

void ExportDialog::suggestName(const QString& extension) {
  const QString ending = format().extension.empty() ? '-' + toQString(format().name) : "";
  path_->suggest(suggestedName(*inputs_.model, recipe_) + ending, extension);
}

void ExportDialog::adoptNearest() {
  recipe_ = nearestRecipeFor(format(), recipe_).value().recipe;
  suggestName(path_->extension());
  measure();
  path_->setFocus();
}

bool ExportDialog::showRefusal() {
  if (const QString reason = modelRefusalText(format(), opened()); !reason.isEmpty()) {
    showMessage(reason);
    return true;
  }
  const std::optional<NearestRecipe> nearest = nearestRecipeFor(format(), recipe_);
  if (!nearest) return false;
  nearest_->setText(nearest->offer);
  showMessage(nearest->reason, Offer::NearestScheme);
  return true;
}

void ExportDialog::measure() {
  measuring_.drop();
  progress_->finish();
  failedToMeasure_ = false;
  plan_.reset();
  about_->setText(aboutText(format()));
  card_->clear();
  enableControls();
  const bool refused = showRefusal();
  card_->setVisible(!refused);  // The reason takes its place.
  if (refused) return;

  showMessage({});
  progress_->start("Measuring");
  measuredFor_ = prepared_ ? toPath(path_->path()) : std::filesystem::path();
  const ExportRequest request{{prepared_ ? prepared_ : inputs_.model, recipe_},
                              {measuredFor_, std::string(format().name)},
                              true};
  measuring_.start(Queue::Outputs, request, [this](ExportPlan plan) { showPlan(std::move(plan)); });
}

void ExportDialog::showPlan(ExportPlan plan) {
  progress_->finish();
  if (plan.runtimes.empty() && proposeAnother()) return;
  card_->showPlan(plan, recipe_);
  const Arrangement* arrangement = arrangementOf(*plan.model);
  if (arrangement && !prepared_) suggestName(toQString(arrangement->extension()));
  prepared_ = plan.model;
  plan_ = std::move(plan);
  if (isPlanOutdated()) measure();
  showReadiness();
}

bool ExportDialog::isPlanOutdated() const {
  return plan_ && arrangementOf(*plan_->model) &&
         toPath(path_->path()).extension() != measuredFor_.extension();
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
          {toPath(path_->path()), plan_->format, replace, strict_->isChecked()},
          false,
          trial_->isChecked() ? std::optional(meter_.host().options()) : std::nullopt};
}

/// Rules of the user's own need a file, which goes beside the export and replaces nothing.
void ExportDialog::copyCommand() try {
  ExportRequest request = requestToWrite(false);
  QString text = "Copied the command.";
  if (!recipe_.rules.empty() && !isPreset(*plan_->model, recipe_)) {
    const std::filesystem::path file = toPath(QDir::cleanPath(path_->path()) + ".recipe.json");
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
  const QFileInfo file(QDir::cleanPath(path_->path()));
  if (!replace && (isFolder() ? file.isDir() && !QDir(path_->path()).isEmpty() : file.isFile())) {
    showMessage(file.fileName() + " exists. Replace it, or give another name.", Offer::Replace);
    return;
  }

  showMessage({});
  hide();
  writer_.start(requestToWrite(replace), *plan_, refine_->isChecked());
}

void ExportDialog::showActivity(const QString& activity) {
  progress_->start(activity);
  statusProgress_->start(activity + ' ' + QFileInfo(QDir::cleanPath(path_->path())).fileName());
  enableControls();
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
  const bool writing = writer_.isBusy();
  form_->setEnabled(!writing);
  export_->setEnabled(plan_ && !writing && !path_->path().isEmpty() && !breaksStrictness());
  copy_->setEnabled(export_->isEnabled());
}

}  // namespace quantscope
