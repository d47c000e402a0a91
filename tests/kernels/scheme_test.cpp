#include <gmock/gmock.h>

#include "tests/kernels/cases.h"

namespace quantscope::test {
namespace {

TEST(Scheme, ReadsBackItsOwnText) {
  for (const Scheme& scheme : schemeCases()) {
    EXPECT_TRUE(parseScheme(toString(scheme)) == scheme) << toString(scheme);
  }
}

TEST(Scheme, HasOneCanonicalSpelling) {
  EXPECT_EQ(toString(parseScheme(" INT3 : Asym:scale = F32:B128\r\n")), "int3:b128:asym:scale=f32");
  EXPECT_EQ(toString(parseScheme("int4:b32:scale=f16")), "int4");
  EXPECT_EQ(toString(parseScheme("int8:row:row")), "int8:row");
}

TEST(Scheme, RefusesWhatCannotExistAndNamesTheNearest) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "starts with its name"},
      {"int9", "the nearest is int8"},
      {"kbit6", "the nearest is kbit5"},
      {"int4:b20", "multiple of 8 from 8 to 4096; the nearest is int4:b24"},
      {"int4:b0", "the nearest is int4:b8"},
      {"int4:b99999999999999999999", "the nearest is int4:b4096"},
      {"int4:b1 28", "no option 'b1 28'"},
      {"int4:b-8", "no option 'b-8'"},
      {"int4:", "no option ''"},
      {"int4:b64:row", "'row' contradicts 'b64'"},
      {"int4:scale=f8", "no scale type 'f8'"},
      {"int4:scale=e4m4", "f16, bf16 or f32; the nearest is int4"},
      {"kbit4:asym", "no 'asym' form; the nearest is kbit4"},
      {"kbit4:row", "not per row; the nearest is kbit4"},
      {"kbit3:b48", "the nearest is kbit3:b64"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { parseScheme(entry.first); },
                testing::ThrowsMessage<SchemeError>(testing::HasSubstr(entry.second)));
  }
}

}  // namespace
}  // namespace quantscope::test
