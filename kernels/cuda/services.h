#pragma once

#include "kernels/device.h"

namespace quantscope::cuda {

std::unique_ptr<Multiplier> makeCudaMultiplier();
std::unique_ptr<Comparer> makeCudaComparer();
std::unique_ptr<KvWriter> makeCudaKvWriter();

}  // namespace quantscope::cuda
