#include "app/window/rival_panel.h"

#include <QDropEvent>
#include <QHeaderView>
#include <QJsonArray>
#include <QMimeData>
#include <QPushButton>
#include <QTreeWidget>
#include <algorithm>
#include <utility>

#include "app/window/kept_figures.h"
#include "engine/analysis/meters/measure.h"
#include "engine/planner/wording.h"
#include "engine/session/evaluate_request.h"
#include "engine/session/rival_request.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr auto kRivalsState = "rivals";
constexpr std::size_t kMostRivals = 8;
constexpr int kRivalsInSight = 4;
constexpr auto kRivalsHint =
    "Drop someone's quantized file of this model on the plot, or add it here. It appears at its "
    "size, with its measured divergence.";

QString nameOfRival(const std::filesystem::path& path) {
  return toQString((path.has_filename() ? path : path.parent_path()).filename().string());
}

QString nameOfFigure(const Quality& quality) {
  return quality.figure == Figure::Kl ? "KL" : "Cosine";
}

QString textOfFigure(const Quality& quality) {
  return toQString(formatDivergence(quality.figure, quality.divergence));
}

QString describeMixture(const RivalFile& file) {
  constexpr qsizetype kMostNamed = 5;
  QStringList parts;
  for (const Plan::Part& part : file.mixture) {
    parts << toQString(part.scheme) + " × " + countText(part.tensors);
  }
  return parts.mid(0, kMostNamed).join(", ") + (parts.size() > kMostNamed ? " and others" : "");
}

}  // namespace

