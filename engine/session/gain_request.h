#pragma once

#include <memory>
#include <optional>

#include "engine/refine/expected_gain.h"
#include "engine/session/requests.h"

/// What a RefineRequest would gain. These take a model that one can be made for, and go on
/// Queue::Network. Only the first for a calibration runs the model.
namespace quantscope {

struct ExpectedSharesRequest {
  std::shared_ptr<Runner> runner;
  ModelPointer model;

  FeedbackShares operator()(Quantizer& quantizer, Task& task) const;
};

/// Gives the part of the recipe's predicted divergence that refining should take off, or nothing if
/// no tensor can be refined.
struct ExpectedGainRequest {
  std::shared_ptr<Runner> runner;
  ModelPointer model;
  Recipe recipe;

  std::optional<double> operator()(Quantizer& quantizer, Task& task) const;
};

}  // namespace quantscope
