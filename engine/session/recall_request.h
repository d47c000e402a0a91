#pragma once

#include "engine/refine/tensor_refiner.h"
#include "engine/session/refined_analysis.h"

namespace quantscope {

/// Takes from the disk what earlier RefineRequests have made of the recipe's tensors, under the
/// model's calibration. It starts no runner and measures nothing. It gives null if none is there.
struct RecallRequest {
  ModelPointer model;
  Recipe recipe;
  Effort effort = Effort::Normal;

  RefinedPointer operator()(Quantizer& quantizer, Task& task) const;
};

}  // namespace quantscope
