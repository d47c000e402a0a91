#include "app/window/explore_page.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QPushButton>
#include <QSplitter>
#include <algorithm>

#include "engine/inspect/peers.h"
#include "kernels/families/trellis/trellis.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/tensor_title.h"
#include "widgets/common/wording.h"
#include "widgets/explore/block_plot.h"
#include "widgets/explore/model_map_plot.h"
#include "widgets/explore/stored_bits_card.h"
#include "widgets/explore/worst_block_table.h"
#include "widgets/plots/pinned.h"

namespace quantscope {
namespace {

constexpr std::size_t kListedBlocks = 50;

}  // namespace

ExplorePage::ExplorePage(Document& document, QAction* setScheme, QWidget* parent)
    : QWidget(parent),
      document_(document),
      map_(new ModelMapPlot(document.results(), document.pinned(), document.selection())),
      measures_(new QComboBox),
      verdict_(wrappingLabel("muted")),
      heatMap_(new HeatMapPlot("heatMap", document.selection())),
      worstBlocks_(new WorstBlockTable(document.selection())),
      block_(new BlockPlot(document.selection(), document.pages())),
      bits_(new StoredBitsCard(document.selection(), document.pages())),
      feed_(document, *heatMap_) {
  setObjectName("explorePage");
  layOut(setScheme);
  const ResultStore& store = document.results();
  connect(&store, &ResultStore::modelChanged, this, &ExplorePage::forgetModel);
  connect(&store, &ResultStore::planned, this, &ExplorePage::refreshMap);
  connect(&store, &ResultStore::completed, this, &ExplorePage::refreshMap);
  connect(&store, &ResultStore::changed, this, &ExplorePage::refresh);
  connect(&document.pinned(), &ResultStore::changed, this, &ExplorePage::refreshPinnedBlock);
  connect(&document.selection(), &Selection::tensorChanged, this, &ExplorePage::forgetTensor);
  connect(&document.pages(), &PackedPages::resultChanged, this, &ExplorePage::refreshBlock,
          Qt::QueuedConnection);
  connect(&document.pages(), &PackedPages::failed, this, &ExplorePage::refreshBlock);
  connect(block_, &BlockPlot::blockChanged, this, &ExplorePage::refreshPinnedBlock);
  connect(&ranking_, &RequestTracker::failed, worstBlocks_, &WorstBlockTable::setMessage);
  connect(&diagnosing_, &RequestTracker::failed, verdict_, &QLabel::setText);
  connect(measures_, &QComboBox::currentIndexChanged, this,
          [this] { map_->setMeasure(measures_->currentData().value<Measure>()); });
  connect(bits_, &StoredBitsCard::bytesRequested, this,
          [this] { document_.showPage(Page::Bytes); });
  forgetModel();
}

void ExplorePage::layOut(QAction* setScheme) {
  measures_->setObjectName("mapMeasure");
  measures_->setAccessibleName("The error that colours the map");
  auto* title = new TensorTitle(document_.results(), document_.selection());
  title->setObjectName("exploredTensor");
  verdict_->setObjectName("verdict");
  verdict_->setAlignment(Qt::AlignTop);
  verdict_->setMinimumHeight(2 * fontMetrics().lineSpacing());
  for (QWidget* side : std::initializer_list<QWidget*>{worstBlocks_, bits_}) {
    side->setFixedWidth(40 * fontMetrics().horizontalAdvance('0'));
  }

  QBoxLayout* left = inColumn({{map_, 1}, measures_});
  QBoxLayout* heading = inRow({{title, 1}});
  if (setScheme) heading->addWidget(buttonFor(*setScheme));
  QBoxLayout* top = inColumn({heading, verdict_, {inRow({{heatMap_, 1}, worstBlocks_}, 8), 1}}, 2);
  QBoxLayout* bottom = inRow({{block_, 1}, bits_}, 8);

  QSplitter* columns = emptySplitter("exploreColumns", Qt::Horizontal, this);
  columns->addWidget(cardOf(left, columns));
  QSplitter* rows = emptySplitter("exploreRows", Qt::Vertical, columns);
  columns->addWidget(rows);
  for (QLayout* content : {top, bottom}) rows->addWidget(cardOf(content, rows));
  shareRoom(*rows, 65);
  shareRoom(*columns, 23);
  setLayout(inRow({columns}));
  setFocusProxy(map_);
}

void ExplorePage::showEvent(QShowEvent* event) {
  QWidget::showEvent(event);
  // Once the children are visible too.
  QMetaObject::invokeMethod(this, &ExplorePage::refreshMap, Qt::QueuedConnection);
  QMetaObject::invokeMethod(this, &ExplorePage::refresh, Qt::QueuedConnection);
}

void ExplorePage::hideEvent(QHideEvent* event) {
  QWidget::hideEvent(event);
  if (ranking_.isBusy()) ranked_.reset();
  ranking_.drop();
  diagnosed_.reset();  // The peers may change meanwhile.
  diagnosing_.drop();
}

void ExplorePage::forgetModel() {
  mapping_.drop();
  mapped_.reset();
  offerMeasures();
  forgetTensor();
}

void ExplorePage::forgetTensor() {
  for (RequestTracker* tracker : {&ranking_, &diagnosing_}) tracker->drop();
  ranked_.reset();
  diagnosed_.reset();
  verdict_->clear();
  worstBlocks_->setMessage("…");
  block_->setMessage("…");
  bits_->setTensor(nullptr);
  refresh();
}

void ExplorePage::offerMeasures() {
  const auto& model = document_.results().model();
  measures_->clear();
  for (const Measure measure :
       {Measure::Weight, Measure::Weighted, Measure::Output, Measure::Divergence}) {
    if (!model || !allows(*model, measure)) continue;
    measures_->addItem(capitalized(toQString(titleOf(measure))), QVariant::fromValue(measure));
    measures_->setItemData(measures_->count() - 1, plainToolTip({toQString(describe(measure))}),
                           Qt::ToolTipRole);
  }
  if (model && allows(*model, Measure::Divergence))
    measures_->setCurrentIndex(measures_->count() - 1);
  measures_->setVisible(measures_->count() > 1);
}

void ExplorePage::refresh() {
  markStale();
  if (!isVisible()) return;
  feed_.refresh();
  refreshWorstBlocks();
  refreshVerdict();
  refreshBlock();
}

/// Also out of sight, as the page is painted once before it catches up.
void ExplorePage::markStale() {
  const ResultStore& store = document_.results();
  const auto tensor = document_.selection().tensor();
  const bool stale =
      tensor && (store.isStale(*tensor) || document_.pages().result() != store.result(*tensor));
  block_->setStale(stale);
  bits_->setStale(stale);
}

void ExplorePage::refreshMap() {
  const ResultStore& store = document_.results();
  if (!isVisible() || !store.model()) return;
  std::vector<std::size_t> tensors;
  for (std::size_t tensor = 0; tensor < store.size(); ++tensor) {
    if (store.isQuantized(tensor)) tensors.push_back(tensor);
  }
  if (tensors == mapped_) return;
  mapped_ = tensors;
  mapping_.start(
      Queue::Files, [model = store.model(), tensors](Task&) { return modelMapOf(*model, tensors); },
      [this](ModelMap map) { map_->setMap(std::move(map)); });
}

void ExplorePage::refreshWorstBlocks() {
  const ResultStore& store = document_.results();
  QString why = whyNotQuantized(document_);
  if (why.isEmpty() &&
      isTrellis(*store.result(*document_.selection().tensor())->assignment.scheme)) {
    why = "A trellis has no worst blocks: its rotation spreads each error over 128 × 128 weights.";
  }
  if (!why.isEmpty()) {
    ranking_.drop();
    ranked_.reset();
    return worstBlocks_->setMessage(why);
  }
  const std::size_t tensor = *document_.selection().tensor();
  if (ranked_ != store.result(tensor)) {
    ranked_ = store.result(tensor);
    ranking_.start(
        Queue::Views,
        [model = store.model(), result = ranked_](Quantizer& quantizer, Task& task) {
          return worstBlocksOf(quantizer, model, *result, kListedBlocks, task);
        },
        [this, &store, tensor](std::vector<BlockError> blocks) {
          worstBlocks_->setBlocks(std::move(blocks), store.info(tensor));
          worstBlocks_->setStale(store.isStale(tensor));
        });
  }
  worstBlocks_->setStale(store.isStale(tensor) || ranking_.isBusy());
}

void ExplorePage::refreshVerdict() {
  const ResultStore& store = document_.results();
  const auto tensor = document_.selection().tensor();
  if (!tensor || !store.isComplete()) {
    diagnosing_.drop();
    diagnosed_.reset();
    return verdict_->setEnabled(false);
  }
  if (diagnosed_ == store.result(*tensor)) return;
  diagnosed_ = store.result(*tensor);
  diagnosing_.start(
      Queue::Views,
      [model = store.model(), results = store.results(), tensor](Task& task) {
        const std::vector<PeerComparison> standings = compareWithPeers(*model, results);
        const auto own = std::ranges::find(standings, *tensor, &PeerComparison::tensor);
        return own == standings.end() ? "" : diagnose(*model, results, *own, task).text;
      },
      [this](const std::string& text) {
        const Assignment& assignment = diagnosed_->assignment;
        verdict_->setEnabled(true);
        verdict_->setText(!assignment.scheme
                              ? reasonText(assignment)
                              : toQString(shortName(assignment.scheme) + ": " +
                                          (text.empty() ? "every weight decodes exactly." : text)));
      });
}

void ExplorePage::refreshBlock() {
  markStale();
  if (!isVisible()) return;
  const ResultStore& store = document_.results();
  const PackedPages& pages = document_.pages();
  const auto tensor = document_.selection().tensor();
  QString why = whyNotQuantized(document_);
  if (why.isEmpty()) why = pages.failure();
  if (why.isEmpty() && pages.result() != store.result(*tensor))
    return;  // They are about to follow.
  block_->setMessage(why);
  bits_->setTensor(why.isEmpty() ? &store.info(*tensor) : nullptr);
  refreshPinnedBlock();
}

void ExplorePage::refreshPinnedBlock() {
  const ResultStore& store = document_.results();
  const auto tensor = document_.selection().tensor();
  const Range weights = block_->content().weights;
  const ResultPointer pinned = isVisible() && tensor && !weights.empty()
                                   ? pinnedResult(store, &document_.pinned(), *tensor)
                                   : nullptr;
  if (pinnedBlock_ == std::pair(pinned, weights)) return;
  pinnedBlock_ = {pinned, weights};
  decodingPinned_.drop();
  block_->setPinned({}, {});
  if (!pinned) return;
  decodingPinned_.start(
      Queue::Views,
      [model = store.model(), pinned, weights](Quantizer& quantizer, Task& task) {
        std::vector<float> values;
        quantizer.reconstruct(model, *pinned, weights, task,
                              [&](Range, std::span<const float>, std::span<const float> decoded) {
                                values.insert(values.end(), decoded.begin(), decoded.end());
                              });
        return values;
      },
      [this, weights](std::vector<float> values) {
        block_->setPinned(weights, std::move(values));
      });
}

}  // namespace quantscope
