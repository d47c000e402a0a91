#pragma once

#include <cuda_runtime_api.h>

#include "kernels/device.h"

namespace quantscope::cuda {

std::unique_ptr<Multiplier> makeCudaMultiplier();
std::unique_ptr<FeedbackSolver> makeCudaSolver();
std::unique_ptr<Comparer> makeCudaComparer();
std::unique_ptr<KvWriter> makeCudaKvWriter();

struct Launch;
struct SchemeConstants;

/// As launchDecode, but it writes F16.
void launchDecodeToHalves(const SchemeConstants& constants, const Launch& launch,
                          cudaStream_t stream);

/// Both sides lie on the device.
void launchConversion(const Weights& from, FloatType type, void* to, cudaStream_t stream);

}  // namespace quantscope::cuda
