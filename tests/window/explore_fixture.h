#pragma once

#include <QApplication>
#include <QLabel>
#include <QTableWidget>

#include "tests/engine/inspect/planted_model.h"
#include "tests/window/window_fixture.h"
#include "widgets/explore/block_plot.h"
#include "widgets/explore/finding_list.h"
#include "widgets/explore/heat_map_plot.h"
#include "widgets/explore/model_map_plot.h"
#include "widgets/explore/worst_block_table.h"

namespace quantscope::test {

/// Drives the pages Explore and Findings.
class ExploreTest : public WindowTest {
 protected:
  using WindowTest::WindowTest;

  /// Of `openPlanted()`: a layer of kRows × kColumns with one large column, and in it one spike.
  static constexpr std::size_t kFaulty = 7;
  static constexpr std::int64_t kRows = 640;
  static constexpr std::int64_t kColumns = 768;
  static constexpr std::int64_t kOutlierColumn = 401;
  static constexpr std::int64_t kSpike = 333 * kColumns + kOutlierColumn;

  static std::vector<Planted> plantedLayers() {
    std::vector<Planted> layers;
    for (unsigned at = 0; at < 12; ++at) {
      const std::string role = at % 2 == 0 ? ".k_proj.weight" : ".v_proj.weight";
      layers.emplace_back(
          "layers." + std::to_string(at / 2) + role,
          at == kFaulty ? std::vector{kRows, kColumns} : std::vector<std::int64_t>{64, 128}, at);
    }
    layers[kFaulty].scaleColumn(kOutlierColumn, 12);
    layers[kFaulty].values[kSpike] = 2.5F;
    return layers;
  }

  void openPlanted(const std::vector<Planted>& layers = plantedLayers()) {
    document_.setModel(modelOf(layers));
    settle();
  }

  static void clickAt(const Plot& plot, QPointF point) {
    QTest::mouseClick(plot.canvasWidget(), Qt::LeftButton, {}, point.toPoint());
  }

  /// Also lets the plot be laid out, so that its coordinates hold.
  static const HeatMap& waitForPicture(const HeatMapPlot& plot) {
    waitUntil([&] {
      const auto& picture = plot.picture();
      return picture && !plot.isStale() && picture->map().area == plot.area() &&
             (picture->map().quantity == plot.quantity() || picture->map().rowErrors.empty());
    });
    QApplication::processEvents();
    return plot.picture()->map();
  }

  void clickCell(std::size_t tensor) {
    document_.showPage(Page::Explore);
    waitUntil([&] { return map().cellOf(tensor).has_value(); });
    QApplication::processEvents();
    clickAt(map(), map().cellOf(tensor)->center());
  }

  void waitForBlock() const {
    waitUntil([&] { return block().content().weights.contains(picked()); });
    QApplication::processEvents();
  }

  const std::vector<Finding>& showFindings() {
    document_.showPage(Page::Findings);
    waitUntil([&] { return !findings().isStale() && !findings().findings().empty(); });
    QApplication::processEvents();
    return findings().findings();
  }

  void clickFinding(int row) const {
    findings().scrollToItem(findings().item(row));
    QTest::mouseClick(findings().viewport(), Qt::LeftButton, {},
                      findings().visualItemRect(findings().item(row)).center());
  }

  std::int64_t picked() const { return selection_.weight(); }
  QString label(const char* name) const { return find<QLabel>(name).text(); }
  ModelMapPlot& map() const { return find<ModelMapPlot>(); }
  HeatMapPlot& heat() const { return find<HeatMapPlot>("heatMap"); }
  BlockPlot& block() const { return find<BlockPlot>(); }
  FindingList& findings() const { return find<FindingList>(); }

  Selection& selection_ = document_.selection();
};

}  // namespace quantscope::test
