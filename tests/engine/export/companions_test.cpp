#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Pair;

class Companions : public ExportFixture {};

TEST_F(Companions, TokenizersOfAnyNameAndFurtherModulesGoAlong) {
  const auto model = makeFolder(llamaTensors());
  std::filesystem::create_directory(folder_ / "source/2_Dense");
  const std::vector<std::string> names = {"modules.json", "2_Dense/model.safetensors",
                                          "tiktoken.model", "tokenizer.model.v3",
                                          "tokenization_own.py"};
  for (const std::string& name : names) writeFile(folder_ / "source" / name, name);
  exportAs(model, recipeFrom("int8"), {"out", "simulated"});
  const auto written = filesUnder(folder_ / "out");
  for (const std::string& name : names) EXPECT_THAT(written, Contains(Pair(name, name)));
}

TEST_F(Companions, AreNeverReplacedByAnExport) {
  const auto model = makeFolder(llamaTensors());
  const auto before = filesUnder(folder_ / "source");
  for (const char* name : {"source/config.json", "source/tokenizer.json"}) {
    const Destination destination{folder_ / name, "safetensors", true};
    EXPECT_THAT(errorOf(model, recipeFrom("int8"), destination),
                HasSubstr("the model's own files"));
    EXPECT_THROW(checkOutput(*model, destination), FileError);
  }
  EXPECT_EQ(filesUnder(folder_ / "source"), before);
}

TEST_F(Companions, AConfigOfAnUnknownQuantizationIsRefused) {
  const auto model =
      makeFolder(llamaTensors(),
                 R"({"model_type": "llama", "quantization_config": {"quant_method": "mxfp4"}})");
  EXPECT_THAT(errorOf(model, recipeFrom("int8"), {"out", "simulated"}),
              HasSubstr("in a way that Quantscope does not decode"));
}

}  // namespace
}  // namespace quantscope::test
