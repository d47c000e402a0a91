#include <cmath>

#include "tests/window/explore_fixture.h"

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

TEST_F(FindingsView, FollowTheSettingAndTheModel) {
  openPlanted();
  EXPECT_EQ(showFindings().size(), 1);
  setScheme("q4_k");
  EXPECT_EQ(showFindings().back().kind, Finding::Kind::OutlierColumns);
  EXPECT_THAT(findings().item(findings().count() - 2)->text(), Says("and 10 more tensors"));

  start(formulaShapes(), true);
  EXPECT_EQ(findings().count(), 0);
  EXPECT_THAT(label("findingsState"), Says("Waiting"));
  formula_->release();
  setScheme("keep");
  waitUntil([&] { return label("findingsState") == "Nothing stands out."; });
}

}  // namespace
}  // namespace quantscope::test
