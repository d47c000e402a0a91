#include "widgets/sweep/sweep_view.h"

#include <algorithm>

#include "engine/analysis/metrics.h"
#include "kernels/families/trellis/trellis.h"
#include "widgets/common/cards.h"
#include "widgets/common/heat_table.h"
#include "widgets/common/labels.h"
#include "widgets/common/wording.h"
#include "widgets/sweep/sweep_plot.h"

namespace quantscope {
namespace {

QString decibelsText(const SweepPoint& point, int decimals) {
  return point.weights == 0 ? "kept" : decibelText(point.sqnrDb(), decimals);
}

/// The tensor's share of the model's predicted KL, if it took this scheme.
QString sweptShareText(const SweepView::Content& content, const SweepPoint& point) {
  if (!content.othersKl || point.predictedKl.value_or(0) <= 0) return {};
  return toQString(formatShare(*point.predictedKl / (*point.predictedKl + *content.othersKl)));
}

QStringList tipOf(const SweepView::Content& content, const Scheme& scheme,
                  const SweepPoint* point) {
  QStringList lines{toQString(shortName(scheme))};
  if (point == nullptr) {
    lines << "Not measured yet";
  } else if (point->weights == 0) {
    lines << "Nothing would be quantized";
  } else {
    if (point->predictedKl) {
      const QString share = sweptShareText(content, *point);
      lines << "Predicted KL: " + numberText(*point->predictedKl) +
                   (share.isEmpty() ? "" : ", " + share + " of the model's");
    }
    lines << "SQNR: " + decibelsText(*point, 2) << "Size: " + bytesText(point->bytes)
          << QString("%1 bits per quantized weight").arg(point->bitsPerWeight(), 0, 'f', 2)
          << "Largest error: " + numberText(point->maxError);
    if (isTrellis(scheme)) lines << "Large tensors are estimated from a sample of their tiles";
    if (point->fallbacks > 0) {
      lines << "* Another scheme stands in for it in " + countText(point->fallbacks, "tensor");
    }
  }
  if (scheme == content.current) {
    lines << "In use";
  } else if (content.adoptable) {
    lines << "Click or press Enter to use it";
  }
  return lines;
}

HeatTable::Cell cellOf(const SweepView::Content& content, const OptionalScheme& scheme,
                       bool named) {
  const SweepPoint* point = scheme ? content.find(*scheme) : nullptr;
  if (!scheme || (point == nullptr && content.final)) return {};
  HeatTable::Cell cell{
      .text = "…", .tip = tipOf(content, *scheme, point), .marked = scheme == content.current};
  if (point != nullptr) {
    cell.text = decibelsText(*point, 1);
    cell.detail = bytesText(point->bytes);
    cell.sqnrDb = point->sqnrDb();
    if (point->predictedKl) {
      const QString share = sweptShareText(content, *point);
      cell.text = share.isEmpty() ? numberText(*point->predictedKl, 2) : share;
      cell.sqnrDb = ErrorSums{*point->predictedKl, 1}.sqnrDb();
    }
    if (point->fallbacks > 0) cell.text += '*';
  }
  if (named) cell.text.prepend(toQString(scheme->type->name) + ": ");
  return cell;
}

std::vector<SweepPlot::Dot> dotsOf(const SweepView::Content& content) {
  std::vector<SweepPlot::Dot> dots;
  for (const Scheme& scheme : content.plan.schemes()) {
    const SweepPoint* point = content.find(scheme);
    if (point == nullptr || !point->sqnrDb()) continue;
    dots.push_back({{point->bitsPerWeight(), *point->sqnrDb(), tipOf(content, scheme, point)},
                    scheme,
                    std::ranges::count(content.plan.usual, scheme) > 0,
                    scheme == content.current});
  }
  return dots;
}

std::optional<SweepPlot::Marker> spotOf(const std::optional<SweepPoint>& pinned) {
  if (!pinned || !pinned->sqnrDb()) return std::nullopt;
  const QString tip = QString("%1: %2 at %3 bits")
                          .arg(kPinnedName, decibelsText(*pinned, 2))
                          .arg(pinned->bitsPerWeight(), 0, 'f', 2);
  return SweepPlot::Marker{pinned->bitsPerWeight(), *pinned->sqnrDb(), {tip}};
}

}  // namespace

SweepView::SweepView()
    : table_(new HeatTable("sweepGrid", "SQNR and size by bit width and block size")),
      footnote_(new ElidedLabel("muted")),
      plot_(new SweepPlot) {
  footnote_->setObjectName("sweepFootnote");
  footnote_->setText("* Its blocks do not fit a tensor's rows, so another scheme stands in there.");
  setLayout(inRow({{inColumn({{table_, 1}, footnote_}, 2), 4}, {plot_, 3}}, 14));

  const auto adopt = [this](const Scheme& scheme) {
    if (adoptable_) emit adopted(scheme);
  };
  connect(plot_, &SweepPlot::chosen, this, adopt);
  connect(table_, &HeatTable::chosen, this, [this, adopt](int line, int column) {
    // A copy, as adopting it replaces the grid.
    if (const OptionalScheme scheme = grid_.rows.at(line).cells.at(column)) adopt(*scheme);
  });
}

void SweepView::setContent(const Content& content) {
  grid_ = content.plan.grid;
  adoptable_ = content.adoptable;
  QStringList columns;
  for (const std::string& column : grid_.columns) columns << toQString(column);

  std::vector<HeatTable::Row> rows;
  bool hasMarks = false;
  for (const SweepGrid::Row& row : grid_.rows) {
    HeatTable::Row& shown = rows.emplace_back(HeatTable::Row{toQString(row.title)});
    for (const OptionalScheme& scheme : row.cells) {
      shown.cells.push_back(cellOf(content, scheme, row.mixesTypes));
      hasMarks |= shown.cells.back().text.endsWith('*');
    }
  }
  table_->setCells(columns, rows);
  footnote_->setVisible(hasMarks);
  static_cast<QBoxLayout*>(layout())->setStretch(0, columns.size() > 1 ? 4 : 1);
  table_->viewport()->setCursor(adoptable_ ? Qt::PointingHandCursor : Qt::ArrowCursor);
  plot_->setDots(dotsOf(content), spotOf(content.pinned));
}

}  // namespace quantscope
