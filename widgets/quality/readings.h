#pragma once

#include "engine/quality/evaluation.h"

namespace quantscope {

/// What is known of the model's quality. The pointers hold only until the next change.
struct QualityReadings {
  const Evaluation* current = nullptr;  ///< It may be incomplete.
  const Evaluation* pinned = nullptr;
  bool stale = false;  ///< Whether `current` is of a setting that has been left behind.
  bool running = false;
};

}  // namespace quantscope
