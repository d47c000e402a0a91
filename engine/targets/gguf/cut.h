#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/model/contents.h"
#include "engine/platform/output_file.h"
#include "kernels/range.h"

namespace quantscope::gguf {

/// A tensor of the file that is taken from one of the model's as it is written. Analysis,
/// calibration and the runner therefore see the checkpoint's tensor, with its own values.
struct Cut {
  std::string name;
  std::vector<std::int64_t> shape;
  std::int64_t period = 1;  ///< The model's tensor is taken in pieces of so many weights.
  /// The weights to take of each piece. In a matrix they are whole rows, so that blocks stay whole.
  std::vector<Range> runs = {{0, 1}};
  float (*change)(float) = nullptr;  ///< Only for a tensor that is kept as F32.

  std::int64_t elements() const { return TensorInfo{.shape = shape}.elements(); }
};

/// The size of some of a tensor's weights, where all take `bytes`.
struct Density {
  Density(std::int64_t elements, std::int64_t bytes);
  std::int64_t bytesOf(std::int64_t weights) const { return weights / weights_ * bytes_; }

 private:
  std::int64_t weights_;
  std::int64_t bytes_;
};

/// Takes a tensor's stored bytes in their order, and passes on those of one cut.
class Cutter {
 public:
  /// Keeps a reference to `cut`.
  Cutter(const Cut& cut, Density density, ByteSink sink);

  void take(std::span<const std::byte> bytes);

 private:
  const Cut& cut_;
  Density density_;
  ByteSink sink_;
  std::vector<std::byte> waiting_;  ///< Less than a piece, between calls.
  std::vector<std::byte> taken_;
};

/// Gives a floating-point tensor the values of a cut that only reorders or changes them.
void applyCut(const Cut& cut, StoredTensor& tensor);

}  // namespace quantscope::gguf
