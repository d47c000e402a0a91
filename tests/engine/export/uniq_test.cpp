// The target uniq. `./run interop uniq` gives its archives to Uni-Quant's own reader.

#include <nlohmann/json.hpp>

#include "engine/io/zip_archive.h"
#include "engine/platform/output_file.h"
#include "engine/session/open_model.h"
#include "engine/writers/zip_frame.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class UniqTarget : public ExportFixture {
 protected:
  /// The archive names its tensors by layer and part.
  void expectPlannedWeights(const ExportPlan& plan) {
    const auto reopened = openModel(folder_ / "out.uniq");
    ASSERT_EQ(reopened->tensors().size(), plan.results.size());
    for (std::size_t i = 0; i < plan.results.size(); ++i) {
      const Label& label = plan.model->tensors()[i].label;
      const std::vector<float> values = floatsOf(*reopened, label.layer + "/" + label.part);
      EXPECT_EQ(values, decodedOf(plan, i)) << label.text();
      expectPlannedError(plan, i, values);
    }
  }

  /// plain.keras with one member of its config set anew.
  ModelPointer withSetting(const std::string& pointer, nlohmann::json value) {
    const ZipArchive source(std::make_shared<InputFile>(dataPath("axes/plain.keras")));
    nlohmann::json config = nlohmann::json::parse(source.text("config.json"));
    config[nlohmann::json::json_pointer("/config/layers/" + pointer)] = std::move(value);
    const std::string texts[] = {config.dump(), source.member("model.weights.h5").text()};
    const ZipFrame frame(
        {{"config.json", std::ssize(texts[0])}, {"model.weights.h5", std::ssize(texts[1])}});
    OutputFile file(folder_ / "changed.keras", true, {});
    frame.writeTo(file, [&](std::size_t member, const ByteSink& sink) {
      sink(std::as_bytes(std::span(texts[member])));
    });
    file.commit();
    return openModel(folder_ / "changed.keras");
  }

  /// plain.h5, which has no checksum, with new first values in the tensor of that label.
  ModelPointer withValues(const std::string& label, std::vector<float> values) {
    const auto model = openModel(dataPath("axes/plain.h5"));
    const auto tensor = std::ranges::find(model->tensors(), label,
                                          [](const TensorInfo& any) { return any.label.text(); });
    const std::vector<char> old = readWhole<char>(*model, tensor->name);
    std::string bytes = readFile(dataPath("axes/plain.h5"));
    bytes.replace(bytes.find(old.data(), 0, old.size()), 4 * values.size(),
                  reinterpret_cast<const char*>(values.data()), 4 * values.size());
    writeFile(folder_ / "changed.h5", bytes);
    return openModel(folder_ / "changed.h5");
  }

  const Destination out_{"out.uniq", "", true};
};

TEST_F(UniqTarget, AllFiveLayerClassesReadBackWithTheirBiasesQuantized) {
  for (const char* name : {"axes/plain.keras", "axes/plain.h5"}) {
    for (const auto& [scheme, quantized] : {std::pair{"uniquant4:b6", 12U},
                                            {"uniquant8:b16:search", 6U},
                                            {"uniquant4:b64", 0U},
                                            {"keep", 0U},
                                            {"uniquant4", 2U}}) {
      SCOPED_TRACE(std::string(name) + " " + scheme);
      const ExportPlan plan = exportAs(openModel(dataPath(name)), recipeFrom(scheme), out_);
      EXPECT_EQ(plan.totals.quantizedTensors, quantized);
      expectPlannedWeights(plan);
    }
  }
  const ZipArchive archive(std::make_shared<InputFile>(folder_ / "out.uniq"));
  EXPECT_THAT(archive.names(), ElementsAre("model.json", "quant.json", "quant.bin"));
  EXPECT_EQ(archive.text("quant.json"),
            R"({"pack_size": "32", "quant_size": "4", "source": "tf"})");
}

TEST_F(UniqTarget, LeavesOutTheOptimizer) {
  const auto model = openModel(dataPath("samples/keras/trained.keras"));
  const ExportPlan plan = exportAs(model, recipeFrom("uniquant8:b8"), out_);
  EXPECT_LT(plan.results.size(), model->tensors().size());
  EXPECT_THAT(plan.model->notices.at(0), HasSubstr("state of training"));
  const ZipArchive archive(std::make_shared<InputFile>(folder_ / "out.uniq"));
  EXPECT_THAT(archive.text("model.json"), testing::Not(HasSubstr("compile_config")));
  expectPlannedWeights(plan);
}

