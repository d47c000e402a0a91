#pragma once

#include "kernels/feedback/group_search.h"

namespace quantscope::simd {

/// For the best instruction set that this processor has.
GroupSearch groupSearchInVectors(int span, Coding coding);

}  // namespace quantscope::simd
