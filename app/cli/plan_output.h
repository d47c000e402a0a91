#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "app/cli/options.h"
#include "engine/planner/contest.h"
#include "engine/planner/memory_split.h"
#include "engine/planner/rival_file.h"

namespace quantscope::cli {

/// What `plan` was asked for, and what it found.
struct PlanAnswer {
  Budget budget;
  std::int64_t context = 0;
  const KvType* kvType = nullptr;
  ScoredInput input;
  std::optional<RivalFile> rival;

  std::shared_ptr<const Planner> planner;
  CheckedPlan checked;
  std::optional<MeasuredPlan> measured;
  std::string whyNotRun;  ///< Empty if there is that.
  std::optional<MemorySplit> split;
  std::optional<Quality> rivalQuality;
};

/// As text or as JSON.
void printPlan(const PlanAnswer& answer, const Options& options, const DeviceInfo& device);

}  // namespace quantscope::cli
