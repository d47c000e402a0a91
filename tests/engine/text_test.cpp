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
  EXPECT_EQ(printable("\u202e\u202c\u200d"), R"(\xe2\x80\xae\xe2\x80\xac)"
                                             "\u200d");
  EXPECT_EQ(printable("\xed\xa0\x80\xc0\xaf\xe6"), R"(\xed\xa0\x80\xc0\xaf\xe6)");
}

TEST(Text, MeasuresColumns) {
  EXPECT_EQ(displayWidth("м 模"), 4);
  EXPECT_EQ(displayWidth("e\u0301\u0e01\u0e34\u2705\xff"), 5);
}

TEST(Text, ParsesOnlyWholeNumbersThatFit) {
  EXPECT_EQ(parseNumber<int>("-12"), -12);
  for (const char* text : {"", "12k", " 12", "256", "-1"}) {
    EXPECT_EQ(parseNumber<std::uint8_t>(text), std::nullopt) << text;
  }
  std::string_view text = "1.5GiB";
  EXPECT_EQ(takeNumber<double>(text), 1.5);
  EXPECT_EQ(text, "GiB");
}

}  // namespace
}  // namespace quantscope
