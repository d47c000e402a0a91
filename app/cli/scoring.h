#pragma once

#include <memory>
#include <string>
#include <vector>

#include "app/cli/declarer.h"
#include "engine/quality/evaluation.h"

/// What `evaluate` and `plan` share.
namespace quantscope::cli {

/// Throws UsageError unless it is a number of tokens that a model can run.
std::int64_t parseTokens(const std::string& option, const std::string& text);

/// Declares --text, --inputs, --tokens and --context. The result's `tokens` are zero until
/// `settled`.
std::shared_ptr<ScoredInput> takeScoredInput(Declarer& declarer);

/// With the defaults. Throws UsageError or FileError.
ScoredInput settled(ScoredInput input, const Options& options);

/// The figures as lines for printSummary.
std::vector<std::vector<std::string>> qualityLines(const Evaluation& evaluation,
                                                   const ScoredInput& input);

}  // namespace quantscope::cli
