#include <cmath>

#include "engine/recipe/default_rule.h"
#include "engine/session/open_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string booster(const std::string& model, const std::string& note = "") {
  return R"({"learner": {"attributes": {"note": ")" + note +
         R"("}, "gradient_booster": {"model": {)" + model + "}}}}";
}

std::string tree(const std::string& children, const std::string& conditions,
                 const std::string& more = "") {
  return R"("trees": [{"split_conditions": [)" + conditions + R"(], "left_children": [)" +
         children + "]" + more + "}]";
}

class XGBoost : public testing::Test {
 protected:
  std::filesystem::path save(const std::string& bytes) {
    writeFile(folder / "model", bytes);
    return folder / "model";
  }

  TemporaryFolder folder;
};

TEST_F(XGBoost, QuantizesLeavesAndKeepsThresholdsByDefault) {
  const auto model = openModel(dataPath("samples/xgboost/regressor.ubj"));
  EXPECT_EQ(reasonToKeepByDefault(model->tensors()[model->find("leaf_values").value()]), "");
  EXPECT_THAT(reasonToKeepByDefault(model->tensors()[model->find("split_thresholds").value()]),
              HasSubstr("threshold"));
}

TEST_F(XGBoost, ReadsTheNumbersThatJsonLacksAcrossItsBuffer) {
  const std::string trees = tree("1, 3, 5, -1", "NaN, -Infinity, Infinity, -0.1");
  for (std::size_t length = 65'400; length < 65'460; length += 3) {
    const std::string note = R"(NaN \" \\)" + std::string(length, 'x');
    const auto model = openModel(save("\xEF\xBB\xBF" + booster(trees, note)));
    EXPECT_THAT(readWhole<float>(*model, "split_thresholds"),
                ElementsAre(testing::IsNan(), -INFINITY, INFINITY));
    EXPECT_THAT(readWhole<float>(*model, "leaf_values"), ElementsAre(-0.1F));
  }
}

TEST_F(XGBoost, ReadsALinearBooster) {
  const auto model = openModel(save(booster(R"("weights": [0.5, 2])")));
  EXPECT_THAT(readWhole<float>(*model, "weights"), ElementsAre(0.5F, 2));
}

TEST_F(XGBoost, RefusesWhatIsDamagedOrBeyondTheLimits) {
  const std::string binary = readFile(dataPath("samples/xgboost/regressor.ubj"));
  const std::vector<std::pair<std::string, std::string>> cases{
      {booster(tree("1, -1, -1", "1, 2")), "one condition for each node"},
      {booster(tree("-1", "\"1\"")), "text among its numbers"},
      {booster(tree("-1", "1", R"(, "tree_param": {"size_leaf_vector": "2"})")), "without its"},
      {booster(tree("-1", "1,")), "not valid JSON"},
      {booster("\"deep\": " + std::string(100, '[')), "nested more than 64"},
      {booster(""), "configuration, not a model"},
      {binary.substr(0, binary.size() / 2), "is truncated"},
      {"{i\7learner{i\1x[$Z#L\x7F\xFF\xFF\xFF\xFF\xFF\xFF\xFF", "more values than it has bytes"},
  };
  for (const auto& [bytes, cause] : cases) EXPECT_THAT(openingError(save(bytes)), HasSubstr(cause));
}

}  // namespace
}  // namespace quantscope::test
