// The other tests of this program count only if a race would fail them.

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <latch>
#include <thread>

#include "engine/session/scheduler.h"
#include "tests/races/tbb_stand_in.h"

namespace quantscope {
namespace {

class RaceDeathTest : public testing::Test {
 protected:
  RaceDeathTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  void raceInALoop() {
    tbb::parallel_for(0, 2, [this](int) { race(); });
    std::exit(0);
  }

  void raceBetweenQueues() {
    std::latch ended(2);
    const auto done = [&](int) { ended.count_down(); };
    Scheduler scheduler([](const DeviceInfo&) {});
    scheduler.submit(Queue::Views, [this](Task&) { return race(); }, done);
    scheduler.submit(Queue::Files, [this](Task&) { return race(); }, done);
    ended.wait();
  }

 private:
  /// Two callers take turns, which a relaxed counter arranges without ordering their writes.
  int race() {
    const int turn = arrived_.fetch_add(1, std::memory_order_relaxed);
    while (arrived_.load(std::memory_order_relaxed) < 2 + turn) std::this_thread::yield();
    unguarded_ = turn;
    arrived_.fetch_add(1, std::memory_order_relaxed);
    while (arrived_.load(std::memory_order_relaxed) < 4) std::this_thread::yield();
    return turn;
  }

  std::atomic<int> arrived_ = 0;
  alignas(8) int unguarded_ = 0;
};

TEST_F(RaceDeathTest, InAParallelLoopIsReported) {
  EXPECT_DEATH(raceInALoop(), "ThreadSanitizer: data race");
}

TEST_F(RaceDeathTest, BetweenTheSchedulersQueuesIsReported) {
  EXPECT_DEATH((raceBetweenQueues(), std::exit(0)), "ThreadSanitizer: data race");
}

}  // namespace
}  // namespace quantscope