TEST_F(UniqTarget, RefusalsGiveTheWayRound) {
  const Recipe recipe = recipeFrom("uniquant4");
  const auto model = openModel(dataPath("axes/plain.keras"));
  EXPECT_THAT(errorOf(model, recipeFrom("uniquant4", {{"*dense*", "uniquant8"}}), out_),
              HasSubstr("one scheme for the whole model"));
  EXPECT_THAT(errorOf(model, recipeFrom("int8"), out_), HasSubstr("it can is uniquant8"));
  EXPECT_THAT(errorOf(openModel(dataPath("samples/keras/model.weights.h5")), recipe, out_),
              HasSubstr("as .keras"));
  EXPECT_THAT(errorOf(openModel(dataPath("samples/xgboost/regressor.json")), recipe, out_),
              HasSubstr("as xgboost"));
  EXPECT_THAT(errorOf(withValues("Dense kernel", {NAN}), recipe, out_), HasSubstr("1 NaN"));
  EXPECT_THAT(filesIn(folder_), ElementsAre("changed.h5"));
}

TEST_F(UniqTarget, RefusesWhatUniQuantsReaderGetsWrong) {
  const Recipe recipe = recipeFrom("uniquant8");
  for (const char* name : {"samples/keras/model.keras", "samples/keras/legacy.h5"}) {
    EXPECT_THAT(errorOf(openModel(dataPath(name)), recipe, out_),
                AllOf(HasSubstr("is a GRU"), HasSubstr("export it as simulated")));
  }
  const std::tuple<const char*, nlohmann::json, const char*> cases[] = {
      {"4/config/groups", 2, "is a grouped convolution"},
      {"2/config/axis", 1, "normalizes over other axes"},
      {"6/config/axis", {0, 1}, "normalizes over other axes"},
      {"7/build_config/input_shape", {nullptr, 5, 16}, "more than two axes"},
      {"3/module", "my_layers", "code of your own"},
      {"7/config/activation", "my_activation", "code of your own"},
      {"7/config/activation", {{"class_name", "__lambda__"}}, "code of your own"},
      {"7/config/kernel_initializer/module", nullptr, "code of your own"},
      {"3", {{"class_name", "Add"}, {"config", {{"name", "sum"}}}}, "save the model as .keras"},
      {"3/class_name", "Lambda", "code of your own"},
      {"0/config/batch_input_shape", {nullptr, 6, 6, 3}, "saved by Keras 2"}};
  for (const auto& [pointer, value, words] : cases) {
    EXPECT_THAT(errorOf(withSetting(pointer, value), recipe, out_), HasSubstr(words)) << pointer;
  }
  EXPECT_THAT(errorOf(openModel(dataPath("axes/no_bias.keras")), recipe, out_),
              HasSubstr("has no bias"));
  EXPECT_THAT(errorOf(openModel(dataPath("axes/no_gamma.keras")), recipe, out_),
              HasSubstr("has no gamma"));
  EXPECT_THAT(filesIn(folder_), ElementsAre("changed.keras"));
  expectPlannedWeights(exportAs(withSetting("2/config/axis", 3), recipe, out_));
}

TEST_F(UniqTarget, APositiveVarianceNeverBecomesZero) {
  const std::string variance = "BatchNormalization moving_variance";
  const auto model = withValues(variance, {0.02F, 0.03F, 0});
  EXPECT_THAT(errorOf(model, recipeFrom("uniquant4:b8"), out_),
              AllOf(HasSubstr("2 positive variances would become zero"),
                    HasSubstr("moving_variance"), HasSubstr("choose uniquant8,")));
  EXPECT_THAT(errorOf(model, recipeFrom("uniquant4:b8:search"), out_), HasSubstr("become zero"));
  EXPECT_THAT(filesIn(folder_), ElementsAre("changed.h5"));

  exportAs(model, recipeFrom("uniquant8:b8"), out_);
  const auto written =
      floatsOf(*openModel(folder_ / "out.uniq"), "batch_normalization/moving_variance");
  EXPECT_NEAR(written[0], 0.02, 0.006);
  EXPECT_EQ(written[2], 0);
}

}  // namespace
}  // namespace quantscope::test
