#include "engine/readers/keras/keras_labels.h"

#include "engine/recipe/default_rule.h"
#include "engine/session/open_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using LayerShapes = std::vector<std::pair<std::string, std::vector<std::int64_t>>>;

std::vector<std::string> labelsOf(const LayerShapes& shapes, const KerasHints& hints) {
  std::vector<StoredTensor> tensors;
  for (const auto& [name, shape] : shapes) tensors.push_back({{.name = name, .shape = shape}});
  labelKerasWeights(tensors, hints);
  std::vector<std::string> labels(tensors.size());
  std::ranges::transform(tensors, labels.begin(),
                         [](const auto& t) { return t.info.label.text(); });
  return labels;
}

TEST(KerasLabels, AreTheSameInEveryLayout) {
  const std::map<std::string, std::vector<std::int64_t>> expected{
      {"BatchNormalization gamma", {8}},
      {"BatchNormalization beta", {8}},
      {"BatchNormalization moving_mean", {8}},
      {"BatchNormalization moving_variance", {8}},
      {"Conv1D kernel", {3, 8, 16}},
      {"Conv1D bias", {16}},
      {"Conv2D kernel", {3, 3, 3, 8}},
      {"Conv2D bias", {8}},
      {"Dense kernel", {16, 32}},
      {"Dense bias", {32}},
      {"GRU kernel", {16, 48}},
      {"GRU recurrent_kernel", {16, 48}},
      {"GRU bias", {2, 48}},
      {"LayerNormalization gamma", {16}},
      {"LayerNormalization beta", {16}}};
  for (const char* name : {"legacy.h5", "model.keras", "model.weights.h5"}) {
    const auto model = openModel(dataPath("samples/keras") / name);
    std::map<std::string, std::vector<std::int64_t>> found;
    for (const TensorInfo& tensor : model->tensors()) {
      found[tensor.label.text()] = tensor.shape;
      EXPECT_FALSE(tensor.channelsFirst);
    }
    EXPECT_EQ(found, expected) << name;
    EXPECT_EQ(model->catalogue().format, "keras");
  }
}

TEST(KerasLabels, AreNotGivenToPlainHdf5) {
  const auto model = openModel(dataPath("samples/hdf5/chunked_gzip.h5"));
  EXPECT_EQ(model->catalogue().format, "hdf5");
  EXPECT_EQ(model->tensors().front().label.text(), "");
  EXPECT_TRUE(model->tensors().front().channelsFirst);
}

TEST(KerasLabels, TakeAbsentWeightsFromTheConfig) {
  const LayerShapes shapes{{"layers/batch_normalization/vars/0", {4}},
                           {"layers/batch_normalization/vars/1", {4}},
                           {"layers/batch_normalization/vars/2", {4}}};
  KerasHints hints{.layerNames = {{"layers/batch_normalization/vars", "bn"}}};
  EXPECT_EQ(labelsOf(shapes, hints).front(), "BatchNormalization gamma or beta");
  hints.config = R"({"config": {"layers": [
      {"class_name": "BatchNormalization", "config": {"name": "bn", "scale": false}}]}})";
  EXPECT_THAT(labelsOf(shapes, hints),
              ElementsAre("BatchNormalization beta", "BatchNormalization moving_mean",
                          "BatchNormalization moving_variance"));
}

TEST(KerasLabels, ClaimNoClassThatTheFileDoesNotTell) {
  EXPECT_THAT(labelsOf({{"head/vars/0", {4, 2}},
                        {"query/vars/0", {8, 2, 4}},
                        {"query/vars/1", {2, 4}},
                        {"layers/p_re_lu/vars/0", {4}},
                        {"optimizer/vars/0", {4, 2}},
                        {"optimizer/vars/1", {2}}},
                       {.config = "not JSON", .layerNames = {{"head/vars", "dense_7"}}}),
              ElementsAre("Dense kernel", "kernel", "bias", "", "", ""));
}

TEST(KerasLabels, FollowFromNamedWeightsWithoutAConfig) {
  EXPECT_THAT(labelsOf({{"fc/fc/kernel:0", {4, 2}},
                        {"c/c/kernel:0", {3, 3, 1, 2}},
                        {"r/r/gru_cell_1/recurrent_kernel:0", {4, 12}},
                        {"n/n/moving_mean:0", {4}}},
                       {.namedWeights = true}),
              ElementsAre("Dense kernel", "Conv2D kernel", "GRU recurrent_kernel",
                          "BatchNormalization moving_mean"));
}

TEST(KerasLabels, GuideTheDefaultRule) {
  const auto reasonFor = [](const char* layerClass, const char* part) {
    return reasonToKeepByDefault(
        {.name = "layers/x/vars/2", .shape = {2, 3072}, .label = {"x", layerClass, part}});
  };
  EXPECT_EQ(reasonFor("GRU", "recurrent_kernel"), "");
  EXPECT_EQ(reasonFor("GRU", "bias"), "bias");
  EXPECT_EQ(reasonFor("LayerNormalization", "gamma"), "norm");
  EXPECT_EQ(reasonFor("BatchNormalization", "moving_variance"), "running statistic");
}

}  // namespace
}  // namespace quantscope::test
