#pragma once

#include <memory>

#include "engine/analysis/refined_results.h"
#include "engine/session/requests.h"

namespace quantscope {

/// The tensors that one setting has refined. A window has several settings on one quantizer, so it
/// gives these to each request, where the command line lets the quantizer prefer them.
using RefinedPointer = std::shared_ptr<const RefinedResults>;

/// What `request` gives with the tensors of `refined`, and all others rounded plainly. Null leaves
/// the choice to the quantizer.
AnalysisResult analyzeWith(const RefinedPointer& refined, const AnalyzeRequest& request,
                           Quantizer& quantizer, Task& task,
                           const Quantizer::ResultSink& partial = {});

}  // namespace quantscope
