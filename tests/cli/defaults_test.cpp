// What a user gets who gives no more options than they must.

#include <gmock/gmock.h>

#include "tests/cli/program.h"
#include "tests/engine/calibration/calibration_files.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

class Defaults : public testing::Test {
 protected:
  Defaults() {
    create_directories(folder_ / "work/recipes");
    std::vector<float> importance(64, 1);
    importance[3] = importance[40] = 1000;
    writeFile(imatrix_, asImatrix({{"blk.0.attn_q.weight", importance}}));
  }

  TemporaryFolder folder_;
  fs::path model_ = dataPath("cases/token_in_tokenizer_config");
  fs::path imatrix_ = folder_ / "work/imatrix.dat";
  fs::path recipe_ = folder_ / "work/recipes/mix.json";
};

TEST_F(Defaults, AnExportNamesItsRuntimesAndWhatItCopied) {
  const auto runtimesOf = [&](const char* format) {
    return cliJson({"export", model_, "--format", format, "--dry-run"}).at("output").at("runtimes");
  };
  EXPECT_EQ(runtimesOf("gguf"), nlohmann::json::array({"llama.cpp"}));
  EXPECT_THAT(runtimesOf("bitsandbytes"), testing::Contains("transformers"));
  EXPECT_EQ(runtimesOf("safetensors"), nlohmann::json::array());
  EXPECT_THAT(runCli({"export", model_, "-o", folder_ / "own.h5"}).out,
              HasSubstr("Only Quantscope loads it"));
  EXPECT_THAT(runCli({"export", model_, "--format", "bitsandbytes", "-o", folder_ / "nf4"}).out,
              HasSubstr("From the model's folder: tokenizer.json, tokenizer_config.json\n"));
}

TEST_F(Defaults, APlanRemembersItsTargetAndCalibrationWhereverTheyMoveTogether) {
  auto planned = cliJson({"plan", model_, "--no-run", "--bits", "5", "--target", "gguf",
                          "--imatrix", imatrix_, "-o", recipe_});
  cliJson({"export", model_, "--recipe", recipe_, "--imatrix", imatrix_, "-o", folder_ / "a.gguf"});
  rename(folder_ / "work", folder_ / "moved");
  const fs::path moved = folder_ / "moved/recipes/mix.json";

  planned.erase("plan");
  EXPECT_EQ(cliJson({"analyze", model_, "--recipe", moved}), planned);
  cliJson({"export", model_, "--recipe", moved, "-o", folder_ / "b"});
  EXPECT_TRUE(readFile(folder_ / "b") == readFile(folder_ / "a.gguf"));
  EXPECT_THAT(runCli({"export", model_, "--recipe", moved, "-o", folder_ / "c.h5"}).err,
              HasSubstr("the recipe was made for gguf, and this export is hdf5"));

  rename(folder_ / "moved/imatrix.dat", folder_ / "found.dat");
  const Ending lost = runCli({"export", model_, "--recipe", moved, "-o", folder_ / "d.gguf"});
  EXPECT_EQ(lost.status, 1);
  EXPECT_THAT(lost.err,
              HasSubstr("imatrix.dat, which is not there; give that file with --imatrix"));
  EXPECT_EQ(cliJson({"analyze", model_, "--recipe", moved, "--imatrix", folder_ / "found.dat"})
                .at("total"),
            planned.at("total"));
}

TEST_F(Defaults, OfASavedPresetOnlyTheEditedRulesBindAPlan) {
  cliJson({"analyze", model_, "--recipe", "Q3_K_M", "--save-recipe", recipe_});
  const auto planWith = [&](const std::string& option, const std::string& value) {
    return cliJson({"plan", model_, "--no-run", "--bits", "7", option, value, "--force", "-o",
                    folder_ / "p.json"});
  };
  EXPECT_EQ(planWith("--recipe", recipe_), planWith("--target", "gguf"));

  nlohmann::json edited = nlohmann::json::parse(readFile(recipe_));
  ASSERT_GT(edited.at("rules").size(), 1);
  edited["rules"].back()["scheme"] = "bf16";
  writeFile(recipe_, edited.dump());
  planWith("--recipe", recipe_);
  EXPECT_EQ(nlohmann::json::parse(readFile(folder_ / "p.json")).at("rules").at(0),
            edited["rules"].back());
}

TEST_F(Defaults, TheNearestSchemeInGgufFitsTheSameTensors) {
  for (const auto& [wanted, nearest] : {std::pair{"int4", "q4_0\n"},
                                        {"int4:search", "q4_0:search\n"},
                                        {"int4:asym", "q4_1\n"},
                                        {"int5", "q5_0\n"},
                                        {"int8", "q8_0\n"},
                                        {"nf4", "iq4_nl\n"}}) {
    EXPECT_THAT(runCli({"analyze", model_, "--target", "gguf", "--scheme", wanted}).err,
                HasSubstr(std::string("the nearest that it can is ") + nearest));
  }
  const auto sqnrOf = [&](const char* scheme) {
    return cliJson({"analyze", model_, "--scheme", scheme}).at("total").at("sqnr_db").get<double>();
  };
  EXPECT_NEAR(sqnrOf("q4_0"), sqnrOf("int4"), 0.01);
}

TEST_F(Defaults, ACalibrationThatChangesNoWeightSaysSo) {
  const auto exportWith = [&](const char* scheme, bool calibrated) {
    std::vector<std::string> command{"export",    model_,    "--scheme",
                                     scheme,      "--force", "--format",
                                     "simulated", "-o",      folder_ / "out.safetensors"};
    if (calibrated) command.insert(command.end(), {"--imatrix", imatrix_});
    const std::string said = runCli(command).err;
    return std::pair(said, readFile(folder_ / "out.safetensors"));
  };
  const auto [idle, plain] = exportWith("int4", true);
  EXPECT_THAT(idle, HasSubstr("changes no weight under int4; it guides int4:search"));
  EXPECT_TRUE(plain == exportWith("int4", false).second);
  const auto [busy, steered] = exportWith("int4:search", true);
  EXPECT_THAT(busy, Not(HasSubstr("changes no weight")));
  EXPECT_FALSE(steered == exportWith("int4:search", false).second);
}

}  // namespace
}  // namespace quantscope::test
