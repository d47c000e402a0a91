#include "widgets/bytes/block_diagram.h"

#include <QMouseEvent>
#include <QPainter>
#include <algorithm>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kBandGap = 6;

/// Items narrower than this are not told apart.
constexpr int kLeastItemWidth = 3;

/// Of a tensor's input scales, a block has only those of its own columns.
Range bytesServing(const Layout& layout, int plane, std::int64_t block) {
  const Field* inputs = layout.fieldWith(Role::InputScale);
  if (!inputs || inputs->parts.front().plane != plane) {
    return layout.recordsOf(plane, {block, block + 1});
  }
  const std::int64_t each = layout.blockSize() * inputs->bits / 8;
  const std::int64_t first = block % layout.blocksPerRow() * each;
  return {first, first + each};
}

}  // namespace

std::int64_t BlockDiagram::Band::bitAt(int x) const {
  return bits.begin + (x - area.left()) * bits.size() / area.width();
}

int BlockDiagram::Band::xOf(std::int64_t bit) const {
  return area.left() + static_cast<int>(ceilDiv((bit - bits.begin) * area.width(), bits.size()));
}

BlockDiagram::BlockDiagram(const PackedPages& pages, const BitMarks& marks)
    : pages_(pages), marks_(marks) {
  setObjectName("diagram");
  setAccessibleName("Diagram of the picked weight's block");
  setFixedHeight(fontMetrics().height() + 6);
  setMouseTracking(true);
}

std::vector<BlockDiagram::Band> BlockDiagram::bands() const {
  const Layout* layout = pages_.layout();
  if (!layout) return {};
  const std::int64_t block = layout->blockOf(marks_.weight);
  const std::optional<BitRun> levels = levelBitsOf(*layout, 0);
  std::vector<Band> bands;
  std::int64_t bits = 0;
  for (int plane = 0; plane < std::ssize(layout->planes()); ++plane) {
    const Range bytes = bytesServing(*layout, plane, block);
    // A codebook would dwarf the block.
    if (bytes.empty() || (levels && levels->plane == plane)) continue;
    bands.push_back({plane, {8 * bytes.begin, 8 * bytes.end}});
    bits += 8 * bytes.size();
  }
  if (bands.empty()) return {};

  // Every band gets room for its size; the rest is shared out by bits.
  int left = fontMetrics().horizontalAdvance(caption()) + 2 * kBandGap;
  const int count = static_cast<int>(bands.size());
  const int room = std::max(count, width() - left - (count - 1) * kBandGap);
  const int least = std::min(fontMetrics().horizontalAdvance("000 B"), room / count);
  const int spare = room - count * least;
  for (Band& band : bands) {
    band.area = {left, 0, least + static_cast<int>(spare * band.bits.size() / bits), height()};
    left += band.area.width() + kBandGap;
  }
  return bands;
}

QString BlockDiagram::caption() const {
  if (pages_.layout()->blockCount() == 1) return "Tensor";
  return "Block " + countText(pages_.layout()->blockOf(marks_.weight));
}

std::optional<StoredBit> BlockDiagram::ownerAt(QPoint point) const {
  for (const Band& band : bands()) {
    if (band.area.contains(point))
      return storedBitAt(*pages_.layout(), band.plane, band.bitAt(point.x()));
  }
  return std::nullopt;
}

void BlockDiagram::paintEvent(QPaintEvent*) {
  if (!pages_.layout()) return;
  QPainter painter(this);
  if (marks_.stale) painter.setOpacity(kStaleOpacity);
  painter.setPen(theme().muted);
  painter.drawText(rect(), Qt::AlignVCenter, caption());
  painter.setFont(smallFont());
  for (const Band& band : bands()) paintBand(painter, band);
}

void BlockDiagram::paintBand(QPainter& painter, const Band& band) const {
  // Asking pixel by pixel costs the same for a block of any size.
  const Layout& layout = *pages_.layout();
  for (int x = band.area.left(); x <= band.area.right(); ++x) {
    const std::int64_t bit = band.bitAt(x);
    const StoredBit owner = storedBitAt(layout, band.plane, bit);
    const int itemBits =
        owner.field < 0 ? 0 : layout.fields()[static_cast<std::size_t>(owner.field)].bits;
    const bool distinct =
        std::int64_t{itemBits} * band.area.width() >= kLeastItemWidth * band.bits.size();
    painter.fillRect(x, 0, 1, height(),
                     marks_.colorOf(band.plane, bit, owner, distinct ? owner.item : 1));
  }

  const QString size = bytesText(band.bits.size() / 8);
  const QRect label = painter.boundingRect(band.area.adjusted(0, 0, -4, 0),
                                           Qt::AlignRight | Qt::AlignVCenter, size);
  bool labelOnLight = false;
  for (const BitRun& run : marks_.lit) {
    if (run.plane != band.plane || !band.bits.contains(run.firstBit)) continue;
    const int left = std::min(band.xOf(run.firstBit), band.area.right() - 1);
    const QRect lit(left, 0, std::max(2, band.xOf(run.firstBit + run.width) - left), height());
    painter.fillRect(lit, fieldColor(run.field));
    labelOnLight = labelOnLight || lit.contains(label.center());
  }
  painter.setPen(labelOnLight ? QColor(Qt::black) : theme().text);
  painter.drawText(label, Qt::AlignCenter, size);
}

void BlockDiagram::mousePressEvent(QMouseEvent* event) {
  if (const auto owner = ownerAt(event->pos())) {
    emit picked(weightFor(*pages_.layout(), *owner, marks_.weight));
  }
}

void BlockDiagram::mouseMoveEvent(QMouseEvent* event) { emit hovered(ownerAt(event->pos())); }

void BlockDiagram::leaveEvent(QEvent*) { emit hovered(std::nullopt); }

}  // namespace quantscope
