#include "app/window/file_challenge.h"

#include <QAction>
#include <utility>

#include "app/window/calibration_actions.h"
#include "app/window/candidate_survey.h"
#include "app/window/refine_actions.h"

namespace quantscope {

FileChallenge::FileChallenge(Document& document, QualityMeter& meter, const CandidateSurvey& survey,
                             QAction& calibrate, const RefineActions& refinement)
    : document_(document),
      meter_(meter),
      survey_(survey),
      calibrate_(calibrate),
      refine_(refinement.refineAction()) {
  connect(&refinement.calibration(), &CalibrationActions::failed, this, &FileChallenge::end);
  connect(&refinement.calibration(), &CalibrationActions::stopped, this, &FileChallenge::end);
  connect(&survey, &CandidateSurvey::failed, this, &FileChallenge::end);
  connect(&survey, &CandidateSurvey::stopped, this, &FileChallenge::end);
  connect(&meter, &QualityMeter::failed, this, &FileChallenge::end);
  connect(&document, &Document::failed, this, &FileChallenge::end);
  connect(&document, &Document::opened, this, &FileChallenge::end);
  connect(&document.results(), &ResultStore::modelChanged, this, [this] {
    if (awaited_ == Awaited::Contest) end();
  });
  connect(&document, &Document::preparationChanged, this, &FileChallenge::followCurve,
          Qt::QueuedConnection);
}

void FileChallenge::begin(const Budget& budget) {
  budget_ = budget;
  if (!isCalibrated() && meter_.mayMeasure()) {
    await(Awaited::Calibration);
    return calibrate_.trigger();
  }
  await(Awaited::Curve);
  followCurve();
}

void FileChallenge::followCurve() {
  if (awaited_ == Awaited::Calibration && isCalibrated()) await(Awaited::Curve);
  if (awaited_ != Awaited::Curve) return;
  if (!survey_.curve().isFinal) return emit curveWanted();
  await(Awaited::Contest);
  emit planWanted(budget_);
}

void FileChallenge::followPlan(bool fits) {
  if (awaited_ != Awaited::Contest) return;
  if (!fits || !meter_.mayMeasure()) return end();
  meter_.measure();  // The contest waits for this figure, also where Live is off.
}

void FileChallenge::followWinner() {
  if (awaited_ != Awaited::Contest) return;
  end();
  if (isCalibrated()) refine_.trigger();
}

bool FileChallenge::isCalibrated() const { return !document_.preparation().calibration.empty(); }

void FileChallenge::await(Awaited awaited) {
  if (std::exchange(awaited_, awaited) == awaited) return;
  constexpr const char* kSteps[] = {"", "Calibrating the model…", "Measuring the candidates…",
                                    "Refining and running plans of its size…"};
  emit stepChanged(kSteps[static_cast<int>(awaited)]);
}

}  // namespace quantscope
