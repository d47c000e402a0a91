#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.h"

namespace quantscope {

/// Gives a chunk's weights, valid until the next call. It may throw to cancel.
using ChunkReader = std::function<Weights(const Chunk&)>;

/// What a family's `fit` may do with a whole tensor.
struct TensorPasses {
  Backend& backend;
  const ChunkReader& read;

  /// One sum for each of `fits`, which all cut the tensor alike, from one reading of it.
  std::vector<double> sum(std::span<const Fit> fits, Measures what) const;
};

/// Brings weights from wherever `backend` has them to the host.
std::vector<float> fetchFloats(Backend& backend, Weights weights);

/// The step between profiling a tensor and encoding it: settles what its chunks share, such as a
/// tensor-wide scale or codebook. Most schemes need only the profile, and then this costs next to
/// nothing. The result is the same on every back end.
///
/// `importance` is empty, or says for each column of the tensor how much its error counts in a
/// search. Throws std::invalid_argument unless it is finite, not negative, and fits the tensor.
Fit fitTensor(Backend& backend, const Scheme& scheme, Matrix matrix, const Profile& profile,
              const ChunkReader& read, std::span<const float> importance = {});

/// `importance` as Fit holds it. Throws std::invalid_argument as fitTensor does.
std::shared_ptr<const std::vector<float>> normalizedImportance(std::span<const float> importance);

}  // namespace quantscope
