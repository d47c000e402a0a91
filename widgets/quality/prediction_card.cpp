#include "widgets/quality/prediction_card.h"

#include <QPainter>
#include <utility>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/quality/wording.h"

namespace quantscope {
namespace {

constexpr int kPredictionRows = 5;

QString probabilityText(const Prediction& prediction) {
  return QString::number(100 * prediction.probability, 'f', 1) + '%';
}

QString spokenList(const std::vector<Prediction>& predictions) {
  QStringList parts;
  for (const Prediction& one : predictions) {
    parts << quality_wording::visibleToken(one.text).trimmed() + ' ' + probabilityText(one);
  }
  return parts.join(", ");
}

}  // namespace

PredictionCard::PredictionCard() {
  setObjectName("predictions");
  setAccessibleName("Predictions");
  setToolTip(
      plainToolTip({"What each model expected in the place of this token, the likeliest first. The "
                    "one that the text has is bold."}));
  setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);
}

void PredictionCard::setPiece(const Piece* piece, Figure figure) {
  piece_ = piece ? std::optional(*piece) : std::nullopt;
  if (std::exchange(figure_, figure) != figure) updateGeometry();
  setAccessibleDescription(piece ? QString("%1: %2. Original: %3. Quantized: %4.")
                                       .arg(quality_wording::visibleToken(piece->text).trimmed(),
                                            divergenceText(), spokenList(piece->originalTop),
                                            spokenList(piece->top))
                                 : QString());
  update();
}

void PredictionCard::setStale(bool stale) {
  if (std::exchange(stale_, stale) != stale) update();
}

QSize PredictionCard::minimumSizeHint() const {
  const int rows = figure_ == Figure::Kl ? kPredictionRows + 2 : 1;
  return {32 * fontMetrics().horizontalAdvance('0'), rows * rowHeight()};
}

QString PredictionCard::divergenceText() const {
  return (figure_ == Figure::Kl ? "KL " : "Cosine ") +
         toQString(formatDivergence(figure_, piece_->divergence.value_or(0)));
}

void PredictionCard::paintEvent(QPaintEvent*) {
  if (!piece_) return;
  QPainter painter(this);
  painter.setRenderHint(QPainter::Antialiasing);
  if (stale_) painter.setOpacity(kStaleOpacity);
  QRect heading(0, 0, width(), rowHeight());
  painter.setPen(theme().text);
  painter.drawText(heading, Qt::AlignRight | Qt::AlignVCenter, divergenceText());
  heading.setWidth(width() - fontMetrics().horizontalAdvance(divergenceText()) - 12);
  painter.setFont(scaledFont(1, true));
  const QString token = quality_wording::visibleToken(piece_->text).trimmed();
  const QString title = piece_->top.empty() ? token : "Predictions for “" + token + "”";
  painter.drawText(heading, Qt::AlignVCenter,
                   painter.fontMetrics().elidedText(title, Qt::ElideMiddle, heading.width()));
  if (piece_->top.empty()) return;

  constexpr int kBetween = 12;
  const QRect left(0, rowHeight(), (width() - kBetween) / 2, rowHeight());
  paintColumn(painter, left, "Original", piece_->originalTop, theme().muted);
  paintColumn(painter, left.translated(left.width() + kBetween, 0), "Quantized", piece_->top,
              theme().accent);
}

void PredictionCard::paintColumn(QPainter& painter, QRect row, const QString& title,
                                 const std::vector<Prediction>& predictions,
                                 const QColor& color) const {
  painter.setFont(font());
  painter.setPen(theme().muted);
  painter.drawText(row, Qt::AlignVCenter, title);
  for (const Prediction& prediction : predictions) {
    row.translate(0, row.height());
    QRectF bar = row.adjusted(0, 1, 0, -1);
    painter.fillRect(bar, theme().window);
    bar.setWidth(bar.width() * prediction.probability);
    painter.fillRect(bar, withOpacity(color, 0.35F));

    const QRect inner = row.adjusted(5, 0, -5, 0);
    const QString share = probabilityText(prediction);
    painter.setFont(scaledFont(1, prediction.text == piece_->text));
    painter.setPen(theme().text);
    painter.drawText(inner, Qt::AlignRight | Qt::AlignVCenter, share);
    const int room = inner.width() - painter.fontMetrics().horizontalAdvance(share) - 6;
    painter.drawText(inner, Qt::AlignVCenter | Qt::TextSingleLine,
                     painter.fontMetrics().elidedText(
                         quality_wording::visibleToken(prediction.text), Qt::ElideRight, room));
  }
}

}  // namespace quantscope
