#pragma once

#include <vector>

#include "engine/model/contents.h"

namespace quantscope {

/// A tensor whose values are decoded from `planes` as they are read. `info.packed` is set, and each
/// plane has the size that its Layout gives.
StoredTensor makePackedTensor(TensorInfo info, std::vector<Extent> planes);

}  // namespace quantscope
