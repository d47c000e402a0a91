#include "engine/planner/budget.h"

#include <gmock/gmock.h>

namespace quantscope::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Budget, SizesComeInAnyCaseAndSpacing) {
  const std::pair<const char*, std::int64_t> cases[] = {
      {"4GiB", 4LL << 30},  {" 4 gib\t", 4LL << 30},  {"4GB", 4'000'000'000},
      {"1.5 MIB", 3 << 19}, {"4.35mb", 4'350'000},    {"2Ki", 2048},
      {".5TiB", 1LL << 39}, {"123456789", 123456789}, {"12 bytes", 12},
      {"1.0001 kB", 1000}};
  for (const auto& [text, bytes] : cases) EXPECT_EQ(parseSize(text), bytes) << text;
}

TEST(Budget, WhatCouldBeMisreadIsRefused) {
  const std::pair<const char*, const char*> cases[] = {{"4,5GiB", "has a comma"},
                                                       {"1,024 MiB", "has a comma"},
                                                       {"4g", "4GiB for powers of 1024"},
                                                       {"4.5", "give a unit"},
                                                       {"4 5 GiB", "not one number"},
                                                       {"4 GiB 2", "not one number"},
                                                       {"4 Gbit", "not one number"},
                                                       {"GiB", "number"},
                                                       {"", "number"},
                                                       {"nan", "number"},
                                                       {"inf GiB", "number"},
                                                       {"1e999", "number"},
                                                       {"-1GiB", "above zero"},
                                                       {"0", "above zero"},
                                                       {"1e9 TiB", "too large"},
                                                       {"0.0001kB", "less than a byte"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { parseSize(bad.first); }, ThrowsMessage<BudgetError>(HasSubstr(bad.second)))
        << bad.first;
  }
  for (const char* text : {"4,5", "0", "65", "4GiB", "four"}) {
    EXPECT_THROW(parseBits(text), BudgetError) << text;
  }
}

TEST(Budget, BitsMustBeNamedWhereASizeMayStand) {
  EXPECT_EQ(parseBits(" 4.5 "), 4.5);
  EXPECT_EQ(parseBudget("4.5 Bits").bits, 4.5);
  EXPECT_EQ(parseBudget("4").bits, std::nullopt);
  EXPECT_EQ(parseBudget("4").bytes, 4);
  EXPECT_EQ(parseBudget("0.05 KL").divergence, 0.05);
  EXPECT_THROW(parseDivergence("5%"), BudgetError);
}

}  // namespace
}  // namespace quantscope::test
