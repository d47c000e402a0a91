#include <gmock/gmock.h>

#include "engine/errors.h"
#include "engine/recipe/recipe.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

class CodebookFile : public testing::Test {
 protected:
  OptionalScheme parse(std::string_view content, const char* scheme = "kbit2:codebook=My Levels") {
    writeFile(folder_ / "My Levels", content);
    return parseChoice(scheme, folder_.path());
  }

  TemporaryFolder folder_;
};

TEST_F(CodebookFile, MayBeJsonPlainNumbersOrNumPy) {
  const double levels[] = {1, -0.25, 0.1, -1};
  std::string header = "{'descr': '<f8', 'fortran_order': False, 'shape': (4,), }";
  header.resize(117, ' ');
  const std::string npy = std::string("\x93NUMPY\x01\0\x76\0", 10) + header + "\n" +
                          std::string(reinterpret_cast<const char*>(levels), sizeof levels);
  for (const std::string& content : std::vector<std::string>{
           "[1, -0.25, 0.1, -1]\n", "\xEF\xBB\xBF+1\r\n-.25\r\n1e-1\r\n-1.0\r\n", "1,-0.25,0.1,-1",
           npy}) {
    EXPECT_EQ(toString(parse(content)), "kbit2:levels=1,-0.25,0.1,-1");
  }
  const OptionalScheme choice = parse("1 0 0.5 -1", "KBIT2: CodeBook = My Levels :search");
  EXPECT_EQ(toString(choice), "kbit2:search:levels=1,0,0.5,-1");
  EXPECT_EQ(shortName(choice), "kbit2:search:levels=…");
}

TEST_F(CodebookFile, ThatIsWrongIsNamedWithTheCause) {
  for (const auto& bad : {std::pair{"", "has 0 levels, and kbit2 takes 4"},
                          {"[1, 0, -1]", "has 3 levels"},
                          {"1 0 -1 2", "has the level 2;"},
                          {"1 0 -1 nan", "has the level nan;"},
                          {"1 0.5 -1 0.5", "0.5 twice"},
                          {"[1, 0, -1, 0.5", "'[1' is not"},
                          {R"({"levels": []})", "is not a float32 number"}}) {
    EXPECT_THAT([&] { parse(bad.first); },
                ThrowsMessage<FileError>(AllOf(HasSubstr("My Levels"), HasSubstr(bad.second))));
  }
  EXPECT_THROW(parse(std::string(1 << 17, ' ') + "1 0 0.5 -1"), FileError);
}

TEST_F(CodebookFile, IsRefusedWhereItCannotApply) {
  for (const char* scheme :
       {"int2:codebook=My Levels", "kbit2:fit:codebook=My Levels", "kbit2:codebook",
        "kbit2:codebook=a:codebook=b", "kbit2:levels=1,0,-1,0.5:codebook=My Levels"}) {
    EXPECT_THROW(parse("1 0 0.5 -1", scheme), SchemeError) << scheme;
  }
}

}  // namespace
}  // namespace quantscope::test
