#pragma once

#include <tbb/task_arena.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/analysis/budgets.h"
#include "engine/analysis/meters/error_meter.h"
#include "engine/analysis/weight_store.h"

namespace quantscope {

/// A back end with the memory that goes with it.
struct Device {
  Device(std::unique_ptr<Backend> madeBackend, const Budgets& chosenBudgets, tbb::task_arena& arena)
      : backend(std::move(madeBackend)),
        budgets(chosenBudgets),
        threads(arena),
        store(*backend, budgets, threads) {}

  /// As ErrorMeter::analyze, which leaves the planes of jobs with a sheet on the device.
  std::vector<Statistics> analyzeCalibrated(std::span<QuantizeJob> jobs,
                                            std::span<ErrorSheet* const> sheets, Task& task) {
    if (!meter) meter.emplace(*backend, budgets);
    return threads.execute([&] { return meter->analyze(jobs, sheets, task); });
  }

  std::unique_ptr<Backend> backend;
  Budgets budgets;
  tbb::task_arena& threads;
  WeightStore store;
  std::optional<ErrorMeter> meter;  ///< Made for the first calibrated tensor.
};

}  // namespace quantscope
