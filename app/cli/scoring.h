#pragma once

#include <memory>
#include <string>
#include <vector>

#include "app/cli/declarer.h"
#include "engine/quality/evaluation.h"

/// What the commands share that score a model.
namespace quantscope::cli {

/// Throws UsageError unless it is a number of tokens that a model can run.
std::int64_t parseTokens(const std::string& option, const std::string& text);

/// Declares --tokens.
void takeScoredTokens(Declarer& declarer, const std::shared_ptr<ScoredInput>& input);

/// Declares --tokens and --context.
void takeScoredChunks(Declarer& declarer, const std::shared_ptr<ScoredInput>& input);

/// The same for a new input. The result's `tokens` are zero until `settled`.
std::shared_ptr<ScoredInput> takeScoredInput(Declarer& declarer);

/// With the defaults, and the path that the options have. Throws UsageError or FileError.
ScoredInput settled(ScoredInput input, const Options& options);

/// The figures as lines for printSummary.
std::vector<std::vector<std::string>> qualityLines(const Evaluation& evaluation,
                                                   const ScoredInput& input);

}  // namespace quantscope::cli
