#include "engine/session/gain_request.h"

#include <algorithm>

#include "engine/analysis/alignment.h"
#include "engine/refine/refinement.h"

namespace quantscope {

FeedbackShares ExpectedSharesRequest::operator()(Quantizer& quantizer, Task& task) const {
  return expectedShares(*runner, unaligned(model), quantizer, task);
}

std::optional<double> ExpectedGainRequest::operator()(Quantizer& quantizer, Task& task) const {
  const ModelPointer aligned = alignedFor(model, recipe);
  Task analyzing = task.part(0);
  std::vector<ResultPointer> rounded =
      quantizer.analyze(aligned, recipe, analyzing, {}, {}, Accuracy::Preview);
  for (ResultPointer& one : rounded) one = one->plain ? one->plain : one;
  const auto takesPart = [&](const ResultPointer& one) { return isRefinable(*aligned, *one); };
  if (std::ranges::none_of(rounded, takesPart)) return std::nullopt;

  const FeedbackShares shares = ExpectedSharesRequest{runner, model}(quantizer, task);
  const std::vector<ResultPointer> starts =
      startsOfFeedback(shares, aligned, rounded, quantizer, analyzing);
  double before = 0;
  double after = 0;
  for (std::size_t i = 0; i < rounded.size(); ++i) {
    before += rounded[i]->predictedKl.value_or(0);
    after +=
        starts[i]->predictedKl.value_or(0) * shareOf(shares, *aligned, *rounded[i]).value_or(1);
  }
  return before > 0 ? std::optional(std::max(0.0, 1 - after / before)) : std::nullopt;
}

}  // namespace quantscope
