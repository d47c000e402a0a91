#include "engine/task.h"

#include <gtest/gtest.h>

namespace quantscope {
namespace {

TEST(Task, ReportsProgressUntilItIsStopped) {
  std::stop_source stop;
  Progress seen;
  Task task(stop.get_token(), [&](Progress progress) { seen = progress; });
  task.expect(10);
  task.advance(4);
  EXPECT_EQ(seen.done, 4);
  EXPECT_EQ(seen.total, 10);

  stop.request_stop();
  EXPECT_THROW(task.advance(1), Cancelled);
}

}  // namespace
}  // namespace quantscope
