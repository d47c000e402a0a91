#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/session/refined_analysis.h"

namespace quantscope {

/// What an analysis tells the window before its end.
struct AnalysisNews {
  std::vector<ResultPointer> results;
  std::optional<Totals> estimate;  ///< If so, `results` has an estimate for every tensor.
};

/// As analyzeWith, for the setting that the window shows. Any thread may call `send`.
Totals analyzeLive(const RefinedPointer& refined, AnalyzeRequest request, Quantizer& quantizer,
                   Task& task, const std::function<void(AnalysisNews)>& send);

}  // namespace quantscope
