#include "widgets/bytes/byte_panel.h"

#include <QGridLayout>
#include <QLineEdit>
#include <QToolTip>
#include <utility>

#include "engine/analysis/pages.h"
#include "engine/inspect/scan.h"
#include "engine/model/act_order.h"
#include "widgets/bytes/block_diagram.h"
#include "widgets/bytes/code_strip.h"
#include "widgets/bytes/copy_button.h"
#include "widgets/bytes/field_legend.h"
#include "widgets/bytes/plane_strip.h"
#include "widgets/bytes/reading_line.h"
#include "widgets/bytes/weight_card.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// Empty where there are some. A tensor that came already packed keeps its bytes when it is kept.
QString whyNoBytes(const ResultStore& store, std::optional<std::size_t> tensor) {
  if (!tensor) return "No tensor is selected.";
  if (!store.model()->hasWeights()) {
    return "A saved analysis holds no weights. Open the model itself to see its packed bytes.";
  }
  const TensorInfo& info = store.info(*tensor);
  const bool packed =
      store.result(*tensor) && (store.statistics(*tensor) || info.packed || info.actOrder);
  if (packed && info.elements() > 0) return {};
  return store.isKept(*tensor) ? "No packed bytes: an export copies this tensor as it is."
                               : "No packed bytes yet.";
}

}  // namespace

BytePanel::BytePanel(const ResultStore& store, Selection& selection, PackedPages& pages)
    : store_(store),
      selection_(selection),
      pages_(pages),
      content_(new QWidget),
      message_(wrappingLabel("inset")),
      legend_(new FieldLegend),
      copy_(new CopyButton(pages, marks_)),
      goTo_(new QLineEdit),
      diagram_(new BlockDiagram(pages, marks_)),
      readings_(new ReadingLine(pages, marks_)),
      code_(new CodeStrip(pages, marks_)),
      planes_(new PlaneStrip(pages, marks_)),
      card_(new WeightCard(pages, marks_)) {
  setObjectName("bytePanel");
  message_->setObjectName("byteMessage");
  message_->setAlignment(Qt::AlignCenter);
  message_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  goTo_->setObjectName("goTo");
  goTo_->setAccessibleName("Go to weight");
  goTo_->setPlaceholderText("Go to index, or row, column");
  auto* digits = new SegmentedControl("digits", {"Hex", "Bits"});
  QLabel* title = plainLabel("Packed bytes", "heading");
  title->setToolTip("Exactly what an export stores. Each byte has its highest bit on the left.");

  QLayout* heading = inRow({title, {legend_, 1}, copy_, digits}, 12);
  QLayout* left = inColumn({heading, diagram_, {planes_, 1}, readings_}, 5);
  QLayout* right = inColumn({goTo_, {card_, 1}}, 5);
  content_->setLayout(inColumn({{inRow({{left, 1}, right}, 12), 1}, code_}, 5));

  // The message takes the content's place without moving anything else.
  QSizePolicy policy = content_->sizePolicy();
  policy.setRetainSizeWhenHidden(true);
  content_->setSizePolicy(policy);
  auto* stack = new QGridLayout(this);
  stack->setContentsMargins(0, 0, 0, 0);
  stack->addWidget(content_, 0, 0);
  stack->addWidget(message_, 0, 0);

  connect(&store, &ResultStore::changed, this, &BytePanel::followSelection);
  connect(&selection, &Selection::tensorChanged, this, &BytePanel::followSelection);
  connect(&selection, &Selection::weightPicked, this, [this] {
    markPicked();
    planes_->revealPicked();
    markLevel();
  });
  connect(&pages, &PackedPages::failed, this, [this] { showMessage(pages_.failure()); });
  connect(&pages, &PackedPages::arrived, this, &BytePanel::markLevel);
  connect(planes_, &PlaneStrip::hovered, this, &BytePanel::hover);
  connect(diagram_, &BlockDiagram::hovered, this, &BytePanel::hover);
  connect(planes_, &PlaneStrip::picked, this, &BytePanel::pick);
  connect(diagram_, &BlockDiagram::picked, this, &BytePanel::pick);
  connect(code_, &CodeStrip::picked, this, &BytePanel::pick);
  connect(digits, &SegmentedControl::chosen, this,
          [this](int index) { planes_->setBinary(index == 1); });
  connect(goTo_, &QLineEdit::returnPressed, this, &BytePanel::goTo);
  connect(goTo_, &QLineEdit::textChanged, this, [this] { setLook(goTo_, ""); });
  followSelection();
}

