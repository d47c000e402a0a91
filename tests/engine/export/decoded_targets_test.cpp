// The targets simulated and xgboost. `./run interop` loads them in their frameworks.

#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/io/zip_archive.h"
#include "engine/session/open_model.h"
#include "engine/writers/zip_frame.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::HasSubstr;

ModelPointer sample(const fs::path& name) { return openModel(dataPath("samples") / name); }

ZipArchive zipAt(const fs::path& path) { return ZipArchive(std::make_shared<InputFile>(path)); }

using SimulatedTarget = ExportFixture;

TEST_F(SimulatedTarget, AnySchemeIsWrittenInTheSourcesTypeWithTheErrorShown) {
  for (const DataType type : {DataType::BF16, DataType::F16, DataType::F32, DataType::F64}) {
    const auto model = makeFolder(llamaTensors(type));
    for (const char* scheme : {"int8", "kbit3:fit", "q4_k", "fp8_e4m3:tile128", "mixed_fp4"}) {
      SCOPED_TRACE(std::string(toString(type)) + " " + scheme);
      const ExportPlan plan = exportAs(model, recipeFrom(scheme), {"out", "simulated", true});
      EXPECT_EQ(plan.totals.quantizedTensors, 9U);
      expectPlannedValues(plan, "out");
      EXPECT_EQ(openModel(folder_ / "out")->tensors().front().type, type);
    }
    EXPECT_EQ(readFile(folder_ / "out/config.json"), readFile(folder_ / "source/config.json"));
  }
}

