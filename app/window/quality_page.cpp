#include "app/window/quality_page.h"

#include <QPushButton>
#include <QSpinBox>
#include <QSplitter>
#include <utility>

#include "app/window/graph_panel.h"
#include "app/window/prompt_panel.h"
#include "app/window/quality_advice.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/quality/damage_scale.h"
#include "widgets/quality/depth_plot.h"
#include "widgets/quality/prediction_card.h"
#include "widgets/quality/quality_figures.h"
#include "widgets/quality/token_view.h"

namespace quantscope {
namespace {

/// Laying the text out takes about a frame, and the header's figure should not wait for that.
constexpr int kDamageDelayMs = 15;
constexpr int kFewestTokens = 16;
constexpr int kTokensInAStep = 512;

std::vector<double> stateErrorsOf(const Evaluation* evaluation) {
  return evaluation && evaluation->damage ? evaluation->damage->stateErrors : std::vector<double>();
}

}  // namespace

QualityPage::QualityPage(Document& document, QualityMeter& meter, QWidget* parent)
    : QWidget(parent),
      meter_(meter),
      figures_(new QualityFigures),
      inputLabel_(plainLabel({}, "muted")),
      input_(makeButton("scoredInput", {}, {})),
      builtIn_(makeButton("builtInText", "×", "Go back to the built-in text.")),
      countLabel_(plainLabel("Tokens", "muted")),
      count_(new QSpinBox),
      notices_(wrappingLabel("warning")),
      offerTitle_(wrappingLabel()),
      offerText_(wrappingLabel()),
      offerButton_(makeButton("takeOffer", {}, {}, "primary")),
      installation_(new ProgressStrip),
      hint_(new ElidedLabel("muted")),
      scale_(new DamageScale),
      tokens_(new TokenView),
      predictions_(new PredictionCard),
      depths_(new DepthPlot) {
  setObjectName("qualityPage");
  inputCard_ = makeInputCard();
  offer_ = makeOffer();
  views_ = makeViews(document);
  graph_ = new GraphPanel(document, meter);
  setLayout(inColumn({inputCard_, {offer_, 1}, {views_, 1}, {graph_, 1}}, 8));
  watchInstallation();

  damageDelay_.setSingleShot(true);
  damageDelay_.setInterval(kDamageDelayMs);
  connect(&damageDelay_, &QTimer::timeout, this, &QualityPage::showDamage);
  connect(tokens_, &TokenView::shownPieceChanged, this, &QualityPage::showPiece);
  connect(&meter, &QualityMeter::changed, this, &QualityPage::refresh);
}

QWidget* QualityPage::makeInputCard() {
  builtIn_->setAccessibleName("Use the built-in text");
  count_->setObjectName("tokenCount");
  count_->setAccessibleName("Tokens to run");
  count_->setToolTip(plainToolTip({"More tokens give a smaller standard error, and take longer."}));
  count_->setRange(kFewestTokens, ScoredInput::kMostTokens);
  count_->setSingleStep(kTokensInAStep);
  count_->setKeyboardTracking(false);
  connect(input_, &QPushButton::clicked, this, &QualityPage::chooseInput);
  connect(builtIn_, &QPushButton::clicked, this, [this] {
    input_->setFocus();
    setInputPath({});
  });
  connect(count_, &QSpinBox::valueChanged, this, [this](int tokens) {
    ScoredInput input = meter_.input();
    if (std::exchange(input.tokens, tokens) != tokens) meter_.setInput(input);
  });
  notices_->setObjectName("inputNotices");
  QBoxLayout* row = inRow({{figures_, 1}, inputLabel_, input_, builtIn_, countLabel_, count_}, 8);
  return cardOf(inColumn({row, notices_}, 4));
}

QWidget* QualityPage::makeOffer() {
  offerTitle_->setObjectName("offerTitle");
  offerTitle_->setFont(scaledFont(1.3, true));
  offerText_->setObjectName("offerText");
  connect(offerButton_, &QPushButton::clicked, this, &QualityPage::takeOffer);
  QBoxLayout* column = inColumn({offerTitle_, offerText_, offerButton_, installation_}, 12);
  column->setAlignment(offerButton_, Qt::AlignLeft);
  column->insertStretch(0, 2);
  column->addStretch(3);
  QBoxLayout* row = inRow({{column, 2}});
  row->insertStretch(0, 1);
  row->addStretch(1);
  return cardOf(row);
}

QWidget* QualityPage::makeViews(Document& document) {
  hint_->setFont(scaledFont(0.92));
  hint_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  QWidget* text = cardOf(
      inColumn({inRow({plainLabel("Damage", "heading"), {hint_, 1}, scale_}, 8), {tokens_, 1}}, 4));
  auto* details = new QWidget;
  details->setLayout(inColumn({inCard({predictions_}), {inCard({depths_}), 1}}, 8));
  promptCard_ = inCard({new PromptPanel(document, meter_)});
  QSplitter* damage = sideBySide("textAndPredictions", Qt::Horizontal, text, details, 65);
  return sideBySide("damageAndPrompt", Qt::Vertical, damage, promptCard_, 70);
}

void QualityPage::watchInstallation() {
  RunnerHost& host = meter_.host();
  const auto follow = [this] {
    meter_.host().isInstalling() ? installation_->start("Installing") : installation_->finish();
  };
  connect(&host, &RunnerHost::changed, this, follow);
  connect(&host, &RunnerHost::progressed, installation_, &ProgressStrip::setProgress);
  connect(installation_, &ProgressStrip::stopRequested, &host, &RunnerHost::stopInstalling);
  follow();
}

void QualityPage::showEvent(QShowEvent* event) {
  QWidget::showEvent(event);
  refresh();
  showDamage();
}

void QualityPage::chooseInput() {
  const QString reads = meter_.network() ? toQString(meter_.network()->reads) : "text";
  const bool folder = reads != "text";
  askForPath(*this, folder ? "Choose a folder of " + reads : "Choose a text to score",
             fromPath(meter_.input().path.parent_path()),
             folder ? QFileDialog::Directory : QFileDialog::ExistingFile,
             [this](const std::filesystem::path& path) { setInputPath(path); });
}

void QualityPage::setInputPath(const std::filesystem::path& path) {
  ScoredInput input = meter_.input();
  input.path = path;
  meter_.setInput(input);
}

void QualityPage::takeOffer() {
  using enum QualityMeter::State;
  switch (meter_.state()) {
    case NotRunnable:  // Only a graph has an offer then.
    case NeedsRunner:
      return meter_.host().install();
    case NeedsTrust:
      return meter_.trustCode();
    case NeedsInput:
      return chooseInput();
    default:
      return meter_.measure();
  }
}

void QualityPage::refresh() {
  if (!isVisible()) return;
  using enum QualityMeter::State;
  const QualityMeter::State state = meter_.state();
  const QualityReadings readings = meter_.readings();
  const bool hasViews =
      readings.current && meter_.network() && state != Failed && state != NeedsRunner;
  const QualityAdvice advice = adviceOf(meter_);
  offerTitle_->setText(advice.title);
  offerText_->setText(advice.text);
  offerButton_->setText(advice.button);

  // Hiding the focus would hand it to the settings, where the next arrow key changes the target.
  const bool hadFocus = isAncestorOf(window()->focusWidget());
  offerButton_->setVisible(!advice.button.isEmpty());
  const bool runsGraph = meter_.hasGraph() && meter_.host().isInstalled();
  offer_->setVisible(!hasViews && !runsGraph);
  graph_->setVisible(runsGraph);
  views_->setVisible(hasViews);
  inputCard_->setVisible(meter_.network().has_value());
  if (hadFocus && !isAncestorOf(window()->focusWidget())) {
    (hasViews ? static_cast<QWidget*>(tokens_) : this)->setFocus();
  }
  if (meter_.network()) promptCard_->setVisible(meter_.network()->answers);

  figures_->setReadings(readings);
  notices_->setText(readings.current ? asSentences(readings.current->notices).join('\n') : "");
  notices_->setVisible(!notices_->text().isEmpty());
  showInput();
  if (readings.stale) return showDamage();
  if (!damageDelay_.isActive()) damageDelay_.start();
}

void QualityPage::showInput() {
  if (!meter_.network()) return;
  const ScoredInput& input = meter_.input();
  const QString reads = toQString(meter_.network()->reads);
  const bool isText = reads == "text";
  const QString name = fontMetrics().elidedText(fromPath(input.path.filename()), Qt::ElideMiddle,
                                                18 * fontMetrics().horizontalAdvance('0'));
  inputLabel_->setText(capitalized(reads));
  input_->setText(!input.path.empty() ? withoutMnemonic(name) : isText ? "Built-in…" : "Choose…");
  input_->setToolTip(plainToolTip(
      {fromPath(input.path), isText ? "Choose a text file that is like the model's later work."
                                    : "Choose a folder of " + reads + '.'}));
  builtIn_->setVisible(isText && !input.path.empty());
  countLabel_->setVisible(isText);
  count_->setVisible(isText);
  if (count_->value() != input.tokens) count_->setValue(static_cast<int>(input.tokens));
}

/// The damage comes a moment after its figure. Until then the one before stays, dimmed.
void QualityPage::showDamage() {
  const auto [current, pinned, isOld, running] = meter_.readings();
  const bool hasDamage = current && current->damage;
  const bool stale = isOld || !hasDamage;
  tokens_->setStale(stale);
  predictions_->setStale(stale);
  depths_->setStale(stale);
  if (!current) {
    tokens_->setDamage(nullptr, Figure::Kl);
    depths_->setErrors({}, {});
  }
  if (!hasDamage) return;
  const Figure figure = current->quality.figure;
  hint_->setText(
      QString(figure == Figure::Kl ? "Underlined: another first choice. " : "By 1 − cosine. ") +
      "N goes to the next worst.");
  scale_->setFigure(figure);
  tokens_->setDamage(current->damage, figure);
  depths_->setErrors(stateErrorsOf(current), stateErrorsOf(pinned));
}

void QualityPage::showPiece() {
  predictions_->setPiece(tokens_->shownPiece(),
                         meter_.network() ? meter_.network()->figure : Figure::Kl);
}

}  // namespace quantscope
