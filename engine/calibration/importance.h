#pragma once

#include <cstdint>
#include <vector>

#include "engine/calibration/calibration.h"
#include "kernels/backend.h"

// A search minimizes Σ importance[input] · (w − ŵ)². A weight counts the same however its tensor is
// cut into chunks, so analysis, export and the byte view give the same bytes. `calibration` may be
// null.

namespace quantscope {

/// The importance for fitTensor: of all experts together, or none if the fit searches nothing.
std::vector<float> importanceForFitting(const Calibration* calibration, const Scheme& scheme);

/// The tensor's `fit` with the importance of a chunk's weights.
Fit withImportance(Fit fit, const Calibration* calibration, const Chunk& chunk);

/// As Layout::chunks, but cut between experts too, where the blocks allow.
std::vector<Chunk> chunksByExpert(const Layout& layout, const Calibration* calibration,
                                  Range weights, std::int64_t targetSize);

/// The chunks of the whole tensor, none of which divides the weights that make up one output.
std::vector<Chunk> chunksByOutput(const Layout& layout, const Calibration& calibration,
                                  std::int64_t targetSize);

}  // namespace quantscope
