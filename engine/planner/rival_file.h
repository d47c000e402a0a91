#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "engine/analysis/refined_results.h"
#include "engine/planner/planner.h"

namespace quantscope {

/// Someone's quantization of the model, which a plan is to beat.
struct RivalFile {
  std::filesystem::path path;
  std::string title;
  bool isGguf = false;
  std::int64_t fileBytes = 0;  ///< Of the files that hold its weights.
  Cost cost;                   ///< Its tensors' bytes, and the loss of their own errors.
  std::vector<Plan::Part> mixture;
  ModelPointer comparison;  ///< For running it.

  /// Gives each tensor the file's scheme, or the nearest that the model's target holds.
  Recipe recipe;

  /// With these in place of plain rounding, the recipe has the file's very weights. Null where the
  /// target stores them in another way.
  std::shared_ptr<const RefinedResults> weights;

  /// No plan within it is larger. A folder has more files than weights, so there the tensors count.
  Budget budgetFor(const PreparedModel& model) const;
};

/// Measures each tensor of `other`. Throws FileError, as where it is of another model.
RivalFile readRivalFile(const ModelPointer& model, const ModelPointer& other, Quantizer& quantizer,
                        Task& task);

}  // namespace quantscope
