#include "engine/text.h"

#include <gtest/gtest.h>

namespace quantscope {
namespace {

TEST(Text, FormatsFigures) {
  EXPECT_EQ(formatBytes(1023), "1023 B");
  EXPECT_EQ(formatBytes(1536), "1.50 KiB");
  EXPECT_EQ(formatBytes((1 << 20) - 1), "1.00 MiB");
  EXPECT_EQ(formatCount(124439808), "124,439,808");
  EXPECT_EQ(formatCount(-100), "-100");
  EXPECT_EQ(formatRoughCount(8030261248), "8.03 B");
  EXPECT_EQ(formatShape({}), "scalar");
}

TEST(Text, EscapesWhatWouldSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\n\xff\xc2\x9b模"), R"(a\x1b[2J\x0a\xff\xc2\x9b模)");
  EXPECT_EQ(displayWidth("м 模"), 4);
}

}  // namespace
}  // namespace quantscope
