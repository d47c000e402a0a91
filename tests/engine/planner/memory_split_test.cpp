#include "engine/planner/memory_split.h"

#include <gmock/gmock.h>

#include "engine/kv/runtime_types.h"
#include "engine/planner/wording.h"
#include "tests/engine/inspect/planted_model.h"

namespace quantscope::test {
namespace {

std::string namesOfTypes(const std::vector<const KvType*>& types) {
  std::string names;
  for (const KvType* type : types) names.append(names.empty() ? "" : " ").append(type->name);
  return names;
}

TEST(CacheTypes, AreThoseOfTheRuntimeThatFitTheHeads) {
  EXPECT_EQ(namesOfTypes(kvTypesOf("vLLM")), "f16 bf16 fp8_e4m3 fp8_e5m2");
  EXPECT_EQ(namesOfTypes(kvTypesToTry("llama.cpp", {{{2, 64, 64}}})),
            "f16 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl");
  EXPECT_EQ(namesOfTypes(kvTypesToTry("llama.cpp", {{{2, 80, 80}}})), "f16");
  EXPECT_EQ(namesOfTypes(kvTypesToTry("", {{{2, 64, 64}}})), "f16");
}

class MemorySplits : public testing::Test {
 protected:
  static Constraints someSchemes() {
    Constraints constraints;
    for (const char* name : {"int2", "int3", "int4", "int5", "int6", "int8"}) {
      constraints.candidates.push_back(parseScheme(name));
    }
    return constraints;
  }

  MemorySplit split(std::int64_t memory, const Anchor& anchor = {}) const {
    const CacheOption caches[] = {{&kvTypeNamed("f16"), 64'000, 0},
                                  {&kvTypeNamed("q8_0"), 34'000, 0.001},
                                  {&kvTypeNamed("q4_0"), 18'000, 0.1}};
    return splitMemory(planner_, memory, caches, anchor);
  }

  Quantizer quantizer_{{DeviceChoice::Cpu, 1}};
  Task task_;
  Planner planner_{quantizer_,
                   modelOf({{"a", {64, 256}}, {"b", {128, 256}, 2}, {"c", {256, 256}, 3}}),
                   someSchemes(), task_};
};

TEST_F(MemorySplits, TheCacheShrinksAsTheMemoryDoes) {
  EXPECT_EQ(split(600'000).best().cache.type->name, "f16");
  EXPECT_EQ(split(150'000).best().cache.type->name, "q8_0");
  EXPECT_EQ(split(85'000).best().cache.type->name, "q4_0");
  EXPECT_EQ(damageWarning(split(150'000)), "");

  // A run that shows the weights to matter less leaves more to the cache.
  EXPECT_EQ(split(85'000, {.loss = 1, .divergence = 0.001}).best().cache.type->name, "q8_0");
}

TEST_F(MemorySplits, ABrokenModelNamesTheLeastSoundMemory) {
  for (const std::int64_t memory : {1'000, 75'000}) {
    const MemorySplit broken = split(memory);
    ASSERT_FALSE(broken.isSound());
    const std::int64_t least = broken.leastSound.value().memory;
    EXPECT_THAT(damageWarning(broken), testing::HasSubstr(formatAtLeast(least)));
    EXPECT_TRUE(split(parseSize(formatAtLeast(least))).isSound());
    EXPECT_FALSE(split(least * 9 / 10).isSound());
  }
}

}  // namespace
}  // namespace quantscope::test
