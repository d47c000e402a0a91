#pragma once

#include "kernels/schemes/scheme.h"

namespace quantscope {

constexpr std::string_view kW8A8Heading = "W8A8";

/// Whether the runtime also quantizes the layer's inputs, each token with a scale of its own, to
/// the numbers that the weights have. The weights' bytes show no trace of that.
inline bool quantizesInputs(const Scheme& scheme) { return scheme.type->family == kW8A8Heading; }

}  // namespace quantscope
