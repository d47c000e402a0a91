#pragma once

#include "kernels/backend.h"
#include "kernels/cuda/launch.h"

namespace quantscope::cuda {

Profile profileFrom(const Report& report, std::int64_t count);
Statistics statisticsFrom(const Report& report, const QuantizeJob& job, const Codec& codec,
                          const Codebook& book);

}  // namespace quantscope::cuda
