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

TEST(Scheme, AliasesTakeFurtherOptions) {
  for (const SchemeAlias& alias : schemeAliases())
    EXPECT_EQ(toString(parseScheme(alias.name)), alias.scheme);
  EXPECT_EQ(toString(parseScheme("Asym_Int4:b128:search")), "int4:b128:asym:search");
}

TEST(Scheme, RefusesWhatCannotExistAndNamesTheNearest) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "starts with its name"},
      {"int9", "the nearest is int8"},
      {"fp8", "the nearest is fp8_e4m3"},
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
      {"kbit3:b48", "the nearest is kbit3:b64"},
      {"kbit3:b64:tiled", "kbit3:tiled has blocks of 32 only; the nearest is kbit3:tiled"},
      {"kbit2:levels=-1,0,1", "takes 4 different levels from -1 to 1"},
      {"kbit2:levels=-1,0,nan,1", "takes 4 different levels"},
      {"kbit2:levels=-1,0,x,1", "the level 'x' is not a number"},
      {"kbit2:fit:levels=-1,0,0.5,1", "'fit' makes its own levels"},
      {"nf4:b100", "a power of two from 32 to 4096; the nearest is nf4:b128"},
      {"nf4:nested:scale=f16", "the nearest is nf4:nested"},
      {"uniquant4:b7", "the nearest is uniquant4:b8"},
      {"q4_k:b32", "q4_k has blocks of 256 only; the nearest is q4_k"},
      {"q4_k_m", "the nearest is q4_k"},
      {"f16:row", "f16 has no scale"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { parseScheme(entry.first); },
                testing::ThrowsMessage<SchemeError>(testing::HasSubstr(entry.second)));
  }
}

}  // namespace
}  // namespace quantscope::test
