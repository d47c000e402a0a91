#include "widgets/sweep/sweep_plot.h"

#include <qcustomplot.h>

#include <algorithm>
#include <utility>

#include "engine/sweep/sweep.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/families/trellis/trellis.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr double kReachPixels = 12;

/// A family's look follows from its place in the scheme table, so it never changes.
std::vector<LegendEntry> familyLooks() {
  using namespace okabe_ito;
  constexpr QColor kColors[] = {
      kSky, kOrange, kGreen, kPurple, kVermilion, kBlue, QColor(140, 140, 140)};
  constexpr Mark kMarks[] = {Mark::Dot, Mark::Cross, Mark::Ring};
  std::vector<LegendEntry> looks;
  for (const SchemeType& type : schemeTable()) {
    const QString family = toQString(type.family);
    if (std::ranges::count(looks, family, &LegendEntry::text) > 0) continue;
    looks.push_back({family, kMarks[looks.size() % std::size(kMarks)],
                     kColors[looks.size() % std::size(kColors)]});
  }
  return looks;
}

const LegendEntry& lookOf(const Scheme& scheme) {
  static const std::vector<LegendEntry> looks = familyLooks();
  return *std::ranges::find(looks, toQString(scheme.type->family), &LegendEntry::text);
}

}  // namespace

SweepPlot::SweepPlot()
    : Plot("sweepPlot", "Error against bits per weight",
           "Large marks are each type's usual scheme, and small ones the grid's. The dashed line, "
           "6.02 dB for each bit, is the best that any quantizer can do on independent normal "
           "weights of one variance. Weights whose rows differ in size can pass it.") {
  auto* measure = new SegmentedControl("sweepMeasure", {"SQNR", "Gap"});
  measure->setAccessibleName("Vertical axis");
  measure->setToolTip("Gap is the SQNR less the Gaussian bound, which sets close schemes apart.");
  addControl(measure);
  setFocusPolicy(Qt::TabFocus);
  setMargins({0, 5, 26 + QFontMetrics(smallFont()).averageCharWidth() * 12, 0});
  canvas().addGraph();
  canvas().xAxis->setLabel("Bits per quantized weight");

  connect(measure, &SegmentedControl::chosen, this, [this](int index) {
    showsGap_ = index == 1;
    redraw();
  });
  redraw();
}

void SweepPlot::setDots(std::vector<Dot> dots, std::optional<Marker> pinned) {
  pinned_ = std::move(pinned);
  dots_ = std::move(dots);
  std::ranges::stable_sort(dots_, {}, &Dot::bits);
  redraw();
}

QPointF SweepPlot::pointOf(const Marker& spot) const {
  return toPixel(spot.bits, heightOf(spot.bits, spot.sqnrDb));
}

double SweepPlot::heightOf(double bits, double sqnrDb) const {
  return showsGap_ ? sqnrDb - gaussianBoundDb(bits) : sqnrDb;
}

void SweepPlot::draw() {
  setPlaceholder(dots_.empty() ? "No error has been measured." : QString());
  if (dots_.empty()) return;
  // The usual span from the start, so that the axes hold still while results come.
  const double pinnedBits = pinned_ ? pinned_->bits : 2;
  const QCPRange bits(std::min({dots_.front().bits, pinnedBits, 2.0}) - 0.3,
                      std::max({dots_.back().bits, pinnedBits, 9.0}) + 0.3);
  const auto bound = [this](double at) { return heightOf(at, gaussianBoundDb(at)); };
  QCPRange heights(bound(bits.lower), bound(bits.upper));
  for (const Dot& dot : dots_) heights.expand(heightOf(dot.bits, dot.sqnrDb));
  if (pinned_) heights.expand(heightOf(pinned_->bits, pinned_->sqnrDb));
  const double margin = std::max(0.05 * heights.size(), 0.5);
  canvas().xAxis->setRange(bits);
  canvas().yAxis->setRange(heights.lower - margin, heights.upper + margin);
  canvas().yAxis->setLabel(showsGap_ ? "SQNR less the bound (dB)" : "SQNR (dB)");
  canvas().graph()->setData({bits.lower, bits.upper}, {bound(bits.lower), bound(bits.upper)}, true);
  canvas().graph()->setPen(QPen(theme().muted, 1, Qt::DashLine));
  Legend key{{"Gaussian bound", Mark::Dashes, theme().muted}};
  if (pinned_) key.insert(key.end(), {{kPinnedName, Mark::Frame}, {kCurrentName, Mark::Ring}});
  setLegend(std::move(key));
}

