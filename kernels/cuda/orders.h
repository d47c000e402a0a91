#pragma once

#include <optional>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/memory.h"

namespace quantscope::cuda {

void* mirrored(Mirror& mirror, const Weights& weights);

/// Puts the jobs of one scheme into the kernels' terms, and their host memory on the device.
class Orders {
 public:
  Orders(const Scheme& scheme, Mirror& mirror, cudaStream_t stream, bool writes);

  const Plan& plan() const { return plan_; }
  const Codebook& book() const { return book_; }

  Job jobFor(const QuantizeJob& job) const;
  Job jobFor(const DecodeJob& job) const;

 private:
  Job shapedFor(const Layout& layout, std::span<const std::byte* const> planes) const;
  std::vector<const std::byte*> outputsFor(const Layout& layout, const QuantizeJob& job) const;

  Mirror& mirror_;
  cudaStream_t stream_;
  bool writes_;
  Plan plan_;
  Codebook book_;
  mutable std::optional<Layout>
      layout_;  ///< Neighbours often share it, and building one allocates.
};

}  // namespace quantscope::cuda
