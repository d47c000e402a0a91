#include "widgets/quality/wording.h"

#include <QStringList>

#include "widgets/common/wording.h"

namespace quantscope::quality_wording {
namespace {

QString perplexityNumber(std::optional<double> perplexity) {
  if (!perplexity) return {};
  if (*perplexity >= 1e5) return numberText(*perplexity);
  return QString::number(*perplexity, 'f', *perplexity < 100 ? 2 : 0);
}

}  // namespace

QString meanText(const Quality& quality) {
  return toQString(formatDivergence(quality.figure, quality.divergence));
}

QString p99Text(const Quality& quality) {
  return toQString(formatDivergence(quality.figure, quality.p99));
}

QString agreementText(const Quality& quality) {
  return quality.top1Agreement ? QString::number(100 * *quality.top1Agreement, 'f', 1) + '%' : "";
}

QString perplexityText(const Quality& quality) { return perplexityNumber(quality.perplexity); }

QString perplexitiesText(const Quality& quality) {
  if (!quality.perplexity) return {};
  return perplexityNumber(quality.originalPerplexity) + " → " + perplexityText(quality);
}

QString briefText(const Quality& quality) {
  QStringList parts;
  if (quality.top1Agreement) parts << "Top-1 " + agreementText(quality);
  if (quality.perplexity) parts << "PPL " + perplexitiesText(quality);
  return (parts << "p99 " + p99Text(quality)).join(" · ");
}

QStringList fullText(const Evaluation& evaluation) {
  const Quality& quality = evaluation.quality;
  QStringList lines{toQString(titleOf(quality.figure) + ": " + formatQuality(quality) + ", " +
                              verdictOf(quality).title),
                    "99th percentile: " + p99Text(quality)};
  if (quality.top1Agreement) lines << "Top-1 agreement: " + agreementText(quality);
  if (quality.perplexity) lines << "Perplexity: " + perplexitiesText(quality);
  return lines << QString("%1 scored on %2, in %3")
                      .arg(countText(quality.scored, evaluation.network.unit),
                           toQString(evaluation.network.device), toQString(evaluation.arithmetic));
}

QString explanationOf(Figure figure) {
  return figure == Figure::Kl
             ? "How far the quantized model's predictions lie from the original's, measured by "
               "running both: the mean of Σ p·log(p/q), with its standard error. Lower is better."
             : "The mean cosine between the vectors that the original and the quantized model "
               "give, measured by running both, with its standard error. It is 1 at best.";
}

QString visibleToken(const std::string& text) {
  QString token = QString::fromStdString(text).replace('\n', "↵").replace('\t', "⇥");
  if (token.trimmed().isEmpty()) token.replace(' ', "␣");
  return token.isEmpty() ? "…" : toQString(token.toStdString());
}

}  // namespace quantscope::quality_wording
