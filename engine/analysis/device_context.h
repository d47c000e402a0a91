#pragma once

#include <tbb/task_arena.h>

#include <memory>
#include <optional>

#include "engine/analysis/meters/error_meter.h"
#include "engine/analysis/value_writer.h"
#include "engine/analysis/weight_store.h"
#include "engine/analysis/work_limits.h"

namespace quantscope {

/// A back end with the memory that goes with it.
struct DeviceContext {
  DeviceContext(std::unique_ptr<Device> madeBackend, const WorkLimits& chosenLimits,
                tbb::task_arena& arena)
      : backend(std::move(madeBackend)),
        limits(chosenLimits),
        threads(arena),
        store(*backend, limits, threads) {}

  std::unique_ptr<Device> backend;
  WorkLimits limits;
  tbb::task_arena& threads;
  WeightStore store;
  ValueWriter values{*backend};
  std::optional<ErrorMeter> meter;         ///< Made for the first calibrated tensor.
  std::unique_ptr<FeedbackSolver> solver;  ///< Only while tensors are refined.
  struct {
    std::shared_ptr<TrellisSolver> solver;
    std::shared_ptr<const void> room;  ///< What resident weights leave to it.
    std::int64_t roomBytes = 0;
  } trellis;  ///< The same.
};

}  // namespace quantscope
