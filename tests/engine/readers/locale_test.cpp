#include <clocale>
#include <cstdlib>

#include "engine/session/open_model.h"
#include "tests/engine/readers/model_files.h"
#include "tests/support/variable.h"

namespace quantscope::test {
namespace {

/// Everything that a model's files tell in decimal text.
std::vector<float> valuesFromText() {
  std::vector<float> values =
      readWhole<float>(*openModel(dataPath("samples/xgboost/regressor.json")), "leaf_values");
  const auto nested = readWhole<float>(*openModel(dataPath("golden/outputs.safetensors")),
                                       "nf4_nested_b64.matrix.weight");
  values.insert(values.end(), nested.begin(), nested.end());
  return values;
}

// Qt adopts the user's locale for the whole process.
TEST(DecimalComma, ChangesNoValue) {
  const std::vector<float> expected = valuesFromText();
  const TemporaryFolder folder;
  writeFile(folder / "source",
            "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3\nEND LC_NUMERIC\n");
  const Variable where("LOCPATH", folder.path());
  // It fails for the categories that are left out, and writes this one all the same.
  // NOLINTNEXTLINE(bugprone-command-processor): the command is built from our own folder alone.
  std::ignore = std::system(R"(localedef -c --quiet -i "$LOCPATH/source" "$LOCPATH/comma")");
  if (std::setlocale(LC_NUMERIC, "comma") == nullptr) GTEST_SKIP() << "localedef made no locale";
  EXPECT_STREQ(std::localeconv()->decimal_point, ",");
  EXPECT_EQ(valuesFromText(), expected);
  std::setlocale(LC_NUMERIC, "C");
}

}  // namespace
}  // namespace quantscope::test
