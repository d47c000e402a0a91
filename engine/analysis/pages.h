#pragma once

#include <memory>

#include "engine/analysis/results.h"
#include "engine/model/model.h"
#include "engine/task.h"

namespace quantscope {

/// The layout in which an export stores a tensor: that of its new scheme, or of its old one if it
/// is packed and kept. Null if it is stored as plain values.
std::shared_ptr<const Layout> exportedLayout(const TensorInfo& tensor,
                                             const Assignment& assignment);

// These encode only the blocks that the range touches, and cut the range to what exists. They
// throw std::invalid_argument for a tensor with no exportedLayout, or a plane that it lacks.

BytePage readBytePage(Backend& backend, const Model& model, const TensorResult& result, int plane,
                      Range bytes, Task& task);

WeightPage readWeightPage(Backend& backend, const Model& model, const TensorResult& result,
                          Range weights, Task& task);

}  // namespace quantscope
