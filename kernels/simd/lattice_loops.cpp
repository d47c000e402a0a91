#include "kernels/simd/lattice_loops.h"

#include "kernels/families/lattice/lattice.h"
#include "kernels/feedback/lattice_sweep.h"
#include "kernels/simd/fixed_width.h"

// Highway compiles the rest of this file once for each instruction set. Only the scanner is written
// in vectors. The compiler vectorises the family's loops around it, which go over eight weights.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/lattice_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd/lattice_scanner-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

template <LatticeKind kKind>
HWY_NOINLINE const VectorScanner<kKind>& scannerOf() {
  static const VectorScanner<kKind> scanner;
  return scanner;
}

template <LatticeKind kKind>
HWY_FLATTEN ScaleStatus encodeRecord(const float* weights, const float* importances,
                                     std::byte* record) {
  return encodeLatticeBlock<kKind>(scannerOf<kKind>(), weights, importances, record);
}

template <LatticeKind kKind>
void decodeRecord(const std::byte* record, float* values) {
  constexpr LatticeType type = latticeTypeOf(kKind);
  const std::uint16_t* grid = latticeGridOf(kKind);
  for (int span = 0; span < type.spans(); ++span, values += type.span)
    decodeSpan(type, grid, record, span, values);
}

template <LatticeKind kKind>
HWY_FLATTEN Losses sweepRow(const LatticePass& pass, std::int64_t row, int begin) {
  return sweepLatticeBatch<kKind>(scannerOf<kKind>(), LoneThread(), pass, row, begin);
}

LatticeLoops latticeLoopsOfTarget(LatticeKind kind) {
  return withKind(
      kind, [](auto known) { return LatticeLoops{encodeRecord<known()>, decodeRecord<known()>}; });
}

Losses sweepRowOfTarget(LatticeKind kind, const LatticePass& pass, std::int64_t row, int begin) {
  return withKind(kind, [](auto known) { return &sweepRow<known()>; })(pass, row, begin);
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope::simd {

HWY_EXPORT(latticeLoopsOfTarget);
HWY_EXPORT(sweepRowOfTarget);

LatticeLoops latticeLoopsOf(LatticeKind kind) {
  return HWY_DYNAMIC_DISPATCH(latticeLoopsOfTarget)(kind);
}

Losses sweepLatticeBatchInVectors(LatticeKind kind, const LatticePass& pass, std::int64_t row,
                                  int begin) {
  return HWY_DYNAMIC_DISPATCH(sweepRowOfTarget)(kind, pass, row, begin);
}

}  // namespace quantscope::simd
#endif