TEST_F(SimulatedTarget, TheRoundingIsMeasuredAcrossChunks) {
  const auto model = makeMemoryModel({randomTensor("long", {3, 50'000}, DataType::BF16)});
  const ExportPlan plan = exportAs(model, recipeFrom("int8:row"), {"out.safetensors", "simulated"});
  EXPECT_TRUE(is_regular_file(folder_ / "out.safetensors"));
  expectPlannedValues(plan, "out.safetensors");
  const std::int64_t worst = plan.results[0]->statistics.maxErrorAt;
  EXPECT_EQ(std::abs(floatsOf(*model, "long")[worst] -
                     floatsOf(*openModel(folder_ / "out.safetensors"), "long")[worst]),
            plan.results[0]->statistics.maxError);
}

TEST_F(SimulatedTarget, AwkwardModelsAndOtherFormatsBecomeAFolder) {
  for (const char* name : {"awkward/non_finite.safetensors", "awkward/odd_shapes.safetensors",
                           "awkward/no_tensors.safetensors", "safetensors/mixed_dtypes.safetensors",
                           "pytorch/views.pt", "gguf/q8_0.gguf", "safetensors/sharded"}) {
    SCOPED_TRACE(name);
    expectPlannedValues(exportAs(sample(name), recipeFrom("int4"), {"out", "simulated", true}),
                        "out");
  }
}

TEST_F(SimulatedTarget, AKerasFileChangesOnlyInItsWeights) {
  Recipe recipe = recipeFrom("int4");
  recipe.all = true;
  for (const char* name : {"model.keras", "legacy.h5", "bfloat16.weights.h5"}) {
    SCOPED_TRACE(name);
    const auto model = sample(fs::path("keras") / name);
    const ExportPlan plan = exportAs(model, recipe, {name, "simulated"});
    EXPECT_EQ(plan.totals.quantizedTensors, model->tensors().size());
    expectPlannedValues(plan, name);
  }
  EXPECT_EQ(zipAt(folder_ / "model.keras").text("config.json"),
            zipAt(dataPath("samples/keras/model.keras")).text("config.json"));
  exportAs(sample("keras/legacy.h5"), recipeFrom("keep"), {"kept.h5", "simulated"});
  EXPECT_EQ(readFile(folder_ / "kept.h5"), readFile(dataPath("samples/keras/legacy.h5")));
  EXPECT_THAT(errorOf(sample("keras/legacy.h5"), recipe, {"other.keras"}), HasSubstr(".h5 file"));
}

TEST(ZipFrameTest, PlainAndZip64ArchivesReadBack) {
  const TemporaryFolder folder;
  const std::vector<std::string> texts{"123456789", ""};
  for (const std::int64_t largeFrom : {0, 1000}) {
    const ZipFrame frame({{"digits", 9}, {"sub/empty", 0}}, largeFrom);
    OutputFile file(folder / "out.zip", true, {});
    frame.writeTo(file, [&](std::size_t member, const ByteSink& sink) {
      sink(std::as_bytes(std::span(texts[member])));
    });
    file.commit();
    const std::string bytes = readFile(folder / "out.zip");
    EXPECT_EQ(std::ssize(bytes), frame.fileBytes());
    EXPECT_EQ(bytes.substr(14, 4), "\x26\x39\xF4\xCB");  // The check value of CRC-32.
    EXPECT_EQ(bytes.find("PK\6\6") != bytes.npos, largeFrom == 0);
    EXPECT_EQ(zipAt(folder / "out.zip").text("digits"), texts[0]);
    EXPECT_EQ(zipAt(folder / "out.zip").text("sub/empty"), texts[1]);
  }
}

using XgboostTarget = ExportFixture;

TEST_F(XgboostTarget, LeavesHoldTheDecodedValuesInTheFormThatTheNameAsksFor) {
  Recipe recipe = recipeFrom("int3");
  recipe.all = true;
  for (const char* name : {"samples/xgboost/regressor.json", "samples/xgboost/multiclass.ubj",
                           "variants/xgboost/categorical.ubj", "variants/xgboost/dart.json",
                           "variants/xgboost/vector_leaves.json"}) {
    for (const std::string output : {"out.json", "out.ubj"}) {
      SCOPED_TRACE(name + (" " + output));
      const ExportPlan plan = exportAs(openModel(dataPath(name)), recipe, {output, "", true});
      EXPECT_EQ(floatsOf(*openModel(folder_ / output), "leaf_values"), decodedOf(plan, 0));
      EXPECT_GT(plan.results[0]->statistics.errorSquares, 0);
      EXPECT_FALSE(assignmentOf(plan, "split_thresholds").scheme);
      expectPlannedValues(plan, output);
      EXPECT_EQ(readFile(folder_ / output).substr(0, 2), output == "out.ubj" ? "{L" : "{\"");
    }
  }
}

TEST_F(XgboostTarget, NothingButTheSplitConditionsOfLeavesChanges) {
  const fs::path source = dataPath("samples/xgboost/multiclass.json");
  exportAs(openModel(source), recipeFrom("int2"), {"out.json", "simulated"});
  const Json before = Json::parse(readFile(source));
  const Json after = Json::parse(readFile(folder_ / "out.json"));
  const Json changes = Json::diff(before, after);
  int changed = 0;
  for (const Json& change : changes) {
    const Json::json_pointer place(change.at("path").get<std::string>());
    if (before.at(place).get<float>() == after.at(place).get<float>()) continue;
    ++changed;
    EXPECT_EQ(place.parent_pointer().back(), "split_conditions");
    EXPECT_EQ(before.at(place.parent_pointer().parent_pointer() / "left_children" / place.back()),
              -1);
  }
  EXPECT_GT(changed, 50);
}

TEST_F(XgboostTarget, TextAndOddNumbersSurviveBothForms) {
  const std::string model =
      R"({"learner":{"names":["a\"\\\n","é NaN"],"odd":[NaN,-Infinity,2E0,70000,true,null],)"
      R"("gradient_booster":{"model":{"weights":[0.5,-1.25]}}}})";
  writeFile(folder_ / "linear.json", model);
  exportAs(openModel(folder_ / "linear.json"), recipeFrom("keep"), {"out.ubj"});
  exportAs(openModel(folder_ / "out.ubj"), recipeFrom("keep"), {"out.json"});
  EXPECT_EQ(readFile(folder_ / "out.json"), model);
  exportAs(openModel(folder_ / "out.ubj"), recipeFrom("keep", {{"weights", "f16"}}), {"cast.json"});
  EXPECT_THAT(readFile(folder_ / "cast.json"), HasSubstr("[ 5.00000000E-01,-1.25000000E+00]"));
  EXPECT_THAT(errorOf(openSampleModel(), recipeFrom("int8"), {"no.ubj"}),
              HasSubstr("not an XGBoost"));
}

}  // namespace
}  // namespace quantscope::test
