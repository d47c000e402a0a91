// Each command sees a tensor with its blocks along the inputs, and speaks of it as its file does.

#include <gmock/gmock.h>

#include "tests/cli/program.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;

TEST(CliAxes, OnnxGivesTheFiguresOfSafetensorsAtItsOwnPositions) {
  const auto analysisOf = [](const char* name) {
    return cliJson({"analyze", dataPath("cases/onnx_axis") / name, "--scheme", "int4:row"});
  };
  const nlohmann::json graph = analysisOf("model.onnx")["tensors"][0];
  const nlohmann::json plain = analysisOf("same.safetensors")["tensors"][0];
  EXPECT_EQ(graph["sqnr_db"], plain["sqnr_db"]);
  EXPECT_EQ(graph["turn"]["shape"], plain["shape"]);
  EXPECT_EQ(graph["shape"], nlohmann::json({plain["shape"][1], plain["shape"][0]}));
  const nlohmann::json& index = plain["max_error_at"]["index"];
  EXPECT_EQ(graph["max_error_at"]["index"], nlohmann::json({index[1], index[0]}));
  EXPECT_EQ(graph["max_error_at"]["weight"],
            index[1].get<int>() * graph["shape"][1].get<int>() + index[0].get<int>());
}

TEST(CliAxes, BytesAreThoseOfTheTurnedTensorButForUniQuant) {
  const auto hexOf = [](const char* file, const char* scheme) {
    const Ending ending =
        runCli({"bytes", dataPath("axes") / file, "gemm", "--scheme", scheme, "--hex"});
    EXPECT_EQ(ending.status, 0) << ending.err;
    return ending.out;
  };
  EXPECT_EQ(hexOf("graph.onnx", "int4:b8"), hexOf("graph.safetensors", "int4:b8"));
  // 16 rows of 12 as they are stored, each of them a scale and six bytes.
  EXPECT_EQ(hexOf("graph.onnx", "uniquant4").size(), 2 * 16 * (4 + 6) + 1);
}

TEST(CliAxes, ATieIsShownAndCountsOnce) {
  const std::string model = dataPath("samples/pytorch/tied.pt");
  EXPECT_EQ(cliJson({"info", model})["tensors"][0]["tied_to"], "model.embed_tokens.weight");
  EXPECT_THAT(runCli({"info", model}).out,
              testing::AllOf(HasSubstr("tied to model.embed_tokens"), HasSubstr("6,752 weights")));
  EXPECT_THAT(runCli({"analyze", model}).out, HasSubstr("tied to model.embed_tokens"));

  const TemporaryFolder folder;
  const std::string saved = folder / "saved.h5";
  const nlohmann::json total = cliJson({"analyze", model, "--no-sweep", "-o", saved})["total"];
  EXPECT_EQ(total["bytes"], 6720 * 9 / 16 + 128);
  EXPECT_EQ(cliJson({"analyze", saved})["total"], total);
  const std::string container = dataPath("containers/version2_tied.safetensors");
  EXPECT_EQ(cliJson({"compare", model, container})["total"]["bytes"], total["bytes"]);
}

}  // namespace
}  // namespace quantscope::test
