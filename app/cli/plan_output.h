#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "app/cli/options.h"
#include "engine/kv/cache_size.h"
#include "engine/planner/contest.h"

namespace quantscope::cli {

/// What `plan` was asked for, and what it found.
struct PlanAnswer {
  Budget budget;
  std::int64_t context = 0;
  const KvType* kvType = nullptr;
  ScoredInput input;

  std::shared_ptr<const Planner> planner;
  CheckedPlan checked;
  std::optional<MeasuredPlan> measured;
  std::string whyNotRun;  ///< Empty if there is that.
};

/// As text or as JSON.
void printPlan(const PlanAnswer& answer, const Options& options, const DeviceInfo& device);

}  // namespace quantscope::cli
