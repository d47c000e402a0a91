#include "widgets/quality/quality_figures.h"

#include "widgets/common/cards.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"
#include "widgets/quality/wording.h"

namespace quantscope {

QualityFigures::QualityFigures()
    : agreement_(
          new FigureReadout("top1", "Top-1 agreement",
                            "How often both models find the same token or class the likeliest.")),
      perplexity_(
          new FigureReadout("perplexity", "Perplexity",
                            "Of the text, with the original weights and with the quantized ones. "
                            "Lower is better.")),
      p99_(new FigureReadout("p99", "99th percentile", "One in a hundred does worse than this.")),
      scored_(
          new FigureReadout("scored", "Scored",
                            "A text runs in chunks, and only the second half of each is scored, so "
                            "that every prediction has some context.")) {
  setLayout(inRow({agreement_, perplexity_, p99_, scored_}, 16));
}

void QualityFigures::setReadings(const QualityReadings& readings) {
  using namespace quality_wording;
  const Evaluation* current = readings.current;
  const auto show = [&](FigureReadout& readout, auto textOf, auto pinnedTextOf) {
    const QString text = current ? textOf(current->quality) : "–";
    const bool hasA = current && readings.pinned;
    readout.setValue(text, readings.stale,
                     hasA ? "A " + pinnedTextOf(readings.pinned->quality) : "");
    readout.setVisible(!text.isEmpty());
  };
  show(*agreement_, agreementText, agreementText);
  show(*perplexity_, perplexitiesText, perplexityText);
  if (!current) perplexity_->hide();  // Only a language model gets one.
  show(*p99_, p99Text, p99Text);
  scored_->setValue(current ? countText(current->quality.scored, current->network.unit) : "–",
                    readings.stale);
}

}  // namespace quantscope