void SweepPlot::paint(QPainter& painter) const {
  painter.setRenderHint(QPainter::Antialiasing);
  paintKey(painter);
  paintCurve(painter, isLattice);
  paintCurve(painter, isTrellis);
  for (const bool usual : {false, true}) {
    for (const Dot& dot : dots_) {
      if (dot.usual != usual) continue;
      const LegendEntry& look = lookOf(dot.scheme);
      paintMark(painter, pointOf(dot), look.mark, withOpacity(look.color, usual ? 1 : 0.55F),
                usual ? 3.6 : 2);
    }
  }
}

/// Codes for several weights at once can approach the bound. A line shows how near they come.
void SweepPlot::paintCurve(QPainter& painter, bool (*isOfFamily)(const Scheme&)) const {
  QPolygonF curve;
  for (const Dot& dot : dots_) {
    if (!isOfFamily(dot.scheme)) continue;
    curve << pointOf(dot);
    painter.setPen(withOpacity(lookOf(dot.scheme).color, 0.7F));
  }
  painter.drawPolyline(curve);
}

/// The families are too many for one line. They stand in the margin at the right.
void SweepPlot::paintKey(QPainter& painter) const {
  std::vector<const LegendEntry*> looks;
  looks.reserve(dots_.size());
  for (const Dot& dot : dots_) looks.push_back(&lookOf(dot.scheme));
  std::ranges::sort(looks);
  looks.erase(std::unique(looks.begin(), looks.end()), looks.end());
  const QFontMetrics metrics = painter.fontMetrics();
  QPointF at(plotArea().right() + 12, plotArea().top() + metrics.height() / 2.0);
  for (const LegendEntry* look : looks) {
    paintMark(painter, at, look->mark, look->color, 3.6);
    painter.setPen(theme().muted);
    painter.drawText(at + QPointF(9, metrics.capHeight() / 2.0), look->text);
    at.ry() += metrics.height() + 2;
  }
}

void SweepPlot::paintOverlay(QPainter& painter) const {
  painter.setRenderHint(QPainter::Antialiasing);
  for (const Dot& dot : dots_) {
    if (dot.current) paintMark(painter, pointOf(dot), Mark::Ring, theme().text, 7);
  }
  if (pinned_) paintPinned(painter, pointOf(*pinned_));
  if (const Dot* dot = focusedDot()) paintPick(painter, pointOf(*dot));
}

QString SweepPlot::describe(QPointF point) const {
  const Dot* dot = dotAt(point);
  QStringList lines = dot != nullptr ? dot->tip : QStringList();
  if (pinned_ && QLineF(point, pointOf(*pinned_)).length() < kReachPixels) lines << pinned_->tip;
  return plainToolTip(lines);
}

void SweepPlot::keyPressEvent(QKeyEvent* event) {
  const int key = event->key();
  const Dot* dot = focusedDot();
  if (dot != nullptr && (key == Qt::Key_Return || key == Qt::Key_Enter || key == Qt::Key_Space)) {
    emit chosen(Scheme(dot->scheme));
    return;
  }
  if (dots_.empty() || (key != Qt::Key_Left && key != Qt::Key_Right)) {
    return Plot::keyPressEvent(event);
  }
  const std::ptrdiff_t from = dot != nullptr
                                  ? dot - dots_.data()
                                  : std::ranges::find_if(dots_, &Dot::current) - dots_.begin();
  const Dot& next = dots_[std::clamp<std::ptrdiff_t>(from + (key == Qt::Key_Left ? -1 : 1), 0,
                                                     std::ssize(dots_) - 1)];
  focused_ = next.scheme;
  redrawOverlay();
  announce(pointOf(next));
}

void SweepPlot::press(QPointF point) {
  if (const Dot* dot = dotAt(point)) emit chosen(Scheme(dot->scheme));
}

void SweepPlot::focusOutEvent(QFocusEvent* event) {
  focused_.reset();
  redrawOverlay();
  Plot::focusOutEvent(event);
}

const SweepPlot::Dot* SweepPlot::focusedDot() const {
  const auto dot =
      std::ranges::find_if(dots_, [&](const Dot& one) { return one.scheme == focused_; });
  return dot != dots_.end() ? &*dot : nullptr;
}

const SweepPlot::Dot* SweepPlot::dotAt(QPointF point) const {
  // Schemes may coincide, and then the keyboard's goes first.
  if (const Dot* dot = focusedDot(); dot != nullptr && pointOf(*dot) == point) return dot;
  const auto distance = [&](const Dot& dot) { return QLineF(point, pointOf(dot)).length(); };
  const auto nearest = std::ranges::min_element(dots_, {}, distance);
  return nearest != dots_.end() && distance(*nearest) < kReachPixels ? &*nearest : nullptr;
}

}  // namespace quantscope
