#pragma once

#include <filesystem>

#include "engine/planner/rival_file.h"
#include "engine/session/open_model.h"

namespace quantscope {

/// An EvaluateRequest for the result's comparison then gives its divergence.
struct ReadRivalRequest {
  ModelPointer model;
  std::filesystem::path path;

  RivalFile operator()(Quantizer& quantizer, Task& task) const {
    return readRivalFile(model, openModel(path), quantizer, task);
  }
};

}  // namespace quantscope
