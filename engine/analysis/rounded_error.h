#pragma once

#include <span>

#include "engine/task.h"
#include "kernels/backend.h"

namespace quantscope {

/// Replaces the errors in `statistics`, one for each job, by those that remain once the decoded
/// values are rounded to the type of the job's weights. Float32 needs no rounding and costs
/// nothing.
void measureAsRounded(Backend& backend, std::span<const QuantizeJob> jobs,
                      std::span<Statistics> statistics, Task& task);

}  // namespace quantscope
