#include "app/window/export_dialog.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QDir>
#include <QFileDialog>
#include <QLineEdit>
#include <QPushButton>
#include <QRegularExpression>
#include <utility>

#include "widgets/common/figure.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

using Lane = Bridge::Lane;

QString suggestedName(const Model& model, const Recipe& recipe) {
  static const QRegularExpression kUnsafe(R"([^\w.+-]+)",
                                          QRegularExpression::UseUnicodePropertiesOption);
  QString title = toQString(model.catalogue().title).section('/', -1);
  if (const Target* format = targetImpliedBy(toPath(title))) {
    if (title.endsWith(toQString(format->extension))) title.chop(std::ssize(format->extension));
  }
  QString name = title + ' ' + toQString(shortName(recipe.defaultScheme)).remove("=…");
  return name.replace(kUnsafe, "-");
}

}  // namespace

ExportDialog::ExportDialog(Bridge& bridge, std::shared_ptr<const Model> model, Recipe recipe,
                           const QString& folder, QWidget* parent)
    : QDialog(parent),
      bridge_(bridge),
      model_(std::move(model)),
      recipe_(std::move(recipe)),
      size_(new Figure("fileSize", "File size", "The exact size, headers included.", 1.7)),
      facts_(wrappingLabel("muted")),
      form_(new QWidget),
      format_(new QComboBox),
      path_(new QLineEdit),
      message_(wrappingLabel("warning")),
      progress_(new ProgressStrip),
      export_(new QPushButton("Export")),
      replace_(new QPushButton("Replace")) {
  setWindowTitle("Export");
  for (const Target& offered : targetTable()) {
    format_->addItem(toQString(offered.name) + " (" + toQString(offered.extension) + ')');
    format_->setItemData(format_->count() - 1, toQString(offered.summary), Qt::ToolTipRole);
  }
  path_->setText(
      QDir(folder).filePath(suggestedName(*model_, recipe_) + toQString(format().extension)));
  layOut();

  connect(format_, &QComboBox::activated, this, &ExportDialog::followFormat);
  connect(path_, &QLineEdit::textChanged, this, &ExportDialog::followPath);
  connect(export_, &QPushButton::clicked, this, [this] { write(false); });
  connect(replace_, &QPushButton::clicked, this, [this] { write(true); });
  connect(progress_, &ProgressStrip::stopRequested, this, [this] {
    bridge_.stop(Lane::ExportSize);
    bridge_.stop(Lane::Export);
  });
  connect(progress_, &ProgressStrip::resumeRequested, this, &ExportDialog::measure);
  measure();
}

void ExportDialog::done(int result) {
  bridge_.drop(Lane::ExportSize);
  bridge_.drop(Lane::Export);
  QDialog::done(result);
}

void ExportDialog::layOut() {
  format_->setObjectName("format");
  format_->setAccessibleName("Format");
  path_->setObjectName("path");
  path_->setAccessibleName("File");
  message_->setObjectName("exportMessage");
  export_->setObjectName("write");
  replace_->setObjectName("replace");
  setLook(export_, "primary");
  setLook(replace_, "primary");
  export_->setDefault(true);
  replace_->setAutoDefault(false);  // A second Enter must not answer the question.
  auto* choose = new QPushButton("Browse…");
  auto* cancel = new QPushButton("Cancel");
  choose->setAutoDefault(false);
  cancel->setAutoDefault(false);
  cancel->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Preferred);
  connect(choose, &QPushButton::clicked, this, &ExportDialog::browse);
  connect(cancel, &QPushButton::clicked, this, &QDialog::reject);

  auto* file = new QHBoxLayout;
  file->addWidget(path_, 1);
  file->addWidget(choose);
  auto* fields = new QVBoxLayout(form_);
  fields->setContentsMargins(0, 8, 0, 0);
  fields->setSpacing(4);
  fields->addWidget(plainLabel("Format", "muted"));
  fields->addWidget(format_);
  fields->addSpacing(6);
  fields->addWidget(plainLabel("File", "muted"));
  fields->addLayout(file);

  auto* buttons = new QHBoxLayout;
  buttons->addWidget(progress_);
  buttons->addStretch();
  buttons->addWidget(cancel);
  buttons->addWidget(export_);
  buttons->addWidget(replace_);
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(20, 16, 20, 16);
  column->addWidget(size_);
  column->addWidget(facts_);
  column->addWidget(form_);
  column->addWidget(message_, 1);
  column->addLayout(buttons);
  message_->setMinimumHeight(3 * fontMetrics().height());
  setMinimumWidth(fontMetrics().horizontalAdvance('0') * 76);
  path_->setFocus();
}

