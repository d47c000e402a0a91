#pragma once

#include <filesystem>
#include <memory>

#include "engine/export/export.h"
#include "tests/support/random_case.h"

namespace quantscope::test {

/// A model that a target can hold, with a recipe that it accepts.
struct RandomExport {
  /// Writes the model's files, and has the output go, into `folder`.
  RandomExport(RandomCase& random, const Target& target, const std::filesystem::path& folder);

  ModelPointer model;
  Recipe recipe;
  Destination destination;
};

/// Small enough to cut tensors anywhere, and to keep some of them from staying on the device.
WorkLimits randomBudgets(RandomCase& random);

}  // namespace quantscope::test
