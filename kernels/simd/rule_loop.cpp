#include "kernels/simd/rule_loop.h"

#include "kernels/codec/forms.h"

namespace quantscope::simd {
namespace {

struct AnyForm {
  static void pin(Codec& /*codec*/) {}
};

template <typename Form>
void applyRule(const Codec& given, const ScaleFrame& frame, const Blocks& blocks,
               const Extrema* extrema, Scaling* scalings) {
  Codec codec = given;
  Form::pin(codec);
  for (std::size_t first = 0; first < blocks.count; first += blocks.blockSize) {
    Extrema own = *extrema++;
    if (orderMatters(codec, own)) {
      const float* weight = blocks.weights + first;
      while (fabsf(*weight) != fabsf(own.low)) ++weight;
      settleOrder(codec, own, *weight);
    }
    *scalings++ = scalingByRule(codec, frame, own);
  }
}

}  // namespace

RuleLoop ruleLoopFor(const Codec& codec) {
  RuleLoop loop = applyRule<AnyForm>;
  withForm(codec, [&](auto form) { loop = applyRule<decltype(form)>; });
  return loop;
}

}  // namespace quantscope::simd
