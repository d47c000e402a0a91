#include "kernels/codec/variants.h"
#include "kernels/simd/loops.h"

namespace quantscope::simd {
namespace {

struct AnyVariant {
  static void specialize(Codec& /*codec*/) {}
};

template <typename Variant>
void applyRule(const Codec& given, const ScaleFrame& frame, const Blocks& blocks,
               const Extrema* extrema, Scalings& scalings) {
  Codec codec = given;
  Variant::specialize(codec);
  for (std::size_t i = 0, first = 0; first < blocks.count; ++i, first += blocks.blockSize) {
    if (scalings.statuses[i] != Scalings::kOpen) continue;
    scalings.set(i, scalingOfWeights(codec, frame, extrema[i], blocks.weights + first));
  }
}

}  // namespace

RuleLoop ruleLoopFor(const Codec& codec) {
  RuleLoop loop = applyRule<AnyVariant>;
  withVariant(codec, [&](auto variant) { loop = applyRule<decltype(variant)>; });
  return loop;
}

}  // namespace quantscope::simd
