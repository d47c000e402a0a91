#pragma once

#include <QObject>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "app/window/quality_meter.h"
#include "engine/kv/cache_size.h"
#include "engine/planner/planner.h"

namespace quantscope {

class ProgressStrip;

/// Measures the planner's candidates for the Budget page. The first curve comes from a sample or
/// from the disk, and sharper ones follow.
class CandidateSurvey : public QObject {
  Q_OBJECT

 public:
  struct Curve {
    std::shared_ptr<const Planner> planner;  ///< Null until the first estimate.
    std::vector<Cost> frontier;
    bool isFinal = false;  ///< Or else an estimate, while measuring goes on.
    std::optional<KvShape> cache;
    QString aboutCache;
  };

  CandidateSurvey(Document& document, QualityMeter& meter, ProgressStrip& progress);

  /// With `forFeedback` the losses are those that error feedback will leave.
  void start(ModelPointer model, Constraints constraints, bool forFeedback);
  void clear();

  /// What is measured, or being measured. Null after `clear`.
  const ModelPointer& model() const { return model_; }
  const Constraints& constraints() const { return constraints_; }
  bool isForFeedback() const { return forFeedback_; }

  bool isBusy() const { return measuring_.isBusy(); }
  const Curve& curve() const { return curve_; }

 signals:
  /// It `sharpens` if it replaces an earlier curve of the same survey.
  void curveChanged(bool sharpens);
  void stopped();
  void failed(const QString& message);

 private:
  MeasureCandidatesRequest requestFor(FeedbackShares shares) const;
  void lookFirst(RequestTracker& tracker, FeedbackShares shares, std::function<void(Curve)> done);
  void estimateShares();
  void measureWith(const FeedbackShares& shares);
  void sharpen(FeedbackShares shares);
  void adopt(Curve curve);

  QualityMeter& meter_;
  ProgressStrip& progress_;
  ModelPointer model_;
  Constraints constraints_;
  bool forFeedback_ = false;
  Curve curve_;
  RequestTracker measuring_;
  RequestTracker previewing_;
};

}  // namespace quantscope
