#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/analysis/meters/calibrated_sums.h"
#include "engine/analysis/meters/output_meter.h"
#include "kernels/device.h"

namespace quantscope {

/// Measures weighted error, output error and predicted KL on a device, from which only sums return.
/// On the CPU it uses the threads of the caller's task arena.
class ErrorMeter {
 public:
  /// Consecutive weights of a tensor. Where it has samples, they make up whole outputs.
  struct Piece {
    CalibratedSums* sums = nullptr;
    std::int64_t firstWeight = 0;
    Weights originals;
    const float* decoded = nullptr;  ///< On the device.
    float perUnit = 1;               ///< As in Fit.
  };

  ErrorMeter(Device& device, const WorkLimits& limits);

  /// How many weights one call should have, so that its memory fits the limits.
  static std::int64_t batchWeights(const WorkLimits& limits);

  /// As Backend::analyze, and adds each job's errors to its calibrated sums unless that is null.
  std::vector<Statistics> analyze(std::span<QuantizeJob> jobs,
                                  std::span<CalibratedSums* const> calibrated, Task& task);

  void measure(std::span<const Piece> pieces, Task& task);

  /// Frees the samples of a file that nobody holds any more.
  void releaseClosedFile();

 private:
  Device& device_;
  WorkLimits limits_;
  std::unique_ptr<Comparer> comparer_;
  std::optional<OutputMeter> outputs_;  ///< Made on first use, as it loads a BLAS library.
  Workspace decoded_{device_};
  Workspace operands_{device_};
};

}  // namespace quantscope
