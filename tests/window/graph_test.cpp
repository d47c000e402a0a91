// An ONNX model in the window.

#include <QTableView>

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
    writeFile(graph_, wire::modelOf(wire::stored("w", 1, {64, 64}, wire::part(9, bytes)) +
                                    wire::stored("axis", 7, {1}, wire::part(9, std::string(8, 0))) +
                                    wire::node("MatMul", {"x", "w"}, "y")));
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

TEST_F(OnnxWindow, TheTreeOfGroupsLeavesOutTheGraphsConstants) {
  openGraph();
  const GroupModel groups(document_.results());
  ASSERT_EQ(groups.rowCount(), 1);
  EXPECT_FALSE(groups.indexOf(document_.results().model()->find("axis").value()).isValid());
}

}  // namespace
}  // namespace quantscope::test
