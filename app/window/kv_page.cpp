#include "app/window/kv_page.h"

#include <QApplication>
#include <QBoxLayout>
#include <QClipboard>
#include <QFileDialog>
#include <QGridLayout>
#include <QPushButton>
#include <QSpinBox>
#include <algorithm>
#include <climits>
#include <utility>

#include "app/window/kv_wording.h"
#include "widgets/common/banner.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/kv/error_table.h"
#include "widgets/kv/page_bytes.h"
#include "widgets/kv/size_panel.h"

namespace quantscope {
namespace {

constexpr auto kInvitation =
    "To see what a cache of FP8 loses in each layer and head, and the scales to use, open keys and "
    "values of this model.\nCapture them on your own text with\n\n"
    "quantscope-cli calibrate MODEL --text TEXT -o calibration.safetensors "
    "--save-keys-values kv.safetensors";

SegmentedControl* segments(const QString& name, const QStringList& choices, const QString& title,
                           const QString& tip) {
  auto* control = new SegmentedControl(name, choices);
  control->setAccessibleName(title);
  control->setToolTip(plainToolTip({tip}));
  return control;
}

}  // namespace

KvPage::KvPage(Document& document, QualityMeter& meter, QWidget* parent)
    : QWidget(parent),
      document_(document),
      size_(new KvSizePanel),
      banner_(new Banner),
      summary_(new ElidedLabel("muted")),
      warnings_(wrappingLabel("warning")),
      placeholder_(wrappingLabel("inset")),
      progress_(new ProgressStrip),
      part_(segments("kvPart", {"Keys", "Values"}, "Keys or values",
                     "Which half of the cache to show.")),
      scales_(segments("kvScales", {"Fitted scales", "Scales of 1"}, "Scales",
                       "A fitted scale takes a layer's largest magnitude to FP8's largest value. "
                       "Without calibration, runtimes use 1.")),
      layout_(segments("kvLayout", {"Flash", "Split"}, "Layout of the pages",
                       "Flash keeps each token's elements together. Split is vLLM's older layout, "
                       "which keeps each head's. The error is the same.")),
      digits_(segments("kvDigits", {"Hex", "Bits"}, "Digits", "How bytes are written.")),
      copy_(new QPushButton("Copy scales")),
      page_(new QSpinBox),
      table_(new KvErrorTable),
      bytes_(new KvPageBytes) {
  setObjectName("kvPage");
  meter.giveWayTo(measuring_, QualityMeter::Work::View);
  banner_->setObjectName("kvBanner");
  setLayout(inColumn({size_, banner_, {makeCaptureCard(), 1}}, 8));
  connectControls();
  forgetModel();
}

QWidget* KvPage::makeCaptureCard() {
  auto* open = new QPushButton("Open keys and values…");
  open->setObjectName("kvOpen");
  connect(open, &QPushButton::clicked, this, &KvPage::askForCapture);
  summary_->setObjectName("kvSummary");
  warnings_->setObjectName("kvWarnings");
  placeholder_->setObjectName("kvPlaceholder");
  placeholder_->setAlignment(Qt::AlignCenter);
  placeholder_->setMargin(40);
  placeholder_->setTextInteractionFlags(Qt::TextSelectableByMouse);

  QBoxLayout* column =
      inColumn({inRow({open, {summary_, 1}, progress_}, 10), warnings_, {placeholder_, 1}});
  QWidget* card = cardOf(column, this);
  results_ = makeResults(card);
  column->addWidget(results_, 1);
  return card;
}

QWidget* KvPage::makeResults(QWidget* parent) {
  copy_->setObjectName("kvCopy");
  copy_->setToolTip("Copies each layer's key and value scale as CSV.");
  setLook(copy_, "small");
  page_->setObjectName("kvPageNumber");
  page_->setAccessibleName("Page");
  page_->setPrefix("Page ");
  QLabel* title = plainLabel("SQNR by head", "heading");
  title->setToolTip(plainToolTip(
      {"10·log10(Σx² / Σ(x − x̂)²) in dB, where x̂ is what attention reads back from the cache. "
       "Higher is better, and bright cells are the worst. It is a proxy for the model's "
       "quality."}));

  QBoxLayout* left = inRow({title, part_, scales_, copy_}, 8);
  QBoxLayout* right = inRow({page_, layout_, digits_}, 8);
  for (QBoxLayout* tools : {left, right}) tools->insertStretch(1);
  auto* results = new QWidget(parent);
  auto* grid = new QGridLayout(results);
  grid->setContentsMargins(0, 0, 0, 0);
  grid->setHorizontalSpacing(14);
  grid->addLayout(left, 0, 0);
  grid->addWidget(table_, 1, 0);
  grid->addLayout(right, 0, 1);
  grid->addWidget(bytes_, 1, 1);
  grid->setColumnStretch(0, 2);
  grid->setColumnStretch(1, 1);
  grid->setRowStretch(1, 1);
  return results;
}

void KvPage::connectControls() {
  const auto showWeights = [this] {
    const auto& sizes = document_.results().sizes();
    size_->setWeightBytes(sizes ? std::optional(sizes->after) : std::nullopt);
  };
  showWeights();
  connect(&document_.results(), &ResultStore::changed, this, showWeights);
  connect(&document_, &Document::opened, this, &KvPage::forgetModel);
  size_->offerTypesOf(document_.target());
  connect(&document_, &Document::preparationChanged, this, [this] {
    const KvType* before = &size_->type();
    size_->offerTypesOf(document_.target());
    if (&size_->type() != before) measure();
  });
  connect(size_, &KvSizePanel::typeChosen, this, &KvPage::measure);
  connect(scales_, &SegmentedControl::chosen, this, &KvPage::measure);
  connect(part_, &SegmentedControl::chosen, this, &KvPage::showErrors);
  connect(layout_, &SegmentedControl::chosen, this, &KvPage::loadPage);
  connect(page_, &QSpinBox::valueChanged, this, &KvPage::loadPage);
  connect(digits_, &SegmentedControl::chosen, this,
          [this](int index) { bytes_->setBinary(index == 1); });
  connect(copy_, &QPushButton::clicked, this, &KvPage::copyScales);
  connect(table_, &KvErrorTable::picked, this, [this](std::size_t layer, std::int64_t head) {
    bytes_->pickHead(head);
    if (std::exchange(layer_, layer) != layer) showErrors();
  });

  connect(&shaping_, &RequestTracker::failed, this, [this](const QString& error) {
    size_->clearShape(whyNoKvCache(document_.results().model()->opened().catalogue(), error));
    if (!capture_) showPlaceholder("No KV cache is known for this model.");
  });
  for (RequestTracker* tracker : {&opening_, &measuring_, &paging_}) {
    connect(tracker, &RequestTracker::failed, banner_, &Banner::showMessage);
  }
  connect(&paging_, &RequestTracker::failed, bytes_, &KvPageBytes::clear);
  connect(&measuring_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  const auto stop = [this] {
    measuring_.drop();
    showPlaceholder("The error has not been measured.");
    progress_->offerResume("Stopped");
  };
  connect(&measuring_, &RequestTracker::failed, this, stop);
  connect(progress_, &ProgressStrip::stopRequested, this, stop);
  connect(progress_, &ProgressStrip::resumeRequested, this, &KvPage::measure);
}

void KvPage::openCapture(const std::filesystem::path& path) {
  opening_.start(
      Queue::Files, [path](Task&) { return KvCapture(path); },
      [this](KvCapture capture) {
        if (!capture_ && (!settings() || !isFp8(settings()->type))) {
          size_->setType(toString(KvSettings().type));
        }
        banner_->hide();
        showPlaceholder("Writing the cache…");
        capture_ = std::move(capture);
        layer_ = 0;
        measure();
      });
}

bool KvPage::isBusy() const {
  return shaping_.isBusy() || opening_.isBusy() || measuring_.isBusy() || paging_.isBusy();
}

void KvPage::showEvent(QShowEvent*) {
  findShape();
  if (!errors_ || errors_->settings != settings()) measure();
}

void KvPage::hideEvent(QHideEvent*) { measuring_.drop(); }

KvPart KvPage::part() const { return kKvParts[part_->current()]; }

std::optional<KvSettings> KvPage::settings() const {
  const std::optional<KvElement> type = kvElementNamed(size_->type().name);
  if (!type) return std::nullopt;
  KvSettings settings{.type = *type};
  if (isFp8(*type) && scales_->current() == 1) settings.scales = {1.0F, 1.0F};
  return settings;
}

void KvPage::askForCapture() {
  askForPath(*this, "Open keys and values", {}, QFileDialog::ExistingFile,
             [this](const std::filesystem::path& file) { openCapture(file); })
      ->setNameFilters({"Keys and values (*.safetensors *.npz)", "All files (*)"});
}

void KvPage::forgetModel() {
  for (RequestTracker* tracker : {&shaping_, &opening_, &measuring_}) tracker->drop();
  capture_.reset();
  size_->clearShape({});
  banner_->hide();
  progress_->finish();
  showPlaceholder(kInvitation);
  findShape();
}

void KvPage::findShape() {
  const auto& model = document_.results().model();
  if (!isVisible() || !model || shaping_.isStarted()) return;
  shaping_.start(
      Queue::Files, [model](Task&) { return kvShapeOf(*model); },
      [this](KvShape shape) {
        size_->setShape(std::move(shape));
        showErrors();
      });
}

void KvPage::measure() {
  if (!capture_ || !isVisible()) return;
  const std::optional<KvSettings> wanted = settings();
  if (!wanted) {
    measuring_.drop();
    progress_->finish();
    return showPlaceholder(
        "Paged caches do not hold " + toQString(size_->type().name) +
        ". Fit my device, in the Budget tab, measures what it does to the model.");
  }
  progress_->start("Writing the cache");
  measuring_.start(
      Queue::Background,
      [capture = *capture_, wanted](Quantizer& quantizer, Task& task) {
        const bool onGpu = quantizer.device().whyCpu.empty();
        return measureKvErrors(capture, *wanted, {onGpu ? DeviceChoice::Auto : DeviceChoice::Cpu},
                               task);
      },
      [this](KvErrors errors) {
        errors_ = std::move(errors);
        progress_->finish();
        showErrors();
      });
}

void KvPage::showErrors() {
  if (!errors_) return;
  placeholder_->hide();
  results_->show();
  summary_->setText(QString("%1 · %2 · keys %3, values %4")
                        .arg(fromPath(capture_->path().filename()),
                             countText(capture_->layers()[layer_].tokens, "token"),
                             decibelText(errors_->total.keys.sqnrDb()),
                             decibelText(errors_->total.values.sqnrDb())));
  QStringList warnings;
  if (size_->shape()) warnings << toQString(kvMismatch(*capture_, *size_->shape()));
  for (const std::string& warning : errors_->warnings()) warnings << toQString(warning);
  warnings_->setText(warnings.join(' ').trimmed());
  warnings_->setVisible(!warnings_->text().isEmpty());
  scales_->setEnabled(isFp8(errors_->settings.type));
  copy_->setEnabled(scales_->isEnabled());
  table_->setErrors(*capture_, *errors_, part(), layer_);
  const std::int64_t pages =
      ceilDiv(capture_->layers()[layer_].tokens, errors_->settings.pageSlots);
  page_->setMaximum(static_cast<int>(std::min<std::int64_t>(pages - 1, INT_MAX)));
  loadPage();
}

void KvPage::showPlaceholder(const QString& text) {
  errors_.reset();
  paging_.drop();
  bytes_->clear();
  summary_->clear();
  warnings_->hide();
  results_->hide();
  placeholder_->setText(text);
  placeholder_->show();
}

void KvPage::loadPage() {
  if (!errors_) return;
  KvSettings settings = errors_->settings;
  settings.layout = layout_->current() == 0 ? KvLayout::Flash : KvLayout::Split;
  paging_.start(
      Queue::Files,
      [capture = *capture_, layer = layer_, page = page_->value(), settings,
       scales = errors_->scalesOf(layer_)](Task&) {
        return writePage(capture, layer, page, settings, scales);
      },
      [this](ByPart<KvPages> pages) { bytes_->setPage(std::move(pages[part()])); });
}

void KvPage::copyScales() const {
  QString text = "layer,k_scale,v_scale\n";
  for (std::size_t layer = 0; layer < errors_->layers.size(); ++layer) {
    const ByPart<float> scales = errors_->scalesOf(layer);
    text += QString("%1,%2,%3\n")
                .arg(capture_->layers()[layer].number)
                .arg(scales.keys, 0, 'g', 9)
                .arg(scales.values, 0, 'g', 9);
  }
  QApplication::clipboard()->setText(text);
}

}  // namespace quantscope
