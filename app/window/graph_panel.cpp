#include "app/window/graph_panel.h"

#include <QPushButton>
#include <utility>

#include "engine/analysis/alignment.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/share/text_table.h"

namespace quantscope {
namespace {

constexpr auto kGraphState = "graph";

TextTable* makeOutputTable() {
  return new TextTable(
      "graphOutputs", "The graph's outputs",
      {{"Output", 28},
       {"Relative error", 14, true, "‖ŷ − y‖ / ‖y‖, over all samples."},
       {"Relative error of A", 18, true, "The same for the pinned setting."},
       {"Cosine", 12, true, "Between the original's values and the quantized model's."},
       {"Largest error", 14, true, "Of any one value."},
       {"Note"}});
}

QString graphFigureText(std::optional<double> figure, int digits) {
  return figure ? numberText(*figure, digits) : QString();
}

}  // namespace

GraphPanel::GraphPanel(Document& document, const QualityMeter& meter)
    : document_(document),
      meter_(meter),
      state_(wrappingLabel()),
      measure_(makeButton("measureGraph", "Measure", {}, "primary")),
      progress_(new ProgressStrip),
      table_(makeOutputTable()) {
  setObjectName("graphPanel");
  layOut();
  connect(&document, &Document::opened, this, &GraphPanel::restore);
  connect(&document.pageStates(), &PageStates::replaced, this, &GraphPanel::restore);
  connect(&meter, &QualityMeter::changed, this, &GraphPanel::advance);
  connect(measure_, &QPushButton::clicked, this, [this] { setSamples(samples_); });
  connect(&tracker_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  connect(&tracker_, &RequestTracker::failed, this, &GraphPanel::endRun);
  connect(&tracker_, &RequestTracker::stopped, this, [this] { endRun("Stopped."); });
  connect(progress_, &ProgressStrip::stopRequested, &tracker_, &RequestTracker::stop);
  restore();
}

void GraphPanel::layOut() {
  state_->setObjectName("graphState");
  QPushButton* file = makeButton("chooseSamples", "Choose samples…",
                                 "A .npz file with an array for each input of the graph.");
  QPushButton* folder =
      makeButton("chooseSampleFolder", "Choose a folder…", "Each .npz file in it is one run.");
  connect(file, &QPushButton::clicked, this, [this] { chooseSamples(false); });
  connect(folder, &QPushButton::clicked, this, [this] { chooseSamples(true); });
  QBoxLayout* heading = inRow(
      {{plainLabel("Output error in ONNX Runtime", "heading"), 1}, file, folder, measure_}, 8);
  setLayout(inColumn({cardOf(inColumn({heading, state_, progress_, {table_, 1}}, 8))}));
}

void GraphPanel::chooseSamples(bool folder) {
  askForPath(*this, folder ? "Choose a folder of .npz files" : "Choose a .npz file of inputs",
             fromPath(samples_.parent_path()),
             folder ? QFileDialog::Directory : QFileDialog::ExistingFile,
             [this](const std::filesystem::path& path) { setSamples(path); });
}

/// Even the same file may have been written anew.
void GraphPanel::setSamples(const std::filesystem::path& samples) {
  samples_ = samples;
  document_.pageStates().setChoicesOf(kGraphState, {{"samples", fromPath(samples)}});
  current_ = pinned_ = std::nullopt;
  running_ = ended_ = std::nullopt;
  asked_ = subjectFor(document_.inputs().recipe);
  advance();
}

void GraphPanel::restore() {
  samples_ = toPath(document_.pageStates().choicesOf(kGraphState)["samples"].toString());
  current_ = pinned_ = std::nullopt;
  asked_ = running_ = ended_ = std::nullopt;
  advance();
}

void GraphPanel::showEvent(QShowEvent* event) {
  QWidget::showEvent(event);
  advance();
}

void GraphPanel::endRun(const QString& why) {
  running_.reset();
  ended_ = subjectFor(document_.inputs().recipe);
  whyEnded_ = why;
  advance();
}

std::optional<GraphPanel::Subject> GraphPanel::subjectFor(
    const std::optional<Recipe>& recipe) const {
  const ModelPointer& model = document_.results().model();
  if (!recipe || !model || !isOnnxGraph(*model)) return std::nullopt;
  return Subject{unaligned(model), *recipe};
}

/// The current setting goes before A.
std::optional<GraphPanel::Subject> GraphPanel::nextSubject() const {
  std::optional<Subject> wanted = subjectFor(document_.inputs().recipe);
  const bool follows = meter_.isLive() && (isVisible() || wanted == running_);
  if (!wanted || samples_.empty() || wanted == ended_ || !(follows || wanted == asked_)) return {};
  if (!current_ || current_->subject != wanted) return wanted;
  wanted = subjectFor(document_.pinnedRecipe());
  return pinned_ && pinned_->subject == wanted ? std::nullopt : wanted;
}

void GraphPanel::advance() {
  if (current_ && current_->subject == subjectFor(document_.pinnedRecipe())) pinned_ = current_;
  const std::optional<Subject> next = nextSubject();
  if (!next) {
    tracker_.drop();
    progress_->finish();
  } else if (next != running_) {
    progress_->start("Running");
    tracker_.start(Queue::Network, EvaluateGraphRequest{next->model, next->recipe, samples_},
                   [this, subject = *next](GraphEvaluation evaluation) {
                     evaluation.analysis = {};
                     const bool isCurrent = subject == subjectFor(document_.inputs().recipe);
                     (isCurrent ? current_ : pinned_) = {subject, std::move(evaluation)};
                     running_.reset();
                     advance();
                   });
  }
  running_ = next;
  showFigures();
}

void GraphPanel::showFigures() {
  const std::optional<Subject> wanted = subjectFor(document_.inputs().recipe);
  const bool hasEnded = ended_ && ended_ == wanted;
  const bool isFresh = current_ && current_->subject == wanted;
  const QString name = fromPath(samples_.filename());
  if (samples_.empty()) {
    state_->setText(
        "An ONNX model runs on your own samples. Choose a .npz file with an array for each of its "
        "inputs, or a folder of such files.");
  } else if (hasEnded) {
    state_->setText(whyEnded_);
  } else if (isFresh) {
    state_->setText(countText(current_->evaluation.samples, "sample") + " from " + name +
                    ", on the CPU.");
  } else {
    state_->setText(running_ ? "Running on " + name + "…" : "This setting is not measured yet.");
  }
  setLook(state_, hasEnded ? "warning" : "muted");
  measure_->setEnabled(!samples_.empty());

  const bool hasPinned = pinned_ && pinned_->subject == subjectFor(document_.pinnedRecipe());
  table_->setColumnHidden(2, !hasPinned);
  table_->setEnabled(isFresh);
  if (!current_) return table_->clear();
  const std::vector<GraphOutputError>& outputs = current_->evaluation.outputs;
  const auto ofPinned = hasPinned ? pinned_->evaluation.outputs : std::vector<GraphOutputError>();
  table_->setRows(static_cast<int>(outputs.size()), [outputs, ofPinned](int row) -> QStringList {
    const GraphOutputError& output = outputs[row];
    return {toQString(output.name),
            graphFigureText(output.relative, 3),
            row < std::ssize(ofPinned) ? graphFigureText(ofPinned[row].relative, 3) : "",
            graphFigureText(output.cosine, 6),
            graphFigureText(output.largest, 3),
            toQString(output.note)};
  });
}

}  // namespace quantscope