RivalPanel::RivalPanel(Document& document, QualityMeter& meter)
    : document_(document),
      meter_(meter),
      list_(new QTreeWidget),
      mixture_(wrappingLabel("muted")),
      verdict_(wrappingLabel()),
      add_(makeButton("addRival", "Add a file…", "A quantization of this model", "small")),
      remove_(makeButton("removeRival", "Remove", "Take it off the plot. The file stays", "small")),
      pin_(makeButton("pinRival", "Pin as A", "Compare each tensor with this file's")),
      use_(makeButton("useRival", "Use its mixture", "Give each tensor this file's scheme")),
      beat_(makeButton("beatRival", "Beat it",
                       "Calibrate if need be, plan for this file's size, and refine")),
      progress_(new ProgressStrip) {
  setObjectName("rivalPanel");
  layOut();
  watchDocument();
  connect(add_, &QPushButton::clicked, this, [this] {
    askForPath(*this, "Add a quantized file of this model", {}, QFileDialog::ExistingFile,
               [this](const std::filesystem::path& path) { add(path); });
  });
  connect(remove_, &QPushButton::clicked, this, &RivalPanel::removeChosen);
  connect(pin_, &QPushButton::clicked, this,
          [this] { document_.pinFile(chosen()->path, *chosen()->file); });
  connect(use_, &QPushButton::clicked, this,
          [this] { emit mixtureChosen(Recipe(chosen()->file->recipe)); });
  connect(beat_, &QPushButton::clicked, this,
          [this] { emit challenged(chosen()->file->budgetFor(*document_.results().model())); });
  connect(list_, &QTreeWidget::currentItemChanged, this, &RivalPanel::showChosen);
  connect(&working_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  connect(&working_, &RequestTracker::failed, this, &RivalPanel::fail);
  connect(progress_, &ProgressStrip::stopRequested, this,
          [this] { fail("Measuring it was stopped. Add it again to go on."); });
  restore();
}

void RivalPanel::layOut() {
  list_->setObjectName("rivals");
  list_->setAccessibleName("Files to beat");
  list_->setRootIsDecorated(false);
  list_->setTextElideMode(Qt::ElideLeft);
  list_->setHeaderLabels({"File", "Size", "KL"});
  list_->header()->setStretchLastSection(false);
  list_->header()->setSectionResizeMode(QHeaderView::ResizeToContents);
  list_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
  for (const int column : {1, 2})
    list_->headerItem()->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
  mixture_->setObjectName("rivalMixture");
  verdict_->setObjectName("rivalVerdict");
  QBoxLayout* files = inRow({add_, remove_}, 6);
  files->addStretch();
  QBoxLayout* column =
      inColumn({files, list_, mixture_, inRow({beat_, pin_, use_}, 6), verdict_, progress_}, 8);
  column->addStretch(1);
  setLayout(column);
}

void RivalPanel::watchDocument() {
  connect(&document_, &Document::opened, this, &RivalPanel::restore);
  connect(&document_.pageStates(), &PageStates::replaced, this, &RivalPanel::restore);
  connect(&document_.results(), &ResultStore::modelChanged, this, [this] {
    working_.drop();
    for (Rival& rival : rivals_) rival.file.reset();
    showRivals();
  });
  connect(&meter_.host(), &RunnerHost::released, &working_, &RequestTracker::drop);
  // Later, as the document is in the middle of a change.
  connect(&meter_, &QualityMeter::changed, this, &RivalPanel::advance, Qt::QueuedConnection);
  connect(&document_.pinned(), &ResultStore::modelChanged, this, &RivalPanel::showChosen,
          Qt::QueuedConnection);
}

void RivalPanel::takeDropsOn(QWidget& widget) {
  widget.setAcceptDrops(true);
  widget.installEventFilter(this);
}

bool RivalPanel::eventFilter(QObject* /*watched*/, QEvent* event) {
  if (event->type() != QEvent::DragEnter && event->type() != QEvent::Drop) return false;
  auto& drop = static_cast<QDropEvent&>(*event);
  QList<QUrl> urls = drop.mimeData()->urls();
  urls.removeIf([](const QUrl& url) { return !url.isLocalFile(); });
  if (urls.isEmpty() || !document_.isEditable()) return false;
  drop.setDropAction(Qt::CopyAction);  // After a move the source would delete the file.
  drop.accept();
  if (event->type() == QEvent::Drop) {
    for (const QUrl& url : urls.mid(0, kMostRivals + 1)) add(toPath(url.toLocalFile()));
  }
  return true;
}

void RivalPanel::restore() {
  working_.drop();
  rivals_.clear();
  const QJsonObject choices = document_.pageStates().choicesOf(kRivalsState);
  const QJsonObject results = document_.pageStates().resultsOf(kRivalsState);
  input_ = results["input"].toString();
  for (const QJsonValue entry : choices["files"].toArray()) {
    const std::filesystem::path path = toPath(entry.toString());
    if (!path.is_absolute() || rivalAt(path) || rivals_.size() == kMostRivals) continue;
    Rival& rival = rivals_.emplace_back(Rival{path, signatureOfFile(path)});
    const QJsonValue known = results["files"][entry.toString()];
    if (known["status"] != rival.status || known["divergence"].toDouble(-1) < 0) continue;
    rival.quality = Quality{.figure = known["cosine"].toBool() ? Figure::Cosine : Figure::Kl,
                            .divergence = known["divergence"].toDouble()};
  }
  showRivals();
  QMetaObject::invokeMethod(this, &RivalPanel::advance, Qt::QueuedConnection);
}

void RivalPanel::save() {
  QJsonObject choices;
  QJsonArray files;
  QJsonObject measured;
  for (const Rival& rival : rivals_) {
    files << fromPath(rival.path);
    if (!rival.quality) continue;
    measured[fromPath(rival.path)] =
        QJsonObject{{"status", rival.status},
                    {"divergence", rival.quality->divergence},
                    {"cosine", rival.quality->figure == Figure::Cosine}};
  }
  choices["files"] = files;
  document_.pageStates().setChoicesOf(kRivalsState, choices);
  document_.pageStates().setResultsOf(kRivalsState, {{"input", input_}, {"files", measured}});
}

void RivalPanel::add(const std::filesystem::path& path) {
  if (!rivalAt(path) && rivals_.size() == kMostRivals) {
    return emit document_.noticed(
        QString("The plot holds %1 files. Remove one first.").arg(kMostRivals));
  }
  if (inWork_ == path) working_.drop();
  Rival& rival = rivalAt(path) ? *rivalAt(path) : rivals_.emplace_back();
  rival = {.path = path, .status = signatureOfFile(path), .isNew = true};
  showRivals();
  list_->setCurrentItem(list_->topLevelItem(static_cast<int>(&rival - rivals_.data())));
  save();
  emit added();
  advance();
}

void RivalPanel::removeChosen() {
  if (inWork_ == chosen()->path) working_.drop();
  rivals_.erase(rivals_.begin() + (chosen() - rivals_.data()));
  save();
  showRivals();
  advance();
}

/// Starts on what is missing: first each file's tensors, and then its divergence.
void RivalPanel::advance() {
  if (rivals_.empty()) return progress_->finish();
  if (const QString input = signatureOf(meter_.input()); std::exchange(input_, input) != input) {
    working_.drop();
    for (Rival& rival : rivals_) rival.quality.reset();
  }
  showRivals();
  if (working_.isBusy()) return;
  progress_->finish();
  if (!document_.isEditable() || document_.activity() == Document::Activity::Preparing) return;
  for (const Rival& rival : rivals_) {
    if (!rival.file && rival.failure.isEmpty()) return read(rival);
  }
  using enum QualityMeter::Work;
  if (!meter_.mayMeasure() || meter_.awaited() == Calibration || meter_.awaited() == Trial) return;
  for (const Rival& rival : rivals_) {
    if (!rival.quality && rival.failure.isEmpty()) return run(rival);
  }
}

void RivalPanel::read(const Rival& rival) {
  inWork_ = rival.path;
  progress_->start("Reading");
  working_.start(
      Queue::Views, ReadRivalRequest{document_.results().model(), rival.path},
      [this](RivalFile file) {
        Rival& own = *rivalAt(inWork_);
        const QString status = signatureOfFile(own.path);
        if (std::exchange(own.status, status) != status) own.quality.reset();
        own.file = std::move(file);
        // Only a plan for llama.cpp compares with its file.
        if (Preparation wanted = document_.wantedPreparation();
            std::exchange(own.isNew, false) && own.file->isGguf && wanted.target.empty()) {
          wanted.target = "gguf";
          document_.setPreparation(wanted);
        }
        advance();
      });
}

void RivalPanel::run(const Rival& rival) {
  inWork_ = rival.path;
  progress_->start("Running");
  working_.start(
      Queue::Network,
      EvaluateRequest{meter_.host().runner(), rival.file->comparison, {}, meter_.input()},
      [this](const EvaluationResult& result) {
        rivalAt(inWork_)->quality = result.evaluation.quality;
        save();
        advance();
      });
}

void RivalPanel::fail(const QString& message) {
  working_.drop();
  if (Rival* rival = rivalAt(inWork_)) rival->failure = message;
  advance();
}

RivalPanel::Rival* RivalPanel::rivalAt(const std::filesystem::path& path) {
  const auto found = std::ranges::find(rivals_, path, &Rival::path);
  return found == rivals_.end() ? nullptr : &*found;
}

RivalPanel::Rival* RivalPanel::chosen() {
  const int row = list_->indexOfTopLevelItem(list_->currentItem());
  return row >= 0 && row < std::ssize(rivals_) ? &rivals_[row] : nullptr;
}

/// Null until the current setting is measured and sized.
const Quality* RivalPanel::ownQuality() const {
  const bool isKnown =
      meter_.state() == QualityMeter::State::Measured && document_.results().isComplete();
  const Evaluation* current = isKnown ? meter_.readings().current : nullptr;
  return current ? &current->quality : nullptr;
}

std::vector<BudgetPlot::Rival> RivalPanel::marks() const {
  std::vector<BudgetPlot::Rival> marks;
  for (const Rival& rival : rivals_) {
    if (!rival.file) continue;
    BudgetPlot::Rival& mark = marks.emplace_back(
        BudgetPlot::Rival{.name = nameOfRival(rival.path), .cost = rival.file->cost});
    if (!rival.quality) continue;
    if (allows(*document_.results().model(), Measure::Divergence)) {
      mark.cost.loss = rival.quality->divergence;
      mark.isMeasured = true;
    } else {  // The axis has a proxy, on which a divergence has no place.
      mark.name += " · " + nameOfFigure(*rival.quality) + ' ' + textOfFigure(*rival.quality);
    }
  }
  const Quality* own = ownQuality();
  if (own && std::ranges::any_of(marks, &BudgetPlot::Rival::isMeasured)) {
    marks.push_back({"Yours", {document_.results().totals()->bytes, own->divergence}, true});
  }
  return marks;
}

void RivalPanel::showStep(const QString& step) {
  step_ = step;
  showChosen();
}

void RivalPanel::showRivals() {
  {
    const QSignalBlocker blocker(list_);
    while (list_->topLevelItemCount() > std::ssize(rivals_)) delete list_->topLevelItem(0);
    while (list_->topLevelItemCount() < std::ssize(rivals_)) new QTreeWidgetItem(list_);
    if (!list_->currentItem()) list_->setCurrentItem(list_->topLevelItem(0));
  }
  for (int row = 0; const Rival& rival : rivals_) {
    const std::optional<Quality>& quality = rival.quality;
    QTreeWidgetItem& item = *list_->topLevelItem(row++);
    item.setText(0, nameOfRival(rival.path));
    item.setToolTip(0, plainToolTip({fromPath(rival.path)}));
    item.setText(1, rival.file ? bytesText(rival.file->fileBytes) : "–");
    item.setText(2, quality ? textOfFigure(*quality) : "–");
    for (const int column : {1, 2})
      item.setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
    if (quality) list_->headerItem()->setText(2, nameOfFigure(*quality));
  }
  list_->setFixedHeight(list_->header()->sizeHint().height() + 2 +
                        std::min(list_->topLevelItemCount(), kRivalsInSight) *
                            std::max(list_->sizeHintForRow(0), 0));
  showChosen();
  emit changed();
}

void RivalPanel::showChosen() {
  const Rival* rival = chosen();
  const bool isRead = rival && rival->file;
  add_->setEnabled(document_.isEditable());
  for (QWidget* part : std::initializer_list<QWidget*>{list_, remove_, beat_, pin_, use_}) {
    part->setVisible(rival != nullptr);
  }
  beat_->setEnabled(isRead && step_.isEmpty());
  use_->setEnabled(isRead);
  const bool isPinned =
      rival && locationOf(document_.pinnedSource().file) == locationOf(rival->path);
  pin_->setEnabled(isRead && !isPinned);
  pin_->setText(isPinned ? "Pinned as A" : "Pin as A");
  mixture_->setText(isRead ? describeMixture(*rival->file) : (rival ? "" : kRivalsHint));

  QString verdict = step_;
  const Quality* own = ownQuality();
  const bool hasFailed = rival && !rival->failure.isEmpty();
  if (hasFailed) {
    verdict = rival->failure;
  } else if (verdict.isEmpty() && isRead && rival->quality && own) {
    const std::int64_t more = document_.results().totals()->bytes - rival->file->cost.bytes;
    verdict = "Yours has " + toQString(compareWithFile(*own, *rival->quality)) +
              (more == 0 ? ", at the same size."
                         : ", and is " + bytesText(std::abs(more)) +
                               (more > 0 ? " larger." : " smaller."));
  } else if (verdict.isEmpty() && isRead && !rival->quality && !meter_.mayMeasure()) {
    verdict = "The model cannot be run, so the plot has this file's predicted loss.";
  }
  verdict_->setText(verdict);
  setLook(verdict_, hasFailed ? "warning" : "");
}

}  // namespace quantscope
