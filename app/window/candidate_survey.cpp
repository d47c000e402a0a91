#include "app/window/candidate_survey.h"

#include <utility>

#include "app/window/kv_wording.h"
#include "engine/session/gain_request.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kCurvePoints = 200;

CandidateSurvey::Curve curveOf(const std::shared_ptr<const Planner>& planner, Task& task) {
  if (!planner) return {};
  CandidateSurvey::Curve curve{planner, planner->frontier(kCurvePoints, task),
                               !planner->isEstimate()};
  try {
    curve.cache = kvShapeOf(*planner->model());
    curve.aboutCache = "Leaves room for the KV cache of so many tokens, as 32k: " +
                       toQString(curve.cache->text()) + ".";
    for (const std::string& note : curve.cache->notes) curve.aboutCache += " " + toQString(note);
  } catch (const FileError& error) {
    curve.aboutCache =
        whyNoKvCache(planner->model()->opened().catalogue(), toQString(error.what())) +
        " To fit the weights alone, type the memory as the budget above.";
  }
  return curve;
}

}  // namespace

CandidateSurvey::CandidateSurvey(Document& document, QualityMeter& meter, ProgressStrip& progress)
    : meter_(meter),
      progress_(progress),
      measuring_(document.scheduler()),
      previewing_(document.scheduler()) {
  meter.giveWayTo(measuring_, QualityMeter::Work::View);
  connect(&measuring_, &RequestTracker::progressed, &progress, &ProgressStrip::setProgress);
  connect(&measuring_, &RequestTracker::failed, this, [this](const QString& message) {
    progress_.offerResume("Failed");
    emit failed(message);
  });
  connect(&progress, &ProgressStrip::stopRequested, this, [this] {
    measuring_.drop();
    progress_.offerResume("Stopped");
    emit stopped();
  });
}

void CandidateSurvey::start(ModelPointer model, Constraints constraints, bool forFeedback) {
  model_ = std::move(model);
  constraints_ = std::move(constraints);
  forFeedback_ = forFeedback;
  forFeedback ? estimateShares() : measureWith({});
}

void CandidateSurvey::clear() {
  measuring_.drop();
  previewing_.drop();
  model_.reset();
  curve_ = {};
  progress_.finish();
}

MeasureCandidatesRequest CandidateSurvey::requestFor(FeedbackShares shares) const {
  return {model_, constraints_, Planner::Presets::Measure, std::move(shares)};
}

/// It needs no device, so no analysis holds it up.
void CandidateSurvey::lookFirst(RequestTracker& tracker, FeedbackShares shares,
                                std::function<void(Curve)> done) {
  tracker.start(
      Queue::Files,
      [request = requestFor(std::move(shares))](Task& task) {
        Quantizer unused({.choice = DeviceChoice::Cpu});
        return curveOf(request.firstLook(unused, task), task);
      },
      std::move(done));
}

/// That runs the model, so the curve of plain rounding stands in meanwhile.
void CandidateSurvey::estimateShares() {
  progress_.start("Estimating");
  lookFirst(previewing_, {}, [this](Curve curve) {
    curve.isFinal = false;
    adopt(std::move(curve));
  });
  measuring_.start(
      Queue::Network,
      [request = ExpectedSharesRequest{meter_.host().runner(), model_}](Quantizer& quantizer,
                                                                        Task& task) {
        try {
          return request(quantizer, task);
        } catch (const FileError&) {
          return FeedbackShares();  // The plot says what the plans are for.
        }
      },
      [this](const FeedbackShares& shares) { measureWith(shares); });
}

void CandidateSurvey::measureWith(const FeedbackShares& shares) {
  previewing_.drop();
  progress_.start("Measuring");
  lookFirst(measuring_, shares, [this, shares](Curve curve) {
    if (!curve.isFinal) sharpen(shares);
    adopt(std::move(curve));
  });
}

void CandidateSurvey::sharpen(FeedbackShares shares) {
  const auto take = [this](Curve curve) { adopt(std::move(curve)); };
  measuring_.startWithPartials<Curve>(
      Queue::Background,
      [request = requestFor(std::move(shares))](Quantizer& quantizer, Task& task,
                                                const auto& send) {
        const auto sendEstimate = [&](const std::shared_ptr<const Planner>& estimate) {
          send(curveOf(estimate, task));
        };
        return curveOf(request(quantizer, task, sendEstimate), task);
      },
      take, take);
}

void CandidateSurvey::adopt(Curve curve) {
  if (!curve.planner) return;
  const bool sharpens = curve_.planner != nullptr;
  curve_ = std::move(curve);
  if (curve_.isFinal) progress_.finish();
  emit curveChanged(sharpens);
}

}  // namespace quantscope
