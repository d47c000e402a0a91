#include "kernels/simd/rule_loop.h"

#include "kernels/codec/forms.h"

namespace quantscope::simd {
namespace {

struct AnyForm {
  static void pin(Codec& /*codec*/) {}
};

template <typename Form>
void applyRule(const Codec& given, const ScaleFrame& frame, const Blocks& blocks,
               const Extrema* extrema, Scalings& scalings) {
  Codec codec = given;
  Form::pin(codec);
  for (std::size_t i = 0, first = 0; first < blocks.count; ++i, first += blocks.blockSize) {
    if (scalings.fates[i] != Scalings::kOpen) continue;
    Extrema own = extrema[i];
    if (orderMatters(codec, own)) {
      const float* weight = blocks.weights + first;
      while (fabsf(*weight) != fabsf(own.low)) ++weight;
      settleOrder(codec, own, *weight);
    }
    scalings.set(i, scalingByRule(codec, frame, own));
  }
}

}  // namespace

RuleLoop ruleLoopFor(const Codec& codec) {
  RuleLoop loop = applyRule<AnyForm>;
  withForm(codec, [&](auto form) { loop = applyRule<decltype(form)>; });
  return loop;
}

}  // namespace quantscope::simd
