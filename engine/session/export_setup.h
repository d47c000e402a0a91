#pragma once

#include "engine/analysis/quantizer.h"
#include "kernels/schemes/traits.h"

namespace quantscope {

/// For a quantizer that makes only this export, with no calibration. A CPU stores what it searches,
/// and so reads most weights once. Fresh memory to keep them in would add a tenth to the time.
inline DeviceSetup setupForOneExport(const Recipe& recipe) {
  const OptionalScheme& usual = recipe.defaultScheme;
  if (!usual || !searchesBlocks(*usual)) return {};
  return {.limitsFor = [](const Backend& backend, int threads) {
    WorkLimits limits = defaultLimits(backend, threads);
    if (!backend.hasOwnMemory()) limits.residentBytes = 0;
    return limits;
  }};
}

}  // namespace quantscope
