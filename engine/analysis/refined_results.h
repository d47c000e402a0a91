#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"

namespace quantscope {

/// What error feedback has made of one model's tensors, under its latest calibration.
class RefinedResults {
 public:
  /// A plain result takes back the refined one of its scheme.
  void prefer(const PreparedModel& model, std::span<const ResultPointer> results);

  std::vector<ResultPointer> inPlaceOf(const PreparedModel& model,
                                       std::span<const ResultPointer> plain) const;

 private:
  using ByTensor = std::multimap<std::size_t, ResultPointer>;

  ByTensor::const_iterator find(const TensorResult& like) const;

  std::uint64_t calibration_ = 0;
  ByTensor results_;
};

}  // namespace quantscope
