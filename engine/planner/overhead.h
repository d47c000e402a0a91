#pragma once

#include <cstdint>
#include <span>

#include "engine/planner/cost_table.h"
#include "engine/targets/target.h"

namespace quantscope {

/// At least what an export to any of `targets` takes beyond its tensors, whichever of the measured
/// forms they get. Zero for a target that stores decoded values, where a size can only mean
/// what the schemes would take. Throws FileError or Cancelled.
std::int64_t mostOverhead(const ModelPointer& model, std::span<const Target* const> targets,
                          const CostTable& table, Task& task);

}  // namespace quantscope
