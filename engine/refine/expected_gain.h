#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/runner/runner.h"

/// What error feedback will gain, known before any code is chosen.
namespace quantscope {

/// For each tensor, the share of its divergence that feedback should leave on other text than the
/// calibration's. Nothing for one that gets no feedback, such as an embedding.
using FeedbackShares = std::vector<std::optional<double>>;

/// The runner finds them in one pass over the calibration's inputs. They are kept in the user's
/// cache folder, and serve every scheme and target.
FeedbackShares expectedShares(Runner& runner, const ModelPointer& model, Quantizer& quantizer,
                              Task& task);

/// Nothing unless feedback would refine this result. `shares` may be empty.
std::optional<double> shareOf(const FeedbackShares& shares, const PreparedModel& model,
                              const TensorResult& rounded);

/// What the shares apply to: `rounded`, with searched scales wherever feedback would search them.
/// Its tensors ascend.
std::vector<ResultPointer> startsOfFeedback(const FeedbackShares& shares, const ModelPointer& model,
                                            std::span<const ResultPointer> rounded,
                                            Quantizer& quantizer, Task& task);

}  // namespace quantscope
