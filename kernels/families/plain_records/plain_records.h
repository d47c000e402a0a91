#pragma once

#include "kernels/schemes/family.h"

namespace quantscope {

/// ggml's Q1_0, TQ1_0, TQ2_0 and NVFP4. A weight is level[code] · scale as in the scaled blocks,
/// whose search they share, but their records are their own: a byte can hold five digits in base 3,
/// and NVFP4's record has four scales. A row's Packing tells which record it has.
extern const SchemeFamily kPlainRecords;

BlockRecords plainRecords(const Scheme& scheme, std::int64_t blockSize);

}  // namespace quantscope
