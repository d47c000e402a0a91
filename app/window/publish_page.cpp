#include "app/window/publish_page.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDesktopServices>
#include <QGridLayout>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>
#include <algorithm>
#include <cmath>

#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/share/card_plot.h"
#include "widgets/share/text_table.h"

namespace quantscope {
namespace {

using PublishEnding = PublishQueue::Ending;

/// With no more digits than an estimate deserves.
QString roughDuration(double seconds) {
  const double minutes = seconds / 60;
  if (minutes < 1) return "less than a minute";
  if (minutes > 100) return "roughly " + countText(std::lround(minutes / 60), "hour");
  return "roughly " +
         countText(minutes < 12 ? std::lround(minutes) : 5 * std::lround(minutes / 5), "minute");
}

QStringList cellsOfFile(const PublishPreview::File& file, const QString& state) {
  const QString name = toQString(file.name);
  if (!file.published) {
    return {name, file.bytes > 0 ? "about " + bytesText(file.bytes) : "", "", "", state};
  }
  const std::optional<Quality>& quality = file.published->quality;
  return {name, bytesText(file.published->bytes),
          quality ? toQString(formatQuality(*quality)) : "not measured",
          quality && quality->perplexity ? QString::number(*quality->perplexity, 'f', 3) : "",
          state};
}

QString describePublished(const PublishedFile& file) {
  QString text = file.refinedTensors > 0 ? "Written, refined" : "Written";
  if (file.quality) text += " · " + toQString(verdictOf(*file.quality).title);
  return text;
}

QLineEdit* makePublishField(const char* name, const QString& title, const QString& toolTip) {
  auto* field = new QLineEdit;
  field->setObjectName(name);
  field->setAccessibleName(title);
  field->setToolTip(toolTip);
  return field;
}

}  // namespace

PublishPage::PublishPage(Document& document, PublishQueue& queue, QWidget* parent)
    : QWidget(parent),
      document_(document),
      queue_(queue),
      heading_(plainLabel({}, "heading")),
      files_(new TextTable(
          "publishFiles", "Files to publish",
          {{.heading = "File", .width = 48},
           {"Size", 14, true},
           {"Divergence", 18, true, "The measured KL divergence, or the cosine similarity."},
           {"Perplexity", 11, true},
           {.heading = "State", .width = 20}})),
      editing_(new QWidget),
      entry_(new QComboBox),
      remove_(makeButton("removeFile", "Remove",
                         "Take the selected files off the list. Nothing is deleted")),
      suggest_(makeButton("suggestFiles", "Use the suggested files", {}, "link")),
      form_(new QWidget),
      folder_(makePublishField("publishFolder", "Folder",
                               "It may hold an earlier publication of this model")),
      licence_(
          makePublishField("publishLicence", "Licence", "The Hub's identifier, as apache-2.0")),
      baseModel_(
          makePublishField("publishBaseModel", "Base model", "The original's name on the Hub")),
      refine_(new QCheckBox("Calibrate and refine")),
      tokens_(new QComboBox),
      unrefined_(wrappingLabel("warning")),
      remedy_(makeButton("publishRemedy", {}, {}, "link")),
      notes_(new QPlainTextEdit),
      plot_(new CardPlot),
      message_(wrappingLabel()),
      open_(makeButton("openPublished", "Open the folder", {})),
      replace_(makeButton("replacePublished", "Replace and go on", {})),
      publish_(makeButton("startPublishing", "Publish", {}, "primary")) {
  setLayout(inColumn(
      {{makeFiles(), 5}, {inRow({{makeForm(), 1}, {inCard({plot_}), 1}}, 6), 6}, makeFooter()}, 6));
  setFocusProxy(files_);
  heading_->setObjectName("publishHeading");
  connect(&queue, &PublishQueue::changed, this, &PublishPage::showQueue);
  connect(&queue, &PublishQueue::choicesReplaced, this, &PublishPage::showChoices);
  connect(&queue, &PublishQueue::refused, this,
          [this](const QString& message) { showMessage(message, true); });
  showChoices();
  showQueue();
}

void PublishPage::showEvent(QShowEvent* /*event*/) { queue_.setWatched(true); }

void PublishPage::hideEvent(QHideEvent* /*event*/) { queue_.setWatched(false); }

QWidget* PublishPage::makeFiles() {
  entry_->setObjectName("publishEntry");
  entry_->setAccessibleName("A file to add");
  entry_->setEditable(true);
  entry_->setInsertPolicy(QComboBox::NoInsert);
  entry_->setCompleter(nullptr);  // It would make Q4_K_M of Q4_K.
  entry_->lineEdit()->setPlaceholderText("A preset, a size (300 MB) or a limit (0.05 KL)");
  entry_->setMinimumWidth(fontMetrics().horizontalAdvance('0') * 46);
  QPushButton* add = makeButton("addFile", "Add", {});
  QPushButton* current =
      makeButton("addSetting", "Add the current setting",
                 "A file with the scheme and the rules that the other pages show");
  QBoxLayout* buttons = inRow({entry_, add, current, remove_, suggest_});
  buttons->insertStretch(4);
  editing_->setLayout(buttons);

  connect(add, &QPushButton::clicked, this, &PublishPage::addTyped);
  connect(entry_->lineEdit(), &QLineEdit::returnPressed, this, &PublishPage::addTyped);
  connect(entry_, &QComboBox::activated, this, &PublishPage::addTyped);
  connect(remove_, &QPushButton::clicked, this, &PublishPage::removeSelected);
  connect(current, &QPushButton::clicked, this,
          [this] { addEntry(entryOf(*document_.results().model(), document_.recipe())); });
  connect(suggest_, &QPushButton::clicked, this, [this] {
    PublishChoices choices = queue_.choices();
    choices.target.clear();
    queue_.setChoices(choices);
  });
  connect(files_->selectionModel(), &QItemSelectionModel::selectionChanged, this,
          &PublishPage::offerRemoving);
  auto* promise = new ElidedLabel("muted");
  promise->setText("They come with a model card. Nothing is uploaded.");
  return inCard({inRow({heading_, {promise, 1}}, 12), {files_, 1}, editing_});
}

QWidget* PublishPage::makeForm() {
  refine_->setObjectName("publishRefine");
  refine_->setToolTip("Choose the codes by error feedback, for better files of the same sizes");
  tokens_->setObjectName("publishTokens");
  tokens_->setAccessibleName("Calibration tokens");
  tokens_->setToolTip(
      "Of text that the model writes itself. More take longer, and refine a little better");
  tokens_->addItem("on the usual number of tokens", 0);
  for (const int tokens : {1024, 4096, 16'384, 131'072}) {
    tokens_->addItem("on " + countText(tokens, "token"), tokens);
  }
  unrefined_->setObjectName("publishUnrefined");
  notes_->setObjectName("publishNotes");
  notes_->setAccessibleName("Notes");
  notes_->setReadOnly(true);
  notes_->setMinimumHeight(2 * fontMetrics().height());
  setLook(notes_, "inset");
  QPushButton* browse = makeButton("browsePublishFolder", "Browse…", {});

  auto* fields = new QGridLayout(form_);
  fields->setContentsMargins(0, 0, 0, 0);
  for (QLineEdit* field : {folder_, licence_, baseModel_}) {
    const int row = fields->count() / 2;
    fields->addWidget(plainLabel(field->accessibleName()), row, 0);
    fields->addLayout(field == folder_ ? inRow({{field, 1}, browse}) : inRow({field}), row, 1);
    connect(field, &QLineEdit::textEdited, this, &PublishPage::takeForm);
  }
  fields->addLayout(inRow({refine_, {tokens_, 1}}), 3, 1);

  connect(refine_, &QCheckBox::clicked, this, &PublishPage::takeForm);
  connect(tokens_, &QComboBox::activated, this, &PublishPage::takeForm);
  connect(remedy_, &QPushButton::clicked, this, [this] { document_.showPage(Page::Quality); });
  connect(browse, &QPushButton::clicked, this, [this] {
    askForPath(*this, "Publish to", folder_->text(), QFileDialog::Directory,
               [this](const std::filesystem::path& path) {
                 folder_->setText(fromPath(path));
                 folder_->setModified(true);
                 takeForm();
               });
  });
  QBoxLayout* column = inColumn({form_, inRow({{unrefined_, 1}, remedy_}), {notes_, 1}});
  column->addStretch();
  return cardOf(column);
}

QLayout* PublishPage::makeFooter() {
  message_->setObjectName("publishMessage");
  connect(publish_, &QPushButton::clicked, this, [this] { queue_.start(); });
  connect(replace_, &QPushButton::clicked, this, [this] { queue_.start(true); });
  connect(open_, &QPushButton::clicked, this, [this] {
    QDesktopServices::openUrl(QUrl::fromLocalFile(queue_.outlook()->settled.folder));
  });
  QBoxLayout* row = inRow({{message_, 1}, open_, replace_, publish_});
  row->setContentsMargins(8, 0, 0, 4);
  return row;
}

void PublishPage::editFiles(const std::function<void(QStringList&)>& edit) {
  if (!queue_.outlook()) return;
  PublishChoices choices = queue_.choices();
  if (const PublishChoices& settled = queue_.outlook()->settled; choices.target != settled.target) {
    choices.target = settled.target;
    choices.files = settled.files;
  }
  edit(choices.files);
  choices.files.removeDuplicates();
  queue_.setChoices(choices);
}

void PublishPage::addEntry(const QString& entry) {
  if (queue_.isBusy()) return queue_.add(entry);
  editFiles([&](QStringList& files) { files << entry; });
}

void PublishPage::addTyped() {
  const QString text = entry_->currentText().trimmed();
  const Target* target = targetNamed(offeredFor_.toStdString());
  if (text.isEmpty() || !target) return;
  try {
    const Rung rung = parseRung(text.toStdString(), *target);
    addEntry(rung.preset.empty() ? text : toQString(rung.preset));
    entry_->setCurrentIndex(-1);
    entry_->clearEditText();
  } catch (const std::invalid_argument& error) {
    showMessage(toQString(error.what()), true);
  }
}

void PublishPage::removeSelected() {
  QModelIndexList rows = files_->selectionModel()->selectedRows();
  std::sort(rows.rbegin(), rows.rend());
  editFiles([&](QStringList& files) {
    for (const QModelIndex& row : rows) {
      if (row.row() < files.size()) files.removeAt(row.row());
    }
  });
}

void PublishPage::takeForm() {
  PublishChoices choices = queue_.choices();
  if (folder_->isModified()) choices.folder = folder_->text().trimmed();
  choices.licence = licence_->text().trimmed();
  choices.baseModel = baseModel_->text().trimmed();
  choices.refines = refine_->isChecked();
  choices.calibrationTokens = tokens_->currentData().toInt();
  queue_.setChoices(choices);
}

void PublishPage::showChoices() {
  const PublishChoices& choices = queue_.choices();
  folder_->setText(choices.folder);
  licence_->setText(choices.licence);
  baseModel_->setText(choices.baseModel);
  refine_->setChecked(choices.refines);
  tokens_->setCurrentIndex(
      std::max(0, tokens_->findData(static_cast<int>(choices.calibrationTokens))));
}

void PublishPage::showQueue() {
  const PublishQueue::Outlook outlook = queue_.outlook().value_or(PublishQueue::Outlook());
  const PublishPreview& preview = outlook.preview;
  const bool busy = queue_.isBusy();
  const PublishEnding ending = queue_.ending();
  showFiles(outlook);
  offerRungs(outlook.settled.target);
  heading_->setText(!outlook.runtimes.isEmpty() ? "Files for " + outlook.runtimes : "Files");
  // From a disabled control the keyboard would go to the settings.
  QWidget* focused = window()->focusWidget();
  const bool keepsFocus =
      focused == notes_ || (queue_.takesMore() && entry_->isAncestorOf(focused));
  if (busy && isAncestorOf(focused) && !keepsFocus) files_->setFocus();
  editing_->setEnabled((!busy || queue_.takesMore()) && queue_.outlook() && document_.isEditable());
  suggest_->setVisible(!busy);
  offerRemoving();
  form_->setEnabled(!busy);

  // Until the user names a folder, the field shows the usual one.
  if (queue_.choices().folder.isEmpty() && !folder_->isModified())
    folder_->setText(outlook.settled.folder);
  licence_->setPlaceholderText(preview.origin.licence.empty()
                                   ? "Not known. Type one, such as apache-2.0"
                                   : toQString(preview.origin.licence));
  baseModel_->setPlaceholderText(preview.origin.baseModel.empty()
                                     ? "Not known. Type its name on the Hub, org/name"
                                     : toQString(preview.origin.baseModel));
  offerRefining(preview);
  if (const QString notes = queue_.notes().join('\n'); notes != notes_->toPlainText())
    notes_->setPlainText(notes);
  notes_->setVisible(!queue_.notes().isEmpty());
  plot_->setDrawing(QByteArray::fromStdString(preview.plot), preview.whyNotRun.empty());

  const auto written =
      std::ranges::count_if(preview.files, [](auto& one) { return one.published.has_value(); });
  const std::int64_t missing = std::ssize(preview.files) - written;
  open_->setVisible(written > 0);
  replace_->setVisible(ending == PublishEnding::NeedsConsent);
  publish_->setEnabled(!busy && !preview.files.empty());
  publish_->setText(ending == PublishEnding::Stopped ? "Resume"
                    : missing > 0 || written == 0    ? "Publish " + countText(missing, "file")
                                                     : "Bring up to date");
  if (busy) {
    showMessage((queue_.activity().isEmpty() ? "Publishing" : queue_.activity()) +
                    "… The other pages can be used meanwhile.",
                false);
  } else if (!outlook.obstacle.isEmpty()) {
    showMessage(outlook.obstacle, true);
  } else if (ending != PublishEnding::None) {
    showMessage(queue_.message(), ending > PublishEnding::Stopped);
  } else {
    showMessage(missing > 0 ? "This takes " + roughDuration(preview.seconds) + " here." : "",
                false);
  }
}

void PublishPage::showFiles(const PublishQueue::Outlook& outlook) {
  std::vector<QStringList> rows;
  for (const PublishPreview::File& file : outlook.preview.files) {
    QString state = queue_.activityOf(toQString(file.name));
    if (state.isEmpty() && file.published) state = describePublished(*file.published);
    if (state.isEmpty() && queue_.isBusy()) state = "Waiting";
    rows.push_back(cellsOfFile(file, state));
  }
  // An entry that stands in the way must be there to be removed.
  if (!outlook.obstacle.isEmpty()) {
    for (const QString& entry : outlook.settled.files) {
      rows.push_back({entry.startsWith('{') ? "A setting of your own" : entry, "", "", "", ""});
    }
  }
  if (rows == shownRows_) return;  // The selection stays.
  shownRows_ = rows;
  files_->setRows(static_cast<int>(rows.size()), [rows](int row) { return rows[row]; });
}

/// Where the files cannot be refined, the reason takes the place of the choice.
void PublishPage::offerRefining(const PublishPreview& preview) {
  const QString whyNotRun = toQString(preview.whyNotRun).section(';', 0, 0);
  const bool mayRefine = whyNotRun.isEmpty() && !preview.awaitsCalibration;
  unrefined_->setText(
      preview.awaitsCalibration
          ? "To have the files refined, first click Calibrate, and choose pictures or sound for it."
          : "The files will be neither refined nor measured, as " + whyNotRun + '.');
  unrefined_->setVisible(!mayRefine);
  remedy_->setText(whyNotRun.contains("runner") ? "Install the runner…" : "Choose a folder…");
  remedy_->setVisible(whyNotRun.contains("runner") || whyNotRun.contains("pictures"));
  refine_->setVisible(mayRefine);
  tokens_->setEnabled(refine_->isChecked());
  tokens_->setVisible(mayRefine && document_.preparation().calibration.empty());
  tokens_->setItemText(0, "on " + countText(preview.usualTokens, "token") + " (usual here)");
}

void PublishPage::offerRemoving() {
  remove_->setEnabled(!queue_.isBusy() && files_->selectionModel()->hasSelection());
}

void PublishPage::offerRungs(const QString& name) {
  if (std::exchange(offeredFor_, name) == name && !name.isEmpty()) return;
  const Target* target = targetNamed(name.toStdString());
  entry_->clear();
  if (!target) return;
  for (const std::string_view text :
       target->presets.empty() ? std::span(target->candidates) : target->presets) {
    entry_->addItem(toQString(text));
  }
  entry_->setCurrentIndex(-1);
}

void PublishPage::showMessage(const QString& message, bool isWarning) {
  setLook(message_, isWarning ? "warning" : "");
  message_->setText(message);
}

}  // namespace quantscope
