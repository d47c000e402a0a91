#pragma once

#include <QObject>
#include <optional>

#include "app/window/gain_forecast.h"
#include "app/window/quality_meter.h"

class QAction;

namespace quantscope {

class CalibrationActions;
struct RefineRequest;
struct RefineResult;

/// Chooses the codes of the document's setting by error feedback, in the background, and gives the
/// document those that the measurement bears out.
class RefineActions : public QObject {
  Q_OBJECT

 public:
  RefineActions(Document& document, QualityMeter& meter, CalibrationActions& calibration,
                QWidget* window);

  QAction& refineAction() const { return *refine_; }
  QAction& plainAction() const { return *plain_; }
  QAction& effortAction() const { return *effort_; }
  const CalibrationActions& calibration() const { return calibration_; }

  bool isBusy() const { return refining_.isBusy(); }
  void stop() { refining_.stop(); }

  /// How far the last refinement got, if it was stopped and the model is still the same.
  const QString& interruption() const { return interruption_; }

  /// How many tensors are refined and, if this very setting was measured, what that gained. It is
  /// empty while none is.
  QString summary() const;

  /// What refining should gain. It is empty until that is known, and while any tensor is refined.
  QString expectation() const;

  /// Of the refinement of this very setting.
  QStringList notices() const;

  /// Whether the document shows this model and recipe, with nothing left to refine.
  bool covers(const ModelPointer& model, const Recipe& recipe) const;

  /// Whether the user has gone back to plain rounding, and not refined since.
  bool isDeclined() const { return declined_; }

  /// Whether an export would refine, unless the user says otherwise there.
  bool isExpected() const;

  /// For Queue::Network. It measures on the built-in text, as the command line does.
  RefineRequest requestFor(const ModelPointer& model, const Recipe& recipe) const;

  /// Does nothing unless the result is of the document's model.
  void adopt(const RefineResult& result);

 signals:
  void changed();
  void busyChanged();
  void progressed(quantscope::Progress progress);
  void failed(const QString& message);

 private:
  /// What the last refinement was made for, and what it found.
  struct Record {
    Recipe recipe;
    RefinedPointer refined;
    QString gain;
    QStringList notices;
  };

  void followModel();
  void refresh();
  const Record* currentRecord() const;
  void begin();
  void offerCalibration();
  void refine();
  void roundPlainly();
  void chooseEffort(bool high);

  Document& document_;
  QualityMeter& meter_;
  CalibrationActions& calibration_;
  QWidget* window_;
  QAction* refine_;
  QAction* plain_;
  QAction* effort_;
  GainForecast forecast_{document_, meter_};
  std::optional<Record> record_;
  std::int64_t finishedTensors_ = 0;  ///< Of the running request.
  QString interruption_;
  bool awaitsCalibration_ = false;
  bool declined_ = false;
  RequestTracker refining_{document_.scheduler()};
};

}  // namespace quantscope
