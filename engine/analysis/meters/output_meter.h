#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "engine/analysis/meters/workspace.h"
#include "engine/analysis/work_limits.h"
#include "engine/calibration/calibration.h"
#include "engine/task.h"
#include "kernels/device.h"

namespace quantscope {

/// ‖XMᵀ‖² for sample inputs X and many matrices M in a call, where M is W or W − Ŵ.
/// Samples stay on the device as far as the budget allows.
class OutputMeter {
 public:
  /// Some outputs of one expert: their weights, or the errors of those.
  struct Operand {
    const Calibration* calibration = nullptr;
    std::int64_t expert = 0;
    const std::byte* matrix = nullptr;  ///< On the device, of `type()`, ordered as in the tensor.
    std::int64_t outputs = 0;
    double* squares = nullptr;  ///< The sum is added to it. NaN if an output overflows.
  };

  /// Throws DeviceError. `batchValues` bounds the outputs and the passing samples of one call.
  OutputMeter(Device& device, const WorkLimits& limits, std::int64_t batchValues);

  FloatType type() const { return multiplier_->type(); }

  void measure(std::span<const Operand> operands, Task& task);

  /// Frees the samples of a file that nobody holds any more.
  void releaseClosedFile();

 private:
  using Key = std::tuple<std::size_t, std::int64_t, std::int64_t>;

  void useFile(const std::shared_ptr<const Model>& file);
  const std::byte* inputsOf(const Calibration& calibration, const Samples& samples);
  bool mayKeep(std::int64_t bytes) const;
  void flush();
  void clearBatch();

  Backend& backend_;
  WorkLimits limits_;
  std::int64_t batchValues_;
  std::unique_ptr<Multiplier> multiplier_;

  std::weak_ptr<const Model> file_;
  std::map<Key, Buffer> kept_;
  std::int64_t keptBytes_ = 0;

  // What waits for the next call.
  std::vector<Product> products_;
  std::vector<double*> sums_;
  std::map<Key, Buffer> passing_;
  std::int64_t waitingValues_ = 0;
  Workspace outputs_{backend_};
};

}  // namespace quantscope
