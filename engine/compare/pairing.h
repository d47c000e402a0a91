#pragma once

#include <memory>
#include <vector>

#include "engine/analysis/fixed_results.h"
#include "engine/model/contents.h"

namespace quantscope {

/// The tensors that two models have in common, with their weights in the same order.
struct Pairing {
  Contents originals;                ///< In the original's order, turned as the other stores them.
  std::vector<StoredTensor> others;  ///< One for each of those.
  std::vector<Unmatched> unmatched;
  Remainder remainder;
  std::vector<std::string> notices;
};

/// Neither model is prepared. Throws FileError or Cancelled.
Pairing pairTensors(const std::shared_ptr<const Model>& original,
                    const std::shared_ptr<const Model>& other, Task& task);

}  // namespace quantscope
