#include "engine/inspect/model_map.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "engine/session/open_model.h"
#include "tests/engine/model/memory_model.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;

/// Also checks that every tensor has one cell within the map.
ModelMap mapOf(const PreparedModel& model) {
  std::vector<std::size_t> all(model.tensors().size());
  std::iota(all.begin(), all.end(), 0);
  ModelMap map = modelMapOf(model, all);
  std::vector<std::size_t> placed;
  for (const ModelMap::Cell& cell : map.cells) {
    EXPECT_LT(cell.row, std::ssize(map.rows));
    EXPECT_LT(cell.column, std::ssize(map.columns));
    placed.insert(placed.end(), cell.tensors.begin(), cell.tensors.end());
  }
  std::ranges::sort(placed);
  EXPECT_EQ(placed, all);
  return map;
}

ModelMap mapOf(const std::vector<std::string>& names) {
  std::vector<MemoryTensor> tensors;
  tensors.reserve(names.size());
  for (const std::string& name : names) {
    tensors.push_back(memoryTensor(name, DataType::F32, {1}, std::vector{0.0F}));
  }
  return mapOf(*makeMemoryModel(std::move(tensors)));
}

TEST(ModelMap, ATransformerIsDepthByRole) {
  std::vector<std::string> names{"lm_head.weight", "model.embed_tokens.weight"};
  for (const int depth : {2, 10}) {
    for (const char* module : {"mlp.experts.0.up_proj", "mlp.experts.1.up_proj", "mlp.down_proj",
                               "self_attn.v_proj", "self_attn.q_proj"}) {
      names.push_back(fmt::format("model.layers.{}.{}.weight", depth, module));
    }
  }
  const ModelMap map = mapOf(names);
  EXPECT_THAT(map.rows, ElementsAre("embedding", "2", "10", "head"));
  EXPECT_THAT(map.columns, ElementsAre("q", "v", "down", "experts up"));
  EXPECT_EQ(map.cells.front().column, ModelMap::kWholeRow);
  EXPECT_EQ(map.cells[4].tensors.size(), 2);

  EXPECT_THAT(mapOf({"blk.0.attn_k.weight", "output.weight", "token_embd.weight"}).rows,
              ElementsAre("embedding", "0", "head"));
  EXPECT_THAT(mapOf({"m.text.0.q_proj.weight", "m.vision.0.q_proj.weight"}).rows,
              ElementsAre("text.0", "vision.0"));
}

TEST(ModelMap, OtherModelsFollowTheirNames) {
  const ModelMap resnet =
      mapOf({"conv1.weight", "fc.weight", "layer1.0.conv1.weight", "layer1.0.conv2.weight",
             "layer2.0.conv1.weight", "layer2.0.downsample.0.weight"});
  EXPECT_THAT(resnet.rows, ElementsAre("conv1", "layer1.0", "layer2.0", "fc"));
  EXPECT_THAT(resnet.columns, ElementsAre("conv1", "conv2", "downsample.0"));

  const auto keras = openModel(dataPath("samples/keras/model.keras"));
  const ModelMap layers = mapOf(*keras);
  EXPECT_THAT(layers.columns, testing::IsSupersetOf({"kernel", "bias"}));
  EXPECT_THAT(layers.rows, testing::Contains(keras->tensors().front().label.layer));

  EXPECT_THAT(mapOf({"", ".", "0", "0.1", "a..3"}).cells, testing::SizeIs(5));
  EXPECT_TRUE(mapOf(std::vector<std::string>()).cells.empty());
}

TEST(ModelMap, StaysSmallForAnyModel) {
  std::vector<std::string> names;
  names.reserve(3000);
  for (int at = 0; at < 3000; ++at) names.push_back(fmt::format("net.{}.part{}", at / 10, at));
  const ModelMap map = mapOf(names);
  EXPECT_EQ(map.rows.size(), 100);
  EXPECT_EQ(map.columns.size(), ModelMap::kMostColumns);
}

}  // namespace
}  // namespace quantscope::test