const Target& ExportDialog::format() const {
  return targetTable()[static_cast<std::size_t>(format_->currentIndex())];
}

QString ExportDialog::path() const {
  const QString typed = path_->text().trimmed();
  return typed.startsWith("~/") ? QDir::homePath() + typed.mid(1) : typed;
}

void ExportDialog::followFormat() {
  std::filesystem::path file = toPath(path_->text());
  if (targetImpliedBy(file)) path_->setText(fromPath(file.replace_extension(format().extension)));
  measure();
}

void ExportDialog::followPath() {
  if (sized_) showMessage({});
  const Target* implied = targetImpliedBy(toPath(path()));
  if (implied && implied->name != format().name) {
    format_->setCurrentIndex(static_cast<int>(implied - targetTable().data()));
    measure();
  }
  enableControls();
}

void ExportDialog::browse() {
  auto* dialog = new QFileDialog(this, "Export to", path());
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setOption(QFileDialog::DontConfirmOverwrite);  // Export asks.
  dialog->setDefaultSuffix(toQString(format().extension));
  connect(dialog, &QFileDialog::fileSelected, path_, &QLineEdit::setText);
  dialog->open();
}

void ExportDialog::measure() {
  sized_ = false;
  size_->setValue(size_->value(), true, size_->detail());
  showMessage({});
  progress_->start("Measuring");
  bridge_.follow(
      Lane::ExportSize, bridge_.scheduler().sizeExport(model_, recipe_, std::string(format().name)),
      onEvents([this](event::Progressed& event) { progress_->setProgress(event.progress); },
               [this](event::ExportSized& event) { showPlan(event.plan); },
               [this](event::Stopped&) { progress_->offerResume("Stopped"); },
               [this](event::Failed& failure) {
                 progress_->finish();
                 size_->setValue("–", true);
                 showMessage(toQString(failure.message));
               }));
  enableControls();
}

void ExportDialog::showPlan(const ExportPlan& plan) {
  sized_ = true;
  progress_->finish();
  size_->setValue(bytesText(plan.fileBytes), false, countText(plan.fileBytes, "byte"));
  const Totals& totals = plan.totals;
  QString facts = countText(static_cast<std::int64_t>(totals.quantizedTensors)) + " of " +
                  countText(std::ssize(plan.results), "tensor") + " quantized";
  if (totals.quantizedTensors > 0) {
    facts += QString(" · %1 · %2 bits per weight · SQNR %3")
                 .arg(toQString(shortName(recipe_.defaultScheme)),
                      QString::number(totals.bitsPerWeight, 'f', 2), sqnrText(totals.statistics));
  }
  if (totals.fallbackTensors > 0) {
    facts += " · " + countText(static_cast<std::int64_t>(totals.fallbackTensors), "fall-back");
  }
  if (totals.tensorsWithWarnings > 0) {
    facts += " · " + countText(static_cast<std::int64_t>(totals.tensorsWithWarnings)) + " flagged";
  }
  facts_->setText(facts);
  enableControls();
}

void ExportDialog::write(bool replace) {
  const QFileInfo file(path());
  if (!replace && file.isFile()) {
    showMessage(file.fileName() + " exists. Replace it, or give another name.", true);
    return;
  }

  const auto end = [this](const QString& message) {
    progress_->finish();
    showMessage(message);
    enableControls();
  };
  const Destination target{toPath(path()), std::string(format().name), replace};
  bridge_.follow(
      Lane::Export, bridge_.scheduler().exportModel(model_, recipe_, target),
      onEvents([this](event::Progressed& event) { progress_->setProgress(event.progress); },
               [this](event::Exported& event) {
                 emit exported(fromPath(event.path), event.bytes);
                 accept();
               },
               [end](event::Stopped&) { end("Stopped. Nothing was written."); },
               [end](event::Failed& failure) { end(toQString(failure.message)); }));
  showMessage({});
  progress_->start("Writing");
  enableControls();
}

void ExportDialog::showMessage(const QString& message, bool offerReplace) {
  message_->setText(message);
  replace_->setVisible(offerReplace);
  export_->setVisible(!offerReplace);
}

void ExportDialog::enableControls() {
  const bool writing = bridge_.isBusy(Lane::Export);
  form_->setEnabled(!writing);
  export_->setEnabled(sized_ && !writing && !path().isEmpty());
}

}  // namespace quantscope
