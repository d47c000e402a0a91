#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "engine/planner/memory_split.h"
#include "engine/quality/evaluation.h"

namespace quantscope {

/// The divergence of the original with each type of KV cache, by the type's name.
using CacheDamages = std::map<std::string, double>;

/// Finds the type of cache that leaves the best model in a device's memory. A PlanRequest or a
/// MeasuredPlanRequest for the result's budget then gives the weights. It goes on Queue::Network.
struct FitDeviceRequest {
  std::shared_ptr<Runner> runner;  ///< Null where the model cannot be run. The cache is then f16.
  std::shared_ptr<const Planner> planner;
  std::int64_t memory = 0;
  std::int64_t context = 0;
  ScoredInput input;
  CacheDamages known;  ///< What was measured on that input before.

  MemorySplit operator()(Quantizer& quantizer, Task& task) const;
};

}  // namespace quantscope
