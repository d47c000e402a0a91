#pragma once

#include "app/cli/packed_tensor.h"

namespace quantscope::cli {

/// Lists a lattice's grid rows with their signs and scales, or a trellis's states. Any other
/// scheme's codes can be read off its planes, so it prints nothing.
void printSharedCodes(PackedTensor& tensor);

}  // namespace quantscope::cli
