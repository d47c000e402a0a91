#pragma once

#include "kernels/families/super_blocks/search.h"
#include "kernels/schemes/family.h"

namespace quantscope {

/// ggml's K-quants and IQ4_XS (`block_q4_K` and its neighbours in ggml-common.h). A record has 256
/// weights in groups of 16 or 32, two f16 numbers d and m, and two small integers for each group:
/// w = (d · sub-scale) · level[code] − m · sub-offset. Some records have no m and no sub-offsets.
extern const SchemeFamily kSuperBlocks;

/// A row's `kind`.
enum class SuperBlock { Q2K, Q3K, Q4K, Q5K, Q6K, Iq4Xs };

BlockRecords superBlockRecords(const Scheme& scheme, std::int64_t blockSize);

/// All zero for a scheme of another family.
const SuperFormat& superFormatOf(const Scheme& scheme);

}  // namespace quantscope
