#pragma once

#include "engine/analysis/meters/workspace.h"
#include "kernels/device.h"

namespace quantscope {

/// Puts original or decoded weights where a network finds them, in the type that it computes in.
class ValueWriter {
 public:
  struct Place {
    std::byte* data = nullptr;
    FloatType type = FloatType::F32;
    bool onDevice = false;  ///< In memory that the host cannot touch.
  };

  explicit ValueWriter(Device& device) : device_(device) {}

  /// Room on the device for a chunk's packed bytes, until the next call.
  std::byte* planes(std::int64_t bytes) { return planes_.hold(bytes); }

  void copy(std::span<const std::byte> bytes, std::byte* to) {
    device_.copy(to, bytes.data(), std::ssize(bytes));
  }

  void write(const Weights& weights, const Place& to) {
    device_.convert(weights, to.type, to.data);
  }

  /// The job's `values` are not used. They are rounded to `stored` first, as an export of values
  /// is.
  void decode(DecodeJob job, FloatType stored, const Place& to);

 private:
  Device& device_;
  Workspace planes_{device_};
  Workspace decoded_{device_};
  Workspace rounded_{device_};
};

}  // namespace quantscope
