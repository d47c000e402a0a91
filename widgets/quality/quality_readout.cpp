#include "widgets/quality/quality_readout.h"

#include <QPainter>
#include <algorithm>
#include <array>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/quality/wording.h"

namespace quantscope {
namespace {

constexpr int kVerdictGap = 8;
constexpr int kVerdictPadding = 7;

QColor colorOf(const Verdict& verdict) {
  using namespace okabe_ito;
  static constexpr std::array kBands{kGreen, kSky, kYellow, kOrange, kVermilion};
  return kBands.at(static_cast<std::size_t>(verdict.band));
}

QFont verdictFont() { return scaledFont(0.92, true); }

int verdictWidth(const QString& title) {
  return QFontMetrics(verdictFont()).horizontalAdvance(title) + 2 * kVerdictPadding;
}

}  // namespace

QualityReadout::QualityReadout() : FigureReadout("quality", {}, {}, 1.5) { setReadings({}); }

void QualityReadout::setReadings(const QualityReadings& readings) {
  using namespace quality_wording;
  const auto& [current, pinned, stale, running] = readings;
  const Figure figure = current ? current->quality.figure : Figure::Kl;
  setCaption(toQString(titleOf(figure)));
  QStringList lines{explanationOf(figure)};
  verdict_.reset();
  done_ = 1;
  if (current) {
    const QString text = toQString(formatQuality(current->quality));
    QStringList details{text.section(' ', 1), pinned ? "A " + meanText(pinned->quality) : ""};
    details.removeAll({});
    setValue(text.section(' ', 0, 0), stale, details.join(" · "));
    verdict_ = verdictOf(current->quality);
    const double share = static_cast<double>(current->run) / static_cast<double>(current->total);
    if (running) done_ = stale ? 0 : share;
    lines << fullText(*current);
    if (pinned)
      lines << "A: " + toQString(formatQuality(pinned->quality)) + " · " +
                   briefText(pinned->quality);
  } else {
    setValue("–", true);
  }
  setToolTip(plainToolTip(lines));
  update();
}

QString QualityReadout::verdict() const { return verdict_ ? toQString(verdict_->title) : ""; }

/// With room for the longest verdict, so that the figures beside it stand still.
QSize QualityReadout::sizeHint() const {
  const int captionRow =
      fontMetrics().horizontalAdvance(caption()) + kVerdictGap + verdictWidth("Noticeably changed");
  return FigureReadout::sizeHint().expandedTo({captionRow, 0});
}

QSize QualityReadout::minimumSizeHint() const { return sizeHint(); }

void QualityReadout::paintEvent(QPaintEvent* event) {
  FigureReadout::paintEvent(event);
  if (!verdict_) return;
  QPainter painter(this);
  painter.setRenderHint(QPainter::Antialiasing);
  if (isStale()) painter.setOpacity(kStaleOpacity);
  const QRect pill(fontMetrics().horizontalAdvance(caption()) + kVerdictGap, 0,
                   verdictWidth(verdict()), fontMetrics().height() + 1);
  painter.setPen(Qt::NoPen);
  painter.setBrush(withOpacity(colorOf(*verdict_), theme().dark ? 0.45F : 0.6F));
  painter.drawRoundedRect(pill, pill.height() / 2.0, pill.height() / 2.0);
  painter.setPen(theme().text);
  painter.setFont(verdictFont());
  painter.drawText(pill, Qt::AlignCenter, verdict());

  if (done_ >= 1) return;
  painter.setOpacity(1);
  QRect bar(0, height() - 2, sizeHint().width(), 2);
  painter.fillRect(bar, theme().border);
  bar.setWidth(qRound(done_ * bar.width()));
  painter.fillRect(bar, theme().accent);
}

}  // namespace quantscope
