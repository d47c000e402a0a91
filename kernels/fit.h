#pragma once

#include <functional>

#include "kernels/backend.h"

namespace quantscope {

/// Gives a chunk's weights, valid until the next call. It may throw to cancel.
using ChunkReader = std::function<Weights(const Chunk&)>;

/// The step between profiling a tensor and encoding it: settles what its chunks share, such as a
/// tensor-wide scale. Most schemes need only the profile, and then this costs next to nothing.
Fit fitTensor(Backend& backend, const Scheme& scheme, Matrix matrix, const Profile& profile,
              const ChunkReader& read);

}  // namespace quantscope
