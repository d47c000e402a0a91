#include "widgets/layers/summary_bar.h"

#include <QBoxLayout>

#include "engine/analysis/meters/measure.h"
#include "widgets/common/figure.h"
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

Figure* figureOf(const QString& name, Measure measure) {
  return new Figure(name, capitalized(toQString(titleOf(measure))), toQString(describe(measure)),
                    kScale);
}

}  // namespace

SummaryBar::SummaryBar(const ResultStore& store, const ResultStore& pinned)
    : store_(store),
      pinned_(pinned),
      size_(new Figure("totalSize", "Model size", explain::kSize, kScale)),
      bits_(new Figure("totalBits", "Bits per weight",
                       QString(explain::kBitsPerWeight) + " Kept tensors count too.", kScale)),
      sqnr_(new Figure("totalSqnr", "Overall SQNR",
                       QString(explain::kSqnr) + " Over all quantized tensors.", kScale)),
      weighted_(figureOf("totalWeighted", Measure::Weighted)),
      output_(figureOf("totalOutput", Measure::Output)),
      tensors_(new Figure("totalTensors", "Tensors quantized",
                          "The others are kept as they are; the table says why.", kScale)) {
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(8, 0, 0, 0);
  row->setSpacing(16);
  for (Figure* figure : {size_, bits_, sqnr_, weighted_, output_, tensors_}) {
    row->addWidget(figure);
  }
  connect(&store, &ResultStore::changed, this, &SummaryBar::refresh);
  connect(&pinned, &ResultStore::changed, this, &SummaryBar::refresh);
  refresh();
}

void SummaryBar::showSize() {
  const auto& sizes = store_.sizes();
  if (!sizes) return size_->setValue("–", true);
  const auto& first = pinned_.sizes();
  size_->setValue(
      bytesText(sizes->before) + " → " + bytesText(sizes->after), !store_.isPlanned(),
      first ? againstA(bytesChangeText(sizes->after - first->after)) : ratioText(*sizes));
}

void SummaryBar::showErrors(const Totals& totals, const Totals* first) {
  const bool stale = !store_.isComplete();
  const auto sqnr = totals.statistics.sqnrDb();
  const auto firstSqnr = first ? first->statistics.sqnrDb() : std::nullopt;
  sqnr_->setValue(sqnrText(totals.statistics), stale,
                  sqnr && firstSqnr ? againstA(changeText(*sqnr - *firstSqnr, "")) : "");
  if (totals.unmeasuredTensors > 0) sqnr_->setValue("–", stale, "Some weights are unmatched");

  // Only the most telling measure gets a figure.
  const Measure measure = totals.output ? Measure::Output : Measure::Weighted;
  const auto errorOf = [measure](const Totals* of) {
    const auto sums = of ? errorBy(measure, *of) : std::nullopt;
    return sums ? sums->relative() : std::nullopt;
  };
  const auto error = errorOf(&totals);
  const auto firstError = errorOf(first);
  weighted_->setVisible(error && measure == Measure::Weighted);
  output_->setVisible(error && measure == Measure::Output);
  if (!error) return;
  (measure == Measure::Output ? output_ : weighted_)
      ->setValue(percentText(*error), stale,
                 firstError ? againstA(changeText(100 * (*error - *firstError), "")) : "");
}

void SummaryBar::refresh() {
  showSize();
  const auto& totals = store_.totals();
  const bool stale = !store_.isComplete();
  if (!totals) {
    for (Figure* figure : {bits_, sqnr_, tensors_}) figure->setValue("–", stale);
    for (Figure* figure : {weighted_, output_}) figure->hide();
    return;
  }
  bits_->setValue(totals->weights > 0 ? QString::number(totals->bitsPerWeight, 'f', 2) : "–",
                  stale);
  showErrors(*totals, pinned_.totals() ? &*pinned_.totals() : nullptr);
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
