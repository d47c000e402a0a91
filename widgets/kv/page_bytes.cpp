#include "widgets/kv/page_bytes.h"

#include <algorithm>

#include "widgets/bytes/plane_view.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kMostPageColumns = 64;

/// A page as a tensor of its type, whose rows are what lies together: one head of a token, one run
/// of its keys, or one column of all tokens. The byte view shades rows by turns.
std::shared_ptr<const Layout> layoutOf(const KvPages& page) {
  const KvGeometry& geometry = page.geometry;
  const std::int64_t run = std::min(geometry.run(page.part), geometry.headSize);
  const std::int64_t row = run > 1 ? run : geometry.pageSlots;
  Scheme scheme = parseScheme(toString(geometry.type));
  scheme.grouping = Grouping::Row;
  return std::make_shared<Layout>(nearestScheme(scheme),
                                  Matrix{geometry.slotCount() * geometry.columns() / row, row});
}

}  // namespace

KvPageBytes::KvPageBytes()
    : view_(new PlaneView(pages_, marks_, 0)),
      place_(new ElidedLabel),
      reading_(new ElidedLabel("muted")) {
  view_->setObjectName("kvBytes");
  view_->setAccessibleName("Bytes of the page");
  place_->setObjectName("kvPlace");
  reading_->setObjectName("kvReading");
  setLayout(inColumn({{view_, 1}, place_, reading_}, 3));

  connect(&pages_, &PackedPages::bytesWanted, this, [this](int plane, Range range) {
    const auto first = page_->bytes.begin();
    pages_.add(BytePage{
        .plane = plane, .range = range, .bytes = {first + range.begin, first + range.end}});
  });
  connect(view_, &PlaneView::picked, this,
          [this](std::int64_t index) { pick(page_->geometry.cellAt(page_->part, index)); });
  connect(view_, &PlaneView::hovered, this, [this](const std::optional<StoredBit>& owner) {
    if (!page_) return;
    marks_.hovered = owner;
    describe(owner ? owner->weights.begin : marks_.weight);
    view_->viewport()->update();
  });
}

void KvPageBytes::setPage(KvPages page) {
  page_ = std::move(page);
  pages_.setResult(std::make_shared<TensorResult>(), layoutOf(*page_));
  view_->holdPicture();
  arrange();
  pick(picked_);
}

void KvPageBytes::clear() {
  pages_.setResult(nullptr, nullptr);
  page_.reset();
  place_->clear();
  reading_->clear();
  view_->viewport()->update();
}

void KvPageBytes::pickHead(std::int64_t head) {
  if (page_) pick({picked_.slot, head * page_->geometry.headSize});
}

void KvPageBytes::setBinary(bool binary) {
  view_->setBinary(binary);
  arrange();
  view_->revealPicked();
}

void KvPageBytes::resizeEvent(QResizeEvent*) { arrange(); }

void KvPageBytes::pick(KvGeometry::Cell cell) {
  const KvGeometry& geometry = page_->geometry;
  picked_ = {std::min(cell.slot, geometry.slotCount() - 1),
             std::min(cell.column, geometry.columns() - 1)};
  marks_.weight = geometry.indexOf(page_->part, picked_.slot, picked_.column);
  marks_.lit = pages_.layout()->bitsOf(marks_.weight);
  marks_.hovered.reset();
  view_->revealPicked();
  describe(marks_.weight);
}

void KvPageBytes::describe(std::int64_t index) {
  const KvGeometry& geometry = page_->geometry;
  const auto [slot, column] = geometry.cellAt(page_->part, index);
  const QString place = QString("slot %1, head %2, element %3")
                            .arg(slot)
                            .arg(column / geometry.headSize)
                            .arg(column % geometry.headSize);
  if (slot >= page_->tokens.size()) {
    place_->setText(capitalized(place));
    reading_->setText("No token has been written here.");
    return;
  }
  std::vector<float> decoded(geometry.columns());
  page_->decode(slot, decoded.data());
  const double stored = decoded[column];
  QString reading = numberText(page_->originals[slot * geometry.columns() + column], 5) +
                    " reads back as " + numberText(stored, 5);
  if (isFp8(geometry.type)) {
    reading += QString(" = %1 × %2")
                   .arg(numberText(stored / page_->scale, 5), numberText(page_->scale, 5));
  }
  place_->setText(QString("Token %1 in %2").arg(page_->tokens.begin + slot).arg(place));
  reading_->setText(reading);
}

void KvPageBytes::arrange() {
  int columns = kMostPageColumns;
  while (columns > 1 && view_->widthFor(columns) > width()) columns /= 2;
  view_->setColumns(columns, std::clamp((width() - view_->widthFor(columns)) / columns, 0, 12));
}

}  // namespace quantscope
