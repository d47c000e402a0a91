#include "widgets/layers/summary_bar.h"

#include <QBoxLayout>
#include <algorithm>

#include "engine/analysis/metrics.h"
#include "widgets/common/cards.h"
#include "widgets/common/estimates.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr double kScale = 1.5;

QString ratioText(ResultStore::Sizes sizes) {
  if (sizes.before == sizes.after || sizes.before == 0 || sizes.after == 0) return {};
  const double ratio = static_cast<double>(sizes.before) / static_cast<double>(sizes.after);
  return ratio > 1 ? QString::number(ratio, 'f', 2) + "× smaller"
                   : QString::number(1 / ratio, 'f', 2) + "× larger";
}

QString againstA(const QString& change) { return change == "=" ? "as A" : change + " vs A"; }

}  // namespace

SummaryBar::SummaryBar(const ResultStore& store, const ResultStore& pinned)
    : store_(store),
      pinned_(pinned),
      size_(new FigureReadout("totalSize", "Model size", explain::kSize, kScale)),
      bits_(new FigureReadout("totalBits", "Bits per weight",
                              QString(explain::kBitsPerWeight) + " Kept tensors count too.",
                              kScale)),
      tensors_(new FigureReadout("totalTensors", "Tensors quantized",
                                 "The others are kept as they are; the table says why.", kScale)) {
  QBoxLayout* row = inRow({size_, bits_}, 16);
  setLayout(row);
  for (const Metric* metric : metricsIn(Metric::kHeadline)) {
    auto* figure =
        new FigureReadout(toQString("total/" + metric->key),
                          toQString((metric->needs ? "" : "Overall ") + metric->title),
                          toQString(metric->help + " Over all quantized tensors."), kScale);
    metrics_.emplace_back(metric, figure);
    row->addWidget(figure);
  }
  row->addWidget(tensors_);
  connect(&store, &ResultStore::changed, this, &SummaryBar::refresh);
  connect(&pinned, &ResultStore::changed, this, &SummaryBar::refresh);
  refresh();
}

void SummaryBar::setBrief(bool brief) {
  if (std::exchange(brief_, brief) != brief) refresh();
}

void SummaryBar::showSize() {
  const auto& sizes = store_.sizes();
  if (!sizes) return size_->setValue("–", true);
  const auto& first = pinned_.sizes();
  size_->setValue(
      bytesText(sizes->before) + " → " + bytesText(sizes->after), !store_.isPlanned(),
      first ? againstA(bytesChangeText(sizes->after - first->after)) : ratioText(*sizes));
}

void SummaryBar::showMetrics() {
  const auto totalOf = [](const Metric& metric, const ResultStore& store) {
    return store.totalFigures() ? metric.ofTotal(*store.totalFigures()) : std::nullopt;
  };
  const bool sampled = store_.totalFigures() && store_.totalFigures()->sampledTensors > 0;
  // A figure that an estimate lacks keeps its place meanwhile.
  const std::vector<const Metric*> shown = shownHeadlines([&](const Metric& metric) {
    const bool wasKnown = store_.totals() && metric.ofTotal(*store_.totals());
    return !brief_ && (wasKnown || totalOf(metric, store_));
  });
  for (const auto& [metric, figure] : metrics_) {
    const std::optional<double> now = totalOf(*metric, store_);
    QString detail;
    if (const auto before = totalOf(*metric, pinned_); now && before) {
      detail = againstA(withoutUnit(changeText(*metric, changeBetween(*before, *now), sampled)));
    } else if (now && sampled) {
      detail = "estimate";
    } else if (store_.totals() && store_.totals()->unmeasuredTensors > 0) {
      detail = "Some weights are unmatched";
    }
    figure->setValue(now ? figureText(*metric, now, sampled) : "–", store_.areTotalFiguresStale(),
                     detail);
    figure->setVisible(std::ranges::count(shown, metric) > 0);
  }
}

void SummaryBar::refresh() {
  showSize();
  showMetrics();
  tensors_->setVisible(!brief_ || !pinned_.model());  // The changes against A need its room.
  const Totals* totals = store_.totalFigures();
  const bool stale = store_.areTotalFiguresStale();
  if (!totals) {
    for (FigureReadout* figure : {bits_, tensors_}) figure->setValue("–", stale);
    return;
  }
  bits_->setValue(totals->weights > 0 ? QString::number(totals->bitsPerWeight, 'f', 2) : "–",
                  stale);
  QString detail = "of " + countText(static_cast<std::int64_t>(store_.size()));
  if (totals->fallbackTensors > 0) {
    detail += " · " + countText(static_cast<std::int64_t>(totals->fallbackTensors), "fall-back");
  }
  if (totals->tensorsWithWarnings > 0) {
    detail +=
        " · " + countText(static_cast<std::int64_t>(totals->tensorsWithWarnings)) + " flagged";
  }
  tensors_->setValue(countText(static_cast<std::int64_t>(totals->quantizedTensors)), stale, detail);
}

}  // namespace quantscope
