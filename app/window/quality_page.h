#pragma once

#include <QTimer>
#include <QWidget>

#include "app/window/quality_meter.h"

class QLabel;
class QPushButton;
class QSpinBox;

namespace quantscope {

class DamageScale;
class DepthPlot;
class PredictionCard;
class ProgressStrip;
class QualityFigures;
class TokenView;

/// Shows where the measured damage lies. Until there is any, it says what the runner needs.
class QualityPage : public QWidget {
  Q_OBJECT

 public:
  QualityPage(Document& document, QualityMeter& meter, QWidget* parent = nullptr);

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  QWidget* makeInputCard();
  QWidget* makeOffer();
  QWidget* makeViews(Document& document);
  void watchInstallation();

  void chooseInput();
  void setInputPath(const std::filesystem::path& path);
  void takeOffer();

  void refresh();
  void showInput();
  void showDamage();
  void showPiece();

  QualityMeter& meter_;
  QualityFigures* figures_;
  QLabel* inputLabel_;
  QPushButton* input_;
  QPushButton* builtIn_;
  QLabel* countLabel_;
  QSpinBox* count_;
  QLabel* notices_;

  QLabel* offerTitle_;
  QLabel* offerText_;
  QPushButton* offerButton_;
  ProgressStrip* installation_;

  QLabel* hint_;
  DamageScale* scale_;
  TokenView* tokens_;
  PredictionCard* predictions_;
  DepthPlot* depths_;

  QWidget* inputCard_ = nullptr;
  QWidget* offer_ = nullptr;
  QWidget* views_ = nullptr;
  QWidget* graph_ = nullptr;
  QWidget* promptCard_ = nullptr;
  QTimer damageDelay_;
};

}  // namespace quantscope
