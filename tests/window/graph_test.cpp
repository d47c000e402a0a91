// An ONNX model in the window.

#include <QTableView>

#include "app/window/publish_queue.h"
#include "tests/engine/readers/onnx/onnx_bytes.h"
#include "tests/window/quality_fixture.h"
#include "widgets/layers/group_model.h"

namespace quantscope::test {
namespace {

class OnnxWindow : public StandInTest {
 protected:
  void openGraph() {
    std::vector<float> weights(64L * 64);
    for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = static_cast<float>(i % 17) - 8;
    const std::string bytes(reinterpret_cast<const char*>(weights.data()), 4 * weights.size());
    writeFile(graph_,
              wire::modelOf(wire::stored("onnx::MatMul_7", 1, {64, 64}, wire::part(9, bytes)) +
                            wire::stored("axis", 7, {1}, wire::part(9, std::string(8, 0))) +
                            wire::node("MatMul", {"x", "onnx::MatMul_7"}, "y",
                                       wire::part(3, "/layers.3/self_attn/q_proj/MatMul"))));
    open(graph_);
    document_.setPreparation({.target = "onnx"});
    settle();
  }

  void giveSamples(const char* name) {
    writeFile(files_ / name, "samples");
    click(find("chooseSamples"));
    giveFile(files_ / name);
  }

  QString measuredError(int column = 1) {
    const auto& table = find<QTableView>("graphOutputs");
    waitUntil([&] { return table.isEnabled() && !table.isColumnHidden(column); });
    return textAt(table, 0, column);
  }

  TemporaryFolder files_;
  std::filesystem::path graph_ = files_ / "model.onnx";
};

TEST_F(OnnxWindow, MeasuresTheOutputsOnChosenSamplesAndFollowsTheSetting) {
  openGraph();
  click(find("qualityLink"));
  EXPECT_THAT(label("graphState"), Says("your own samples"));
  giveSamples("samples.txt");
  waitUntil([&] { return label("graphState").contains("samples.txt: is not a .npz file"); });

  giveSamples("samples.npz");
  const QString fourBits = measuredError();
  EXPECT_NEAR(fourBits.toDouble(), 1 - 5.0 / 32, 0.03);
  EXPECT_EQ(textAt(find<QTableView>("graphOutputs"), 0, 0), "<b>y");

  document_.pin();
  document_.setDefaultScheme(parseScheme("int8"));
  waitUntil([&] { return measuredError() != fourBits; });
  EXPECT_NEAR(measuredError().toDouble(), 1 - 9.0 / 32, 0.03);
  EXPECT_EQ(measuredError(2), fourBits);
}

TEST_F(OnnxWindow, TheSamplesComeBackWithTheProject) {
  openGraph();
  showPage("Quality");
  giveSamples("samples.npz");
  measuredError();
  const QJsonObject kept = document_.pageStates().choices();
  open(graph_);
  EXPECT_THAT(label("graphState"), Says("your own samples"));

  document_.pageStates().beginReplacing(kept, {});
  document_.pageStates().endReplacing();
  waitUntil([&] { return label("graphState").contains("from samples.npz"); });
}

TEST_F(OnnxWindow, TheTreeOfGroupsLeavesOutTheGraphsConstants) {
  openGraph();
  const GroupModel groups(document_.results());
  ASSERT_EQ(groups.rowCount(), 1);
  EXPECT_FALSE(groups.indexOf(document_.results().model()->find("axis").value()).isValid());
}

TEST_F(OnnxWindow, ANumberedWeightGoesByItsModule) {
  openGraph();
  EXPECT_EQ(cell(0, 0), "onnx::MatMul_7 · layers.3.self_attn.q_proj");
  EXPECT_EQ(GroupModel(document_.results()).index(0, 0).data(), "layers.3.self_attn.q_proj");
  const std::size_t weight = results().model()->find("onnx::MatMul_7").value();
  const ModelMap grid = modelMapOf(*results().model(), {&weight, 1});
  EXPECT_THAT(grid.rows, testing::ElementsAre("3"));
  EXPECT_THAT(grid.columns, testing::ElementsAre("q"));
}

TEST_F(OnnxWindow, OneInAFolderOfASnapshotIsPublishedWithItsOrigin) {
  const std::filesystem::path snapshot = files_ / "models--some--Graph/snapshots/0123abc";
  create_directories(snapshot / "onnx");
  writeFile(snapshot / "README.md", "---\nlicense: mit\n---\n");
  graph_ = snapshot / "onnx/model.onnx";
  openGraph();
  showPage("Publish");
  type(find("publishFolder"), fromPath(files_ / "out"), false);
  rest();
  EXPECT_FALSE(find("publishRefine").isVisible()) << "a graph is not refined";
  click(find("startPublishing"));
  runUntil([&] { return find<PublishQueue>().ending() != PublishQueue::Ending::None; });
  const std::string card = readFile(files_ / "out/README.md");
  EXPECT_THAT(card, testing::StartsWith("---\nlicense: mit\nbase_model: some/Graph\n"));
  EXPECT_THAT(card, testing::HasSubstr("export some/Graph/onnx/model.onnx --download"));
}

}  // namespace
}  // namespace quantscope::test
