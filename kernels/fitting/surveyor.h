#pragma once

#include <span>
#include <vector>

#include "kernels/fit.h"

namespace quantscope {

/// Makes passes over a whole tensor.
class Surveyor {
 public:
  Surveyor(Backend& backend, const ChunkReader& read) : backend_(backend), read_(read) {}

  Backend& backend() const { return backend_; }
  Weights read(const Chunk& chunk) const { return read_(chunk); }

  /// One sum for each of `fits`, which all cut the tensor alike, from one reading of it.
  std::vector<double> survey(std::span<const Fit> fits, Survey what) const;

  double errorOf(const Fit& fit) const { return survey({&fit, 1}, Survey::Error).front(); }

 private:
  Backend& backend_;
  const ChunkReader& read_;
};

/// The range that a tensor-wide scale does best to cover.
Fit searchTensorScale(const Surveyor& surveyor, Fit fit);

/// Levels by code that suit the tensor better than those of `fit`, or else those.
std::vector<float> fitCodebook(const Surveyor& surveyor, const Fit& fit);

}  // namespace quantscope
