#pragma once

#include <memory>
#include <string>

#include "engine/planner/contest.h"
#include "engine/refine/tensor_refiner.h"
#include "engine/session/requests.h"

/// Plans for a model that can be run. PlanRequest in requests.h is for the others.
namespace quantscope {

/// Why plans cannot be measured on `input`, as "the model has no tokenizer", or nothing. It starts
/// no process, so running may still fail.
std::string whyPlansAreNotRun(const PreparedModel& model, const ScoredInput& input);

/// Where a plan keeps the calibration that it makes itself: beside its recipe, under the first name
/// that is free or holds a calibration of this model already.
std::filesystem::path calibrationBeside(std::filesystem::path recipe, const PreparedModel& model);

/// Throws the FileError that a bad input would cause only after the candidates are measured.
void checkScoredInput(const ScoredInput& input);

/// Gives what measures best within the budget: a mixture, a single scheme, or a preset if the
/// planner has measured those. It takes a budget of divergence too. If the planner expects error
/// feedback, each is refined as its export would be. It goes on Queue::Network.
struct MeasuredPlanRequest {
  std::shared_ptr<Runner> runner;
  std::shared_ptr<const Planner> planner;
  Budget budget;
  ScoredInput input;
  Effort effort = Effort::Normal;

  MeasuredPlan operator()(Quantizer& quantizer, Task& task) const;
};

}  // namespace quantscope
