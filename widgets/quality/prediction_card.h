#pragma once

#include <QWidget>
#include <optional>

#include "engine/quality/evaluation.h"

namespace quantscope {

/// What the original and the quantized model expected in the place of one token.
class PredictionCard : public QWidget {
  Q_OBJECT

 public:
  PredictionCard();

  /// Null for none.
  void setPiece(const Piece* piece, Figure figure);
  void setStale(bool stale);

  QSize minimumSizeHint() const override;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  int rowHeight() const { return fontMetrics().height() + 5; }
  QString divergenceText() const;
  void paintColumn(QPainter& painter, QRect row, const QString& title,
                   const std::vector<Prediction>& predictions, const QColor& color) const;

  std::optional<Piece> piece_;
  Figure figure_ = Figure::Kl;
  bool stale_ = false;
};

}  // namespace quantscope
