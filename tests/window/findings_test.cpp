#include <algorithm>
#include <cmath>

#include "tests/window/explore_fixture.h"
#include "widgets/settings/scheme_dialog.h"

namespace quantscope::test {
namespace {

using FindingsView = ExploreTest;

TEST_F(FindingsView, EachLeadsToItsPlace) {
  std::vector<Planted> layers = plantedLayers();
  layers[2].values[4321] = NAN;
  openPlanted(layers);
  ASSERT_EQ(showFindings().size(), 2);
  EXPECT_THAT(findings().item(0)->text(), Says("1 non-finite value: layers.1.k_proj.weight"));
  clickFinding(0);
  EXPECT_EQ(selection_.tensor(), 2);
  EXPECT_EQ(picked(), 4321);
  const auto& place = find<HeatMapPlot>("findingMap");
  EXPECT_THAT(waitForPicture(place).peaks, testing::Contains(INFINITY));
  EXPECT_EQ(place.legend().at(0).text, "NaN or Inf");

  QTest::keyClick(&findings(), Qt::Key_Down);
  EXPECT_THAT(findings().item(1)->text(), Says("Column 401 is"));
  EXPECT_EQ(selection_.tensor(), kFaulty);
  EXPECT_EQ(picked(), kSpike);
  QTest::keyClick(&findings(), Qt::Key_Return);
  ASSERT_TRUE(find("explorePage").isVisible());
  waitForBlock();
  EXPECT_EQ(picked(), kSpike);
}

class PlantedFindings : public ExploreTest {
 protected:
  /// Clicks the first of its kind.
  Finding go(Finding::Kind kind) {
    const std::vector<Finding> all = showFindings();
    const auto found = std::ranges::find(all, kind, &Finding::kind);
    if (found == all.end()) throw std::runtime_error("no such finding");
    clickFinding(static_cast<int>(found - all.begin()));
    return *found;
  }
};

TEST_F(PlantedFindings, ScalesLeadToTheirBlocks) {
  std::vector<Planted> layers = plantedLayers();
  layers[3].values[777] = 1e7F;  // Its scale is beyond f16.
  for (float& value : layers[4].values) value *= 1e-6F;
  for (std::size_t at = 640; at < 672; ++at) layers[4].values[at] *= 1e-2F;
  openPlanted(layers);

  go(Finding::Kind::SaturatedScales);
  EXPECT_EQ(selection_.tensor(), 3);
  EXPECT_EQ(picked(), 777);
  go(Finding::Kind::ErasedScales);
  EXPECT_EQ(selection_.tensor(), 4);
  EXPECT_EQ(picked() / 32, 640 / 32);
  click(find("findingInTable"));
  EXPECT_THAT(find<Plot>("scalePlot").note(), Says("saturated low"));
}

TEST_F(PlantedFindings, AFallbackLeadsToItsRow) {
  std::vector<Planted> layers = plantedLayers();
  layers[5] = Planted(layers[5].name, {64, 160});
  openPlanted(layers);
  setScheme("q4_k");
  EXPECT_THAT(go(Finding::Kind::Fallback).title, testing::StartsWith("q4_k falls back to"));
  EXPECT_EQ(selection_.tensor(), 5);
  click(find("findingInTable"));
  EXPECT_EQ(table().currentIndex().row(), 5);
  EXPECT_THAT(label("remark"), Says("Falls back"));
}

TEST_F(PlantedFindings, ALayerBehindItsPeersLeadsToTheCause) {
  std::vector<Planted> layers = plantedLayers();
  for (const int column : {5, 37, 69, 101}) {
    layers[2].scaleColumn(column, 8);
    layers[8].scaleColumn(column, 5);
  }
  layers[kFaulty] = Planted(layers[kFaulty].name, {64, 128});
  openPlanted(layers);
  EXPECT_THAT(go(Finding::Kind::WorseThanPeers).title, testing::HasSubstr("worse than its peers"));
  EXPECT_EQ(selection_.tensor(), 8);
  EXPECT_EQ(picked() % 32, 5);
  click(find("exploreFinding"));
  waitUntil([&] { return label("verdict").contains("below the median"); });
}

TEST_F(FindingsView, TheLayerIsRaisedWhereItIsFound) {
  openPlanted();
  showFindings();
  clickFinding(0);
  click(child(find("findingsPage"), "setScheme"));
  type(child(dialogOf<SchemeDialog>(window_), "schemeText"), "int8");
  EXPECT_THAT(document_.recipe().rules, testing::ElementsAre(Recipe::Rule{
                                            results().info(kFaulty).name, parseChoice("int8")}));
}

TEST_F(FindingsView, ARemedyIsAppliedAndUndone) {
  openPlanted();
  const Recipe before = document_.recipe();
  const std::int64_t bytes = results().totals()->bytes;
  const double error = statistics(kFaulty).errorSquares;
  const Remedy remedy = showFindings().front().remedy.value();
  EXPECT_THAT(findings().item(0)->text(), Says("off the model's loss"));
  EXPECT_FALSE(find("undoRemedy").isVisible());

  click(find("applyRemedy"));
  settle();
  EXPECT_EQ(results().assignment(kFaulty)->scheme, remedy.scheme);
  EXPECT_EQ(results().totals()->bytes, bytes + remedy.bytes);
  EXPECT_LT(statistics(kFaulty).errorSquares, 0.7 * error);

  click(find("undoRemedy"));
  EXPECT_EQ(document_.recipe(), before);
  EXPECT_FALSE(find("undoRemedy").isVisible());
}

TEST_F(FindingsView, NothingIsSaidAtEightBits) {
  openPlanted();
  setScheme("q8_0");
  showPage("Findings");
  waitUntil([&] { return label("findingsState") == "Nothing stands out."; });
  EXPECT_FALSE(find("applyRemedy").isVisible());
}

TEST_F(FindingsView, TheKeyboardFollowsToTheNextPage) {
  openPlanted();
  showFindings();
  clickFinding(0);
  ASSERT_TRUE(findings().hasFocus());
  showPage("Explore");
  EXPECT_TRUE(map().hasFocus());
}

TEST_F(FindingsView, FollowTheSettingAndTheModel) {
  openPlanted();
  EXPECT_EQ(showFindings().size(), 1);
  setScheme("q4_k");
  EXPECT_EQ(showFindings().back().kind, Finding::Kind::Fallback);
  EXPECT_THAT(findings().item(findings().count() - 1)->text(), Says("and 10 more tensors"));

  start(formulaShapes(), true);
  EXPECT_EQ(findings().count(), 0);
  EXPECT_THAT(label("findingsState"), Says("Waiting"));
  formula_->release();
  setScheme("keep");
  waitUntil([&] { return label("findingsState") == "Nothing stands out."; });
}

}  // namespace
}  // namespace quantscope::test