void BytePanel::focusGoTo() {
  goTo_->setFocus();
  goTo_->selectAll();
}

void BytePanel::followSelection() {
  const auto tensor = selection_.tensor();
  if (const QString why = whyNoBytes(store_, tensor); !why.isEmpty()) {
    pages_.setResult(nullptr, nullptr);
    shownTensor_.reset();
    markPicked();
    return showMessage(why);
  }
  if (store_.result(*tensor) != pages_.result()) showResult();
  markStale(store_.isStale(*tensor));
}

void BytePanel::markStale(bool stale) {
  if (std::exchange(marks_.stale, stale) == stale) return;
  copy_->setEnabled(!stale);
  readings_->refresh();
  code_->refresh();
  repaintMarks();
}

void BytePanel::showResult() {
  const std::size_t tensor = *selection_.tensor();
  const ResultPointer& result = store_.result(tensor);
  pages_.setResult(result, exportedLayout(store_.info(tensor), result->assignment));
  order_ = result->assignment.scheme ? nullptr : store_.info(tensor).actOrder;
  card_->setShape(store_.info(tensor).shape, order_);
  markPicked();
  legend_->setFields(*pages_.layout());
  showMessage({});
  planes_->showResult(shownTensor_ == tensor);
  shownTensor_ = tensor;
}

void BytePanel::showMessage(const QString& message) {
  message_->setText(message);
  message_->setVisible(!message.isEmpty());
  content_->setVisible(message.isEmpty());
}

void BytePanel::pick(std::int64_t place) {
  selection_.pickWeight(order_ ? order_->weightAt(place) : place);
}

void BytePanel::markPicked() {
  marks_.weight = order_ ? order_->placeOf(selection_.weight()) : selection_.weight();
  const Layout* layout = pages_.layout();
  marks_.lit = layout ? layout->bitsOf(marks_.weight) : std::vector<BitRun>();
  marks_.earlier = layout ? earlierBitsOf(*layout, marks_.weight) : std::vector<BitRun>();
  hover(std::nullopt);
  readings_->refresh();
  code_->refresh();
}

/// Which level a weight uses depends on its code, which may come later than the pick.
void BytePanel::markLevel() {
  const Layout* layout = pages_.layout();
  if (!layout || !layout->fieldWith(Role::Level)) return;
  const auto weight = pages_.weightAt(marks_.weight);
  if (!weight) return;
  const BitRun level = *levelBitsOf(*layout, weight->reading.code);
  if (marks_.isLit(level.plane, level.firstBit)) return;
  marks_.lit.push_back(level);
  planes_->revealLevel(level.plane);
  repaintMarks();
}

void BytePanel::hover(const std::optional<StoredBit>& owner) {
  marks_.hovered = owner;
  repaintMarks();
}

void BytePanel::repaintMarks() {
  planes_->repaintMarks();
  diagram_->update();
  card_->update();
}

void BytePanel::goTo() {
  if (!shownTensor_) return;
  const TensorInfo& info = store_.info(*shownTensor_);
  if (const auto weight = parsePosition(info.shape, goTo_->text())) {
    selection_.pickWeight(*weight);
    planes_->focusFirstPlane();
    return;
  }
  setLook(goTo_, "invalid");
  const std::int64_t last = info.elements() - 1;
  QToolTip::showText(goTo_->mapToGlobal(goTo_->rect().bottomLeft()),
                     QString("Give an index up to %1, or a position up to %2.")
                         .arg(last)
                         .arg(positionText(info.shape, last)),
                     goTo_);
}

}  // namespace quantscope
