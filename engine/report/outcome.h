#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "engine/analysis/quantizer.h"

namespace quantscope {

/// A finished analysis, as it is printed, saved and reported.
struct Outcome {
  const Model& model;
  DeviceInfo device;
  std::span<const ResultPointer> results;  ///< One for each tensor.
  const Totals& totals;
};

/// Takes a long text piece by piece.
using TextSink = std::function<void(std::string_view)>;

}  // namespace quantscope
