#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/analysis/device_context.h"
#include "engine/analysis/packed_source.h"

// What Accuracy::Preview does for a trellis: errors from a few tiles, and bytes when they are seen.

namespace quantscope {

/// In place of costPerWeight.
constexpr std::int64_t kPreviewCost = 16;

/// As ErrorMeter::analyze, with the scales that an encoding has, and errors like those of about
/// eight tiles of each tensor.
std::vector<Statistics> estimateTrellises(DeviceContext& device, std::span<const QuantizeJob> jobs,
                                          std::span<CalibratedSums* const> calibrated, Task& task);

/// Adds to `sums` the errors of weights and values that lie in host memory.
void addCalibratedErrors(DeviceContext& device, CalibratedSums& sums, const Fit& fit,
                         std::int64_t firstWeight, std::span<const float> originals,
                         std::span<const float> decoded, Task& task);

/// The exact bytes of one result. It searches only the tiles that are read, and keeps the latest.
std::shared_ptr<const PackedSource> tilesOnDemand();

/// A source whose chunks need be right only for decoding `weights`. Most often it is `source`.
std::shared_ptr<const PackedSource> narrowedTo(std::shared_ptr<const PackedSource> source,
                                               Range weights);

}  // namespace quantscope
