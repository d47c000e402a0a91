#include "app/window/prompt_panel.h"

#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QScrollBar>
#include <algorithm>

#include "engine/analysis/alignment.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

QPlainTextEdit* answerPane(const QString& name, const QString& title) {
  auto* pane = new QPlainTextEdit;
  pane->setObjectName(name);
  pane->setAccessibleName(title);
  pane->setReadOnly(true);
  pane->setTabChangesFocus(true);
  pane->setFrameShape(QFrame::NoFrame);
  pane->setMinimumHeight(2 * pane->fontMetrics().height());
  setLook(pane, "inset");
  return pane;
}

/// What lies beyond the first `shared` characters gets a tint.
void showAnswer(QPlainTextEdit& pane, const QString& text, qsizetype shared) {
  const int scrolled = pane.verticalScrollBar()->value();
  pane.setPlainText(text);
  pane.verticalScrollBar()->setValue(scrolled);
  QTextEdit::ExtraSelection rest{QTextCursor(pane.document())};
  rest.cursor.setPosition(static_cast<int>(shared));
  rest.cursor.movePosition(QTextCursor::End, QTextCursor::KeepAnchor);
  rest.format.setBackground(withOpacity(okabe_ito::kOrange, 0.2F));
  pane.setExtraSelections({rest});
}

}  // namespace

PromptPanel::PromptPanel(Document& document, QualityMeter& meter)
    : document_(document),
      meter_(meter),
      prompt_(new QLineEdit),
      ask_(makeButton("ask", "Ask",
                      "Each model always takes its likeliest token, so any difference between the "
                      "answers comes from the weights.")),
      original_(answerPane("originalAnswer", "The original model's answer")),
      quantized_(answerPane("quantizedAnswer", "The quantized model's answer")),
      note_(new ElidedLabel("muted")) {
  prompt_->setObjectName("prompt");
  prompt_->setAccessibleName("Prompt");
  prompt_->setPlaceholderText("Type a prompt, and compare what the two models answer");
  note_->setObjectName("answerNote");
  note_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  QBoxLayout* left = inColumn({plainLabel("Original"), {original_, 1}}, 2);
  QBoxLayout* right =
      inColumn({inRow({plainLabel("Quantized"), {note_, 1}}, 8), {quantized_, 1}}, 2);
  setLayout(inColumn({inRow({plainLabel("Prompt", "heading"), {prompt_, 1}, ask_}, 8),
                      {inRow({{left, 1}, {right, 1}}, 10), 1}},
                     5));

  connect(prompt_, &QLineEdit::returnPressed, this, &PromptPanel::ask);
  connect(ask_, &QPushButton::clicked, this,
          [this] { answering_.isBusy() ? answering_.stop() : ask(); });
  connect(&answering_, &RequestTracker::busyChanged, this,
          [this] { ask_->setText(answering_.isBusy() ? "Stop" : "Ask"); });
  connect(&answering_, &RequestTracker::stopped, this, [this] { showNote("Stopped"); });
  connect(&answering_, &RequestTracker::failed, this,
          [this](const QString& message) { showNote(message, true); });
  connect(&meter, &QualityMeter::changed, this, &PromptPanel::followSetting);
  connect(&meter.host(), &RunnerHost::released, &answering_, &RequestTracker::stop);
}

void PromptPanel::showEvent(QShowEvent* event) {
  QWidget::showEvent(event);
  followSetting();
}

void PromptPanel::ask() {
  asked_ = prompt_->text();
  if (asked_.trimmed().isEmpty()) return asked_.clear();
  original_->clear();
  quantized_->clear();
  answer();
}

void PromptPanel::answer() {
  answered_ = document_.inputs();
  answeredWith_ = document_.refined();
  const AnswerRequest request{.runner = meter_.host().runner(),
                              .model = answered_.model,
                              .recipe = answered_.recipe,
                              .prompt = asked_.toStdString(),
                              .refined = answeredWith_};
  answering_.startWithPartials<Answers>(
      Queue::Network, request, [this](const Answers& answers) { showAnswers(answers, true); },
      [this](const Answers& answers) { showAnswers(answers, false); });
  showNote("Answering…");
}

void PromptPanel::followSetting() {
  if (!answered_.model) return;
  const RequestInputs now = document_.inputs();
  if (unaligned(now.model) != unaligned(answered_.model) || now.recipe != answered_.recipe ||
      document_.refined() != answeredWith_) {
    answering_.drop();
    quantized_->setEnabled(false);
    showNote({});
  }
  if (now.model->opened().id() != answered_.model->opened().id()) {
    answered_ = {};
    original_->clear();
    return quantized_->clear();
  }
  // The figures come first.
  const bool isFree = meter_.isAtRest();
  if (isVisible() && isFree && meter_.isLive() && !asked_.isEmpty() && !answering_.isStarted()) {
    answer();
  }
}

void PromptPanel::showAnswers(const Answers& answers, bool complete) {
  const QString original = toQString(answers.original);
  const QString quantized = toQString(answers.quantized);
  const qsizetype shared = std::ranges::mismatch(original, quantized).in1 - original.begin();
  showAnswer(*original_, original, original.size());
  showAnswer(*quantized_, quantized, shared);
  quantized_->setEnabled(true);
  if (!complete) return;
  showNote(original == quantized ? "The same answer" : "Tinted from where it differs");
}

void PromptPanel::showNote(const QString& note, bool warning) {
  note_->setText(note);
  note_->setToolTip(plainToolTip({note}));
  setLook(note_, warning ? "warning" : "muted");
}

}  // namespace quantscope
