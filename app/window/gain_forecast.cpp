#include "app/window/gain_forecast.h"

#include "engine/session/gain_request.h"

namespace quantscope {

GainForecast::GainForecast(Document& document, QualityMeter& meter)
    : document_(document), meter_(meter) {
  connect(&meter, &QualityMeter::changed, this, &GainForecast::advance);
  connect(&estimating_, &RequestTracker::failed, this, [this] { hasFailed_ = true; });
  connect(&document.results(), &ResultStore::modelChanged, this, [this] {
    estimating_.drop();
    asked_.reset();
    gain_.reset();
    hasFailed_ = false;
    emit changed();
  });
}

std::optional<GainForecast::Subject> GainForecast::subject() const {
  const ResultStore& store = document_.results();
  if (!document_.isEditable() || document_.preparation().calibration.empty() ||
      !store.isComplete() || store.refinedCount() > 0) {
    return std::nullopt;
  }
  return Subject{store.model(), document_.recipe()};
}

void GainForecast::advance() {
  const std::optional<Subject> wanted = subject();
  const bool mayRun = wanted && meter_.isLive() && meter_.isAtRest() && !hasFailed_;
  if (estimating_.isBusy() && !mayRun) {
    estimating_.drop();
    asked_.reset();
  }
  if (!mayRun || asked_ == wanted) return;
  asked_ = wanted;
  gain_.reset();
  estimating_.start(Queue::Network,
                    ExpectedGainRequest{meter_.host().runner(), wanted->model, wanted->recipe},
                    [this](std::optional<double> gain) {
                      gain_ = gain;
                      emit changed();
                    });
}

}  // namespace quantscope
