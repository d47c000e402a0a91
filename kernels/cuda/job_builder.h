#pragma once

#include <optional>

#include "kernels/backend.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/memory.h"

namespace quantscope::cuda {

/// The kernels for one family.
struct FastPath {
  const SchemeFamily* family;
  void (*quantize)(Measures, const SchemeConstants&, const Launch&, cudaStream_t);
  void (*decode)(const SchemeConstants&, const Launch&, cudaStream_t);
  int pieceSize;  ///< The weights that serve as a block where the whole tensor is one.
  std::int64_t (*unitsPerBlock)(const SchemeConstants&, const Grid&);
};

/// Null where the scheme's family has none.
const FastPath* fastPathOf(const Scheme& scheme);

void* stagedWeights(DeviceStaging& staging, const Weights& weights);

/// Puts the jobs of one scheme into the kernels' terms, and their host memory on the device.
class JobBuilder {
 public:
  JobBuilder(const Scheme& scheme, DeviceStaging& staging, cudaStream_t stream, bool writes);

  const FastPath& path() const { return path_; }
  const SchemeConstants& constants() const { return constants_; }
  const Codebook& book() const { return book_; }

  DeviceJob jobFor(const QuantizeJob& job) const;
  DeviceJob jobFor(const DecodeJob& job) const;

 private:
  DeviceJob shapedFor(const Layout& layout, std::span<const std::byte* const> planes) const;
  std::vector<const std::byte*> outputsFor(const Layout& layout, const QuantizeJob& job) const;

  const FastPath& path_;
  DeviceStaging& staging_;
  cudaStream_t stream_;
  bool writes_;
  SchemeConstants constants_;
  Codebook book_;
  mutable std::optional<Layout> layout_;  ///< Neighbours often share it, and it allocates.
};

}  // namespace quantscope::cuda
