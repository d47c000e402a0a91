#pragma once

#include <optional>

#include "engine/analysis/device.h"
#include "engine/analysis/results.h"

namespace quantscope {

/// Measures a tensor while it is encoded, so that a CPU searches only once.
class LateMeasurement {
 public:
  /// Whether that is possible and saves time.
  static bool suits(const TensorInfo& tensor, const Assignment& assignment);

  static bool isDue(const TensorResult& result) {
    return result.fit && result.statistics.count == 0;
  }

  LateMeasurement(const TensorInfo& tensor, TensorResult fitted);

  /// Fills the job's planes. A call that throws adds nothing, and may be repeated.
  void encode(Device& device, const Layout& layout, const QuantizeJob& job, Task& task);

  /// Once every chunk is encoded.
  ResultPointer finish();

 private:
  const TensorInfo& tensor_;
  TensorResult result_;
  std::optional<ErrorSheet> sheet_;
};

}  // namespace quantscope
