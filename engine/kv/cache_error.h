#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/quantizer.h"
#include "engine/kv/cache_pages.h"

namespace quantscope {

/// What a cache did to some keys or values. All but `nonFinite` leave out NaN and Inf.
struct KvError {
  std::int64_t count = 0;
  double signalSquares = 0;
  double errorSquares = 0;
  double maxError = 0;
  float peak = 0;            ///< The largest magnitude.
  std::int64_t clipped = 0;  ///< Beyond what the type and scale can hold.
  std::int64_t zeroed = 0;   ///< Not zero, but stored as zero.
  std::int64_t nonFinite = 0;

  /// Nothing where there is no error.
  std::optional<double> sqnrDb() const;
  double mse() const;
  void merge(const KvError& other);
};

/// One layer's keys, or its values.
struct KvPartError {
  float scale = 1;  ///< Unless the settings give one, it takes the peak to FP8's largest value.
  KvError total;
  std::vector<KvError> heads;
};

struct KvErrors {
  KvSettings settings;
  DeviceInfo device;
  std::vector<ByPart<KvPartError>> layers;  ///< As in the capture.
  ByPart<KvError> total;

  ByPart<float> scalesOf(std::size_t layer) const {
    return {layers.at(layer).keys.scale, layers.at(layer).values.scale};
  }

  /// Clipped and non-finite elements, in words.
  std::vector<std::string> warnings() const;
};

/// Writes all of a capture into paged caches, in bounded memory, and compares what they then hold.
/// Throws FileError, Cancelled, or DeviceError if CUDA is demanded and fails.
KvErrors measureKvErrors(const KvCapture& capture, const KvSettings& settings,
                         const DeviceOptions& device, Task& task);

struct KvShape;

/// Why a capture cannot be of the model with that shape, or nothing if it may.
std::string kvMismatch(const KvCapture& capture, const KvShape& shape);

}  // namespace quantscope
