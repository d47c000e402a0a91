#include "engine/platform/trial_run.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <stdexcept>

namespace quantscope {
namespace {

TEST(TrialRun, TellsOnlyACrashAndChangesNothing) {
  int calls = 0;
  EXPECT_FALSE(crashesInTrial([&] { ++calls; }));
  EXPECT_EQ(calls, 0);
  EXPECT_FALSE(crashesInTrial([] { throw std::runtime_error("an ordinary refusal"); }));
  EXPECT_TRUE(crashesInTrial([] { std::abort(); }));
  EXPECT_TRUE(crashesInTrial([] { std::_Exit(1); }));
}

}  // namespace
}  // namespace quantscope
