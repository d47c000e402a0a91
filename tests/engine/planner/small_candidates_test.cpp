#include "engine/planner/small_candidates.h"

#include <gmock/gmock.h>

#include "tests/engine/model/memory_model.h"

namespace quantscope::test {
namespace {

TEST(SmallCandidates, AreMeasuredOnlyForBudgetsNearTheirSize) {
  const std::vector<float> zeros(4096);
  const auto model = makeMemoryModel({memoryTensor("a.weight", DataType::F32, {16, 256}, zeros),
                                      memoryTensor("b.weight", DataType::F32, {16, 256}, zeros)});
  const Target& target = *targetNamed("gguf");
  const auto namesFor = [&](const Constraints& constraints) {
    std::vector<std::string> names;
    for (const Scheme& scheme : smallCandidatesFor(*model, target, constraints)) {
      names.push_back(toString(scheme));
    }
    return names;
  };
  const auto all = testing::ElementsAreArray(target.smallCandidates);
  EXPECT_THAT(namesFor({.budget = Budget{.bits = 1.2}}), testing::Contains("q1_0"));
  EXPECT_THAT(namesFor({.budget = Budget{.bits = 6}}), testing::IsEmpty());
  EXPECT_THAT(namesFor({.budget = Budget{.bits = 4.5}}), testing::ElementsAre("iq3_s", "iq3_xxs"));
  EXPECT_THAT(namesFor({.budget = Budget{.bytes = 2500}}), all);
  EXPECT_THAT(namesFor({.budget = Budget{.divergence = 0.1}}), all);
  EXPECT_THAT(namesFor({}), all);
  EXPECT_THAT(namesFor({.small = false}), testing::IsEmpty());
  // The pin leaves two bits for the rest.
  EXPECT_THAT(namesFor({.pins = {{"a.*", parseChoice("f16")}}, .budget = Budget{.bits = 9}}), all);
}

}  // namespace
}  // namespace quantscope::test
