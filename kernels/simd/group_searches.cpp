#include "kernels/simd/group_searches.h"

#include "kernels/simd/fixed_width.h"

// Highway compiles the rest of this file once for each instruction set, and the compiler
// vectorises.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/group_searches.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

template <int kSpan, Coding kCoding>
HWY_FLATTEN Rescaled searchGroupOfTarget(const CodeMap& map, const StoredWeight& stored,
                                         const ScaledGroup& group, float* errors) {
  return searchGroup<kSpan, kCoding>(map, stored, group, errors);
}

GroupSearch groupSearchOfTarget(int span, Coding coding) {
  return withSpanAndCoding(span, coding, [](auto knownSpan, auto knownCoding) -> GroupSearch {
    return &searchGroupOfTarget<knownSpan(), knownCoding()>;
  });
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope::simd {

HWY_EXPORT(groupSearchOfTarget);

GroupSearch groupSearchInVectors(int span, Coding coding) {
  return HWY_DYNAMIC_DISPATCH(groupSearchOfTarget)(span, coding);
}

}  // namespace quantscope::simd
#endif
