#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "engine/runner/runner.h"

namespace quantscope {

/// What came of loading an export in transformers. One that fails is an error, not a Trial.
struct Trial {
  std::string whyNot;  ///< Why it was not tried, as "the runner is not installed". Or empty:
  std::string loader;  ///< As "transformers 5.27.1".
  Figure figure = Figure::Kl;
  double divergence = 0;  ///< The median, from the outputs of our own decoded values.
  double limit = 0;       ///< What the rounding of its arithmetic could explain.

  bool passed() const { return whyNot.empty(); }
};

/// Has transformers load `folder`, which is the export of `results`, in a runner of its own. If it
/// does not load or gives other outputs, this throws a FileError that names `shownAs`. It also
/// throws Cancelled. `task` must expect nothing else.
Trial tryFolder(const std::filesystem::path& folder, const std::filesystem::path& shownAs,
                const ModelPointer& model, std::span<const ResultPointer> results,
                const RunnerOptions& options, Quantizer& quantizer, Task& task);

}  // namespace quantscope
