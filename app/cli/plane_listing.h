#pragma once

#include "app/cli/packed_tensor.h"

namespace quantscope::cli {

/// Prints the chosen blocks' bytes in one plane, and beside each line what they hold.
void printPlane(PackedTensor& tensor, int plane);

}  // namespace quantscope::cli
