#include "app/window/live_analysis.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "engine/analysis/estimator.h"

namespace quantscope {

Totals analyzeLive(const RefinedPointer& refined, AnalyzeRequest request, Quantizer& quantizer,
                   Task& task, const std::function<void(AnalysisNews)>& send) {
  // Exact figures hardly differ from an estimate, so a GPU's replace it in one frame.
  using Clock = std::chrono::steady_clock;
  constexpr auto kIntervalAfterEstimate = std::chrono::milliseconds(150);
  std::atomic<bool> isEstimated = false;
  request.estimates = [&](std::span<const ResultPointer> all) {
    send({{all.begin(), all.end()}, totalsOfEstimates(*request.model, all)});
    isEstimated = true;
  };

  std::vector<ResultPointer> waiting;
  Clock::time_point sent = Clock::now();
  const auto sendWaiting = [&] {
    if (!waiting.empty()) send({std::exchange(waiting, {})});
    sent = Clock::now();
  };
  const auto gather = [&](std::span<const ResultPointer> some) {
    waiting.insert(waiting.end(), some.begin(), some.end());
    const bool isFocus = some.size() == 1 && some.front()->tensor == request.focus();
    if (!isEstimated || isFocus || Clock::now() - sent >= kIntervalAfterEstimate) sendWaiting();
  };
  try {
    Totals totals = analyzeWith(refined, request, quantizer, task, gather).totals;
    sendWaiting();
    return totals;
  } catch (const std::exception&) {
    sendWaiting();  // What is finished stays after a stop.
    throw;
  }
}

}  // namespace quantscope
