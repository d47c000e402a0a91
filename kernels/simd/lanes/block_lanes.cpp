#include "kernels/simd/lanes/block_lanes.h"

#include <algorithm>

#include "kernels/simd/fixed_width.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/lanes/block_lanes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd/lanes/scale_rules-inl.h"
#include "kernels/simd/lanes/search-inl.h"
#include "kernels/simd/lanes/super_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

const BlockLanes* blockLanesOfTarget() {
  static const BlockLanes all = {applyRuleInLanes, searchBlocks, searchSuperBlocks};
  return &all;
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope::simd {

HWY_EXPORT(blockLanesOfTarget);

const BlockLanes& blockLanes() { return *HWY_DYNAMIC_DISPATCH(blockLanesOfTarget)(); }

}  // namespace quantscope::simd
#endif
