#include "widgets/layers/summary_bar.h"

#include <QBoxLayout>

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

}  // namespace

SummaryBar::SummaryBar(const ResultStore& store)
    : store_(store),
      size_(new Figure("totalSize", "Model size", explain::kSize, kScale)),
      bits_(new Figure("totalBits", "Bits per weight",
                       QString(explain::kBitsPerWeight) + " Kept tensors count too.", kScale)),
      sqnr_(new Figure("totalSqnr", "Overall SQNR",
                       QString(explain::kSqnr) + " Over all quantized tensors.", kScale)),
      tensors_(new Figure("totalTensors", "Tensors quantized",
                          "The others are kept as they are; the table says why.", kScale)) {
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(8, 0, 0, 0);
  row->setSpacing(16);
  row->addWidget(size_, 7);
  row->addWidget(bits_, 3);
  row->addWidget(sqnr_, 3);
  row->addWidget(tensors_, 7);
  connect(&store, &ResultStore::changed, this, &SummaryBar::refresh);
}

void SummaryBar::refresh() {
  if (const auto& sizes = store_.sizes()) {
    size_->setValue(bytesText(sizes->before) + " → " + bytesText(sizes->after), false,
                    ratioText(*sizes));
  } else {
    size_->setValue("–", true);
  }

  const auto& totals = store_.totals();
  const bool stale = !store_.isComplete();
  if (!totals) {
    for (Figure* figure : {bits_, sqnr_, tensors_}) figure->setValue("–", stale);
    return;
  }
  bits_->setValue(totals->weights > 0 ? QString::number(totals->bitsPerWeight, 'f', 2) : "–",
                  stale);
  sqnr_->setValue(sqnrText(totals->statistics), stale);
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
