#include "widgets/bytes/plane_view.h"

#include <QKeyEvent>
#include <QMouseEvent>
#include <QPainter>
#include <QScrollBar>
#include <algorithm>
#include <array>
#include <cmath>

#include "widgets/common/theme.h"

namespace quantscope {
namespace {

/// A scroll bar counts in int, so beyond this one of its steps stands for several lines.
constexpr std::int64_t kMostScrollSteps = std::int64_t{1} << 30;
constexpr int kWheelUnitsPerLine = 40;
constexpr int kHexPadding = 4;
constexpr int kBinaryGap = 5;
constexpr int kGutterGap = 6;

}  // namespace

PlaneView::PlaneView(PackedPages& pages, const BitMarks& marks, int plane)
    : pages_(pages),
      marks_(marks),
      plane_(plane),
      digitFont_(monospaceFont()),
      digitWidth_(QFontMetrics(digitFont_).horizontalAdvance('0')),
      lineHeight_(QFontMetrics(digitFont_).height() + 3) {
  setFrameShape(QFrame::NoFrame);
  setFocusPolicy(Qt::StrongFocus);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  setMinimumHeight(3 * lineHeight_);
  viewport()->setMouseTracking(true);
  connect(verticalScrollBar(), &QScrollBar::actionTriggered, this, &PlaneView::followScrollBar);
  connect(&pages, &PackedPages::arrived, viewport(), qOverload<>(&QWidget::update));
}

void PlaneView::setBinary(bool binary) {
  binary_ = binary;
  viewport()->update();
}

void PlaneView::setColumns(int columns, int slack) {
  slack_ = slack;
  const std::int64_t topByte = topLine_ * columns_;
  columns_ = columns;
  setTopLine(topByte / columns);
}

int PlaneView::widthFor(int columns) const {
  return gutterWidth() + columns * leastCellWidth() + verticalScrollBar()->sizeHint().width();
}

void PlaneView::showAtTop(std::int64_t weight) {
  if (const auto bit = firstBitOf(weight)) setTopLine(*bit / 8 / columns_);
}

void PlaneView::revealPicked() {
  if (!plane()) return;
  // The code comes first and matters most, so where not all fits it is revealed last.
  for (const BitRun& run : std::vector(marks_.lit.rbegin(), marks_.lit.rend())) {
    if (run.plane != plane_) continue;
    const std::int64_t line = run.firstBit / 8 / columns_;
    const std::int64_t page = fullLines();
    const bool far = line < topLine_ - page || line >= topLine_ + 2 * page;
    setTopLine(far ? line - page / 2 : std::clamp(topLine_, line - page + 1, line));
  }
}

std::int64_t PlaneView::topWeight() const {
  if (planeBytes() == 0) return 0;
  return weightFor(*pages_.layout(), pages_.layout()->ownerOf(plane_, 8 * topLine_ * columns_), -1);
}

Range PlaneView::visibleBytes() const {
  const std::int64_t end = (topLine_ + ceilDiv(viewport()->height(), lineHeight_)) * columns_;
  return {topLine_ * columns_, std::min(end, planeBytes())};
}

QString PlaneView::textOf(std::int64_t byte) const {
  const int digits = binary_ ? 8 : 2;
  const auto value = plane() ? pages_.byteAt(plane_, byte) : std::nullopt;
  if (!value) return {digits, QChar(u'·')};
  return QString::number(*value, binary_ ? 2 : 16).rightJustified(digits, '0');
}

QRectF PlaneView::rectOf(std::int64_t bit) const {
  const std::int64_t line = bit / 8 / columns_ - topLine_;
  const auto column = static_cast<int>(bit / 8 % columns_);
  const double width = (cellWidth() - (binary_ ? kBinaryGap : 1)) / 8.0;
  return {gutterWidth() + column * cellWidth() + static_cast<double>(7 - bit % 8) * width,
          static_cast<double>(line * lineHeight_), width, lineHeight_ - 1.0};
}

const Plane* PlaneView::plane() const {
  const Layout* layout = pages_.layout();
  if (!layout || plane_ >= std::ssize(layout->planes())) return nullptr;
  return &layout->planes()[static_cast<std::size_t>(plane_)];
}

std::int64_t PlaneView::planeBytes() const { return plane() ? plane()->bytes : 0; }

int PlaneView::addressDigits() const {
  return static_cast<int>(QString::number(std::max<std::int64_t>(planeBytes() - 1, 16), 16).size());
}

int PlaneView::gutterWidth() const { return addressDigits() * digitWidth_ + kGutterGap; }

int PlaneView::cellWidth() const { return leastCellWidth() + slack_; }

int PlaneView::leastCellWidth() const {
  return binary_ ? 8 * (digitWidth_ + 1) + kBinaryGap : 2 * digitWidth_ + kHexPadding + 1;
}

int PlaneView::fullLines() const { return std::max(1, viewport()->height() / lineHeight_); }

std::int64_t PlaneView::lastTopLine() const {
  return std::max<std::int64_t>(0, ceilDiv(planeBytes(), columns_) - fullLines());
}

std::optional<std::int64_t> PlaneView::firstBitOf(std::int64_t weight) const {
  if (!plane()) return std::nullopt;
  std::optional<std::int64_t> first;
  for (const BitRun& run : pages_.layout()->bitsOf(weight)) {
    if (run.plane == plane_) first = std::min(first.value_or(run.firstBit), run.firstBit);
  }
  return first;
}

std::optional<StoredBit> PlaneView::ownerAt(QPointF point) const {
  const double x = point.x() - gutterWidth();
  if (x < 0 || x >= columns_ * cellWidth() || point.y() < 0) return std::nullopt;
  const std::int64_t line = topLine_ + static_cast<int>(point.y()) / lineHeight_;
  const std::int64_t byte = line * columns_ + static_cast<int>(x) / cellWidth();
  if (byte >= planeBytes()) return std::nullopt;
  const QRectF highest = rectOf(8 * byte + 7);
  const int fromLeft = std::min(7, static_cast<int>((point.x() - highest.x()) / highest.width()));
  return storedBitAt(*pages_.layout(), plane_, 8 * byte + 7 - fromLeft);
}

std::int64_t PlaneView::weightLinesAway(std::int64_t lines) const {
  const std::int64_t from = firstBitOf(marks_.weight).value_or(0);
  const std::int64_t lineBits = std::int64_t{8} * columns_;
  const std::int64_t steps =
      std::clamp(lines, -(from / lineBits), (8 * planeBytes() - 1 - from) / lineBits);
  const Layout& layout = *pages_.layout();
  return weightFor(layout, layout.ownerOf(plane_, from + steps * lineBits), marks_.weight);
}

void PlaneView::setTopLine(std::int64_t line) {
  topLine_ = std::clamp<std::int64_t>(line, 0, lastTopLine());
  verticalScrollBar()->setRange(0, scrollValueOf(lastTopLine()));
  verticalScrollBar()->setPageStep(fullLines());
  verticalScrollBar()->setValue(scrollValueOf(topLine_));
  viewport()->update();
}

void PlaneView::scrollTo(std::int64_t line) {
  const std::int64_t before = topLine_;
  setTopLine(line);
  if (topLine_ != before && !plane()->tensorWide) emit scrolled();
}

int PlaneView::scrollValueOf(std::int64_t line) const {
  return static_cast<int>(ceilDiv(line, lastTopLine() / kMostScrollSteps + 1));
}

void PlaneView::followScrollBar(int action) {
  std::int64_t line =
      verticalScrollBar()->sliderPosition() * (lastTopLine() / kMostScrollSteps + 1);
  if (action == QScrollBar::SliderSingleStepAdd) line = topLine_ + 1;
  if (action == QScrollBar::SliderSingleStepSub) line = topLine_ - 1;
  if (action == QScrollBar::SliderPageStepAdd) line = topLine_ + fullLines();
  if (action == QScrollBar::SliderPageStepSub) line = topLine_ - fullLines();
  scrollTo(line);
}

void PlaneView::resizeEvent(QResizeEvent*) { setTopLine(topLine_); }

void PlaneView::wheelEvent(QWheelEvent* event) {
  wheelRest_ += event->angleDelta().y();
  scrollTo(topLine_ - wheelRest_ / kWheelUnitsPerLine);
  wheelRest_ %= kWheelUnitsPerLine;
  emit hovered(ownerAt(event->position()));
}

void PlaneView::keyPressEvent(QKeyEvent* event) {
  if (planeBytes() == 0) return;
  const std::int64_t last = pages_.layout()->matrix().size() - 1;
  const auto pick = [&](std::int64_t weight) {
    emit picked(std::clamp<std::int64_t>(weight, 0, last));
  };
  const int key = event->key();
  if (key == Qt::Key_Left) return pick(marks_.weight - 1);
  if (key == Qt::Key_Right) return pick(marks_.weight + 1);
  if (key == Qt::Key_Up) return pick(weightLinesAway(-1));
  if (key == Qt::Key_Down) return pick(weightLinesAway(1));
  if (key == Qt::Key_PageUp) return pick(weightLinesAway(-fullLines()));
  if (key == Qt::Key_PageDown) return pick(weightLinesAway(fullLines()));
  if (key == Qt::Key_Home) return pick(0);
  if (key == Qt::Key_End) return pick(last);
  event->ignore();
}

void PlaneView::mousePressEvent(QMouseEvent* event) {
  if (const auto owner = ownerAt(event->position())) {
    emit picked(weightFor(*pages_.layout(), *owner, marks_.weight));
  }
}

void PlaneView::mouseMoveEvent(QMouseEvent* event) { emit hovered(ownerAt(event->position())); }

bool PlaneView::viewportEvent(QEvent* event) {
  if (event->type() == QEvent::Leave) emit hovered(std::nullopt);
  return QAbstractScrollArea::viewportEvent(event);
}

bool PlaneView::hasVisibleBytes() const {
  const Range bytes = visibleBytes();
  return bytes.empty() ||
         (pages_.byteAt(plane_, bytes.begin) && pages_.byteAt(plane_, bytes.end - 1));
}

void PlaneView::paintEvent(QPaintEvent*) {
  if (picture_.isNull() || hasVisibleBytes()) holding_ = false;
  if (!holding_) paintPicture();
  QPainter painter(viewport());
  painter.fillRect(viewport()->rect(), theme().surface);
  if (marks_.stale || holding_) painter.setOpacity(kStaleOpacity);
  painter.drawPixmap(0, 0, picture_);
}

void PlaneView::paintPicture() {
  picture_ = QPixmap(viewport()->size() * devicePixelRatioF());
  picture_.setDevicePixelRatio(devicePixelRatioF());
  picture_.fill(theme().surface);
  QPainter painter(&picture_);
  painter.setFont(digitFont_);
  const Range bytes = visibleBytes();
  for (std::int64_t byte = bytes.begin; byte < bytes.end; ++byte) {
    paintByte(painter, byte);
    if (byte % columns_ != 0) continue;
    painter.setPen(hasFocus() ? theme().accent : theme().muted);
    painter.drawText(QRectF(0, rectOf(8 * byte).top(), gutterWidth(), lineHeight_ - 1),
                     Qt::AlignVCenter,
                     QString::number(byte, 16).rightJustified(addressDigits(), '0'));
  }
}

void PlaneView::paintByte(QPainter& painter, std::int64_t byte) const {
  const Layout& layout = *pages_.layout();
  // In a cast and in a codebook, blocks give the eye nothing to hold on to.
  const bool byItem = binary_ || layout.codeCount() == 0 || plane()->tensorWide;
  std::array<bool, 8> lit{};  // From the left.
  std::array<QColor, 8> colors;
  for (std::size_t at = 0; at < lit.size(); ++at) {
    const std::int64_t bit = 8 * byte + 7 - static_cast<std::int64_t>(at);
    const StoredBit owner = storedBitAt(layout, plane_, bit);
    const std::int64_t shade = owner.block + (byItem ? owner.item : 0);
    colors[at] = marks_.colorOf(plane_, bit, owner, shade);
    lit[at] = marks_.isLit(plane_, bit);
  }

  const QRectF cell = rectOf(8 * byte + 7) | rectOf(8 * byte);
  const auto edge = [&](std::size_t at) {
    return qRound(cell.left() + cell.width() * static_cast<double>(at) / 8);
  };
  for (std::size_t from = 0, to = 1; to <= colors.size(); ++to) {
    if (to < colors.size() && colors[to] == colors[from]) continue;
    painter.fillRect(edge(from), qRound(cell.top()), edge(to) - edge(from), lineHeight_ - 1,
                     colors[from]);
    from = to;
  }

  const QString text = textOf(byte);
  const double pitch = binary_ ? cell.width() / 8 : digitWidth_;
  double left = cell.center().x() - pitch * static_cast<double>(text.size()) / 2;
  const qsizetype bitsPerDigit = 8 / text.size();
  const bool* bits = lit.data();
  for (const QChar digit : text) {
    const bool onLight = 2 * std::count(bits, bits + bitsPerDigit, true) > bitsPerDigit;
    painter.setPen(onLight ? QColor(Qt::black) : theme().text);
    QStaticText& shape = digits_[digit];
    if (shape.text().isEmpty()) shape.setText(digit);
    painter.drawStaticText(QPointF(left + (pitch - digitWidth_) / 2, cell.top() + 1), shape);
    left += pitch;
    bits += bitsPerDigit;
  }

  // A single lit bit is too thin to find among hex digits.
  if (std::count(lit.begin(), lit.end(), true) > 0) {
    painter.setPen(theme().text);
    painter.drawRect(cell.adjusted(0, 0, -1, -1));
  }
}

}  // namespace quantscope
