#include "widgets/bytes/plane_strip.h"

#include <QGridLayout>
#include <algorithm>
#include <numeric>

#include "widgets/bytes/plane_view.h"
#include "widgets/common/labels.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kMostColumns = 64;
constexpr int kTensorWideColumns = 8;
constexpr int kMostSlack = 18;
constexpr int kSpacing = 10;

/// Fewer bytes to a line: a divisor of the record if one is near, so that records start on a line.
int narrower(int columns, std::int64_t recordBytes) {
  constexpr int kLongestAlignedRecord = 512;
  if (recordBytes > kLongestAlignedRecord) return std::max(1, columns / 2);
  for (int fewer = columns - 1; 2 * fewer >= columns; --fewer) {
    if (recordBytes % fewer == 0) return fewer;
  }
  return std::max(1, columns / 2);
}

int firstColumns(const Plane& plane) {
  const int most = plane.tensorWide ? kTensorWideColumns : kMostColumns;
  if (plane.recordBytes <= most) return static_cast<int>(plane.recordBytes);
  const int divisor = narrower(most + 1, plane.recordBytes);
  return plane.tensorWide || plane.recordBytes % divisor != 0 ? most : divisor;
}

}  // namespace

PlaneStrip::PlaneStrip(PackedPages& pages, const BitMarks& marks)
    : pages_(pages), marks_(marks), grid_(new QGridLayout(this)) {
  grid_->setContentsMargins(0, 0, 0, 0);
  grid_->setHorizontalSpacing(kSpacing);
  grid_->setVerticalSpacing(2);
  grid_->setRowStretch(1, 1);
}

void PlaneStrip::showResult(bool sameTensor) {
  const std::vector<Plane>& planes = pages_.layout()->planes();
  while (views_.size() > planes.size()) {
    delete views_.back();
    delete titles_.back();
    views_.pop_back();
    titles_.pop_back();
    grid_->setColumnStretch(static_cast<int>(views_.size()), 0);
  }
  while (views_.size() < planes.size()) addView();

  for (std::size_t plane = 0; plane < planes.size(); ++plane) {
    const QString name = toQString(planes[plane].name);
    titles_[plane]->setText(name + " · " + bytesText(planes[plane].bytes));
    views_[plane]->setAccessibleName("Bytes of " + name);
    views_[plane]->holdPicture();
  }
  if (!sameTensor) scrolledTo_.reset();
  arrange();
  // Painting would ask too, but then the bytes would need a frame of their own.
  for (const PlaneView* view : views_) {
    if (view->isVisible()) view->hasVisibleBytes();
  }
}

void PlaneStrip::setBinary(bool binary) {
  binary_ = binary;
  for (PlaneView* view : views_) view->setBinary(binary);
  arrange();
}

void PlaneStrip::revealPicked() {
  scrolledTo_.reset();
  for (PlaneView* view : views_) view->revealPicked();
}

void PlaneStrip::revealLevel(int plane) {
  views_.at(static_cast<std::size_t>(plane))->revealPicked();
}

void PlaneStrip::repaintMarks() {
  for (PlaneView* view : views_) view->viewport()->update();
}

void PlaneStrip::focusFirstPlane() {
  if (!views_.empty()) views_.front()->setFocus();
}

void PlaneStrip::resizeEvent(QResizeEvent*) { arrange(); }

void PlaneStrip::addView() {
  const int plane = static_cast<int>(views_.size());
  auto* title = new ElidedLabel("muted");
  title->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  auto* view = new PlaneView(pages_, marks_, plane);
  view->setObjectName(QString("plane%1").arg(plane));
  view->setBinary(binary_);
  grid_->addWidget(title, 0, plane);
  grid_->addWidget(view, 1, plane);
  title->show();
  view->show();
  titles_.push_back(title);
  views_.push_back(view);

  connect(view, &PlaneView::hovered, this, &PlaneStrip::hovered);
  connect(view, &PlaneView::picked, this, &PlaneStrip::picked);
  connect(view, &PlaneView::scrolled, this, [this, view] {
    scrolledTo_ = view->topWeight();
    for (PlaneView* other : views_) {
      if (other != view) other->showAtTop(*scrolledTo_);
    }
  });
}

void PlaneStrip::arrange() {
  if (!pages_.layout() || views_.size() != pages_.layout()->planes().size()) return;
  const std::vector<int> columns = fittingColumns();
  const int cells = std::accumulate(columns.begin(), columns.end(), 0);
  const int slack = std::clamp((width() - widthFor(columns)) / cells, 0, kMostSlack);
  for (std::size_t plane = 0; plane < views_.size(); ++plane) {
    views_[plane]->setColumns(columns[plane], slack);
    grid_->setColumnStretch(static_cast<int>(plane),
                            widthOf(plane, columns[plane]) + slack * columns[plane]);
  }
  grid_->activate();
  for (PlaneView* view : views_) {
    if (scrolledTo_) {
      view->showAtTop(*scrolledTo_);
    } else {
      view->revealPicked();
    }
  }
}

/// A narrow plane still has room for its title.
int PlaneStrip::widthOf(std::size_t plane, int columns) const {
  return std::max(views_[plane]->widthFor(columns),
                  fontMetrics().horizontalAdvance(titles_[plane]->text() + ' '));
}

int PlaneStrip::widthFor(const std::vector<int>& columns) const {
  int needed = -kSpacing;
  for (std::size_t plane = 0; plane < columns.size(); ++plane) {
    needed += widthOf(plane, columns[plane]) + kSpacing;
  }
  return needed;
}

std::vector<int> PlaneStrip::fittingColumns() const {
  const std::vector<Plane>& planes = pages_.layout()->planes();

  // Start from one record to a line, then narrow the widest plane or double them all.
  std::vector<int> columns;
  columns.reserve(planes.size());
  for (const Plane& plane : planes) columns.push_back(firstColumns(plane));
  while (widthFor(columns) > width()) {
    const auto widest = std::max_element(columns.begin(), columns.end());
    if (*widest == 1) return columns;
    *widest =
        narrower(*widest, planes[static_cast<std::size_t>(widest - columns.begin())].recordBytes);
  }
  while (true) {
    std::vector<int> doubled = columns;
    for (std::size_t plane = 0; plane < planes.size(); ++plane) {
      const Plane& where = planes[plane];
      const bool followsBlocks =
          !where.tensorWide && where.blocksPerRecord * where.rowsPerRecord == 1;
      if (followsBlocks && columns[plane] < where.bytes) doubled[plane] *= 2;
    }
    if (doubled == columns || widthFor(doubled) > width()) return columns;
    columns = doubled;
  }
}

}  // namespace quantscope
