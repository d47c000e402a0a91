#pragma once

#include <QObject>

#include "engine/planner/budget.h"

class QAction;

namespace quantscope {

class CandidateSurvey;
class Document;
class QualityMeter;
class RefineActions;

/// The steps of Beat it: calibrate if need be, measure the candidates, let the plans of the file's
/// size compete, and refine the winner. A failure or a stop in any of them ends it.
class FileChallenge : public QObject {
  Q_OBJECT

 public:
  FileChallenge(Document& document, QualityMeter& meter, const CandidateSurvey& survey,
                QAction& calibrate, const RefineActions& refinement);

  void begin(const Budget& budget);
  void end() { await(Awaited::Nothing); }
  bool isUnderWay() const { return awaited_ != Awaited::Nothing; }

  /// The page tells when it has shown a curve, and made a plan or a contest's winner the recipe.
  void followCurve();
  void followPlan(bool fits);
  void followWinner();

 signals:
  void curveWanted();
  void planWanted(const quantscope::Budget& budget);

  /// In words. Empty at the end.
  void stepChanged(const QString& step);

 private:
  enum class Awaited { Nothing, Calibration, Curve, Contest };

  bool isCalibrated() const;
  void await(Awaited awaited);

  Document& document_;
  QualityMeter& meter_;
  const CandidateSurvey& survey_;
  QAction& calibrate_;
  QAction& refine_;
  Budget budget_;
  Awaited awaited_ = Awaited::Nothing;
};

}  // namespace quantscope
