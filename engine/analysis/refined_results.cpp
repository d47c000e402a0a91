#include "engine/analysis/refined_results.h"

#include <algorithm>
#include <utility>

namespace quantscope {

void RefinedResults::prefer(const PreparedModel& model, std::span<const ResultPointer> results) {
  if (std::exchange(calibration_, model.calibrationId()) != model.calibrationId()) results_.clear();
  for (const ResultPointer& result : results) {
    if (const auto known = find(*result); known != results_.end()) results_.erase(known);
    if (result->plain) results_.emplace(result->tensor, result);
  }
}

std::vector<ResultPointer> RefinedResults::inPlaceOf(const PreparedModel& model,
                                                     std::span<const ResultPointer> plain) const {
  std::vector<ResultPointer> results(plain.begin(), plain.end());
  if (results_.empty() || calibration_ != model.calibrationId()) return results;
  for (ResultPointer& result : results) {
    const auto known = find(*result);
    if (known == results_.end()) continue;
    if (known->second->plain == result) {
      result = known->second;
      continue;
    }
    // The same scheme may have been reached in another way, such as by falling back.
    auto refined = std::make_shared<TensorResult>(*known->second);
    refined->assignment = result->assignment;
    refined->plain = result;
    result = std::move(refined);
  }
  return results;
}

RefinedResults::ByTensor::const_iterator RefinedResults::find(const TensorResult& like) const {
  const auto [first, last] = results_.equal_range(like.tensor);
  const auto found = std::find_if(first, last, [&](const auto& known) {
    return known.second->assignment.scheme == like.assignment.scheme;
  });
  return found == last ? results_.end() : found;
}

}  // namespace quantscope
