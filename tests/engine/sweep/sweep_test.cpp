#include "engine/sweep/sweep.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "engine/analysis/quantizer.h"
#include "engine/sweep/sweep_plan.h"
#include "engine/targets/target.h"
#include "tests/engine/model/memory_model.h"

namespace quantscope {
namespace {

using Texts = std::vector<std::string>;

Texts namesIn(const SweepGrid::Row& row) {
  Texts names;
  for (const OptionalScheme& cell : row.cells) names.push_back(cell ? toString(*cell) : "");
  return names;
}

TEST(SweepPlan, TakesUpTheCurrentBlockSizeAndOptions) {
  const SweepPlan plan = planSweep("", parseScheme("int4:b48:asym"));
  EXPECT_EQ(plan.grid.columns, (Texts{"16", "32", "48", "64", "128", "256", "row", "tensor"}));
  ASSERT_EQ(plan.grid.rows.size(), 7U);
  EXPECT_EQ(namesIn(plan.grid.rows[1]),
            (Texts{"int3:b16:asym", "int3:asym", "int3:b48:asym", "int3:b64:asym", "int3:b128:asym",
                   "int3:b256:asym", "int3:row:asym", "int3:tensor:asym"}));
}

TEST(SweepPlan, PutsFixedBlocksOfOneWidthSideBySide) {
  const SweepGrid grid = planSweep("", parseScheme("int4:search"), "ggml").grid;
  EXPECT_EQ(grid.columns, (Texts{"32", "256"}));
  EXPECT_EQ(namesIn(grid.rows.at(0)), (Texts{"", "q2_k"}));
  EXPECT_EQ(namesIn(grid.rows.at(2)), (Texts{"q4_0", "q4_k"}));
  EXPECT_EQ(grid.rows.at(2).title, "4 bits");
}

TEST(SweepPlan, OffersWhatEachTargetAcceptsAndNothingElse) {
  for (const Target& target : targetTable()) {
    for (const std::string_view text : target.candidates) {
      const Scheme candidate = parseScheme(text);
      if (candidate.type->format.coding == Coding::Cast) continue;
      const std::vector<Scheme> schemes = planSweep(target.name, candidate).schemes();
      EXPECT_EQ(std::ranges::count(schemes, candidate), 1) << target.name << " " << text;
      for (const Scheme& scheme : schemes) EXPECT_EQ(target.refusal(scheme), "") << target.name;
    }
  }
}

TEST(Sweep, GivesWhatAnalysingEachSchemeGives) {
  std::vector<float> values(4096);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i * i));
  std::vector<float> broken = values;
  broken[7] = NAN;
  const auto model = makeMemoryModel({memoryTensor("a.bias", DataType::F32, {4096}, values),
                                      memoryTensor("b.weight", DataType::F32, {16, 256}, values),
                                      memoryTensor("c.weight", DataType::F32, {64, 64}, values),
                                      memoryTensor("d.weight", DataType::F32, {16, 256}, broken)});
  const std::vector<Scheme> schemes{parseScheme("int3:b64"), parseScheme("q4_k")};
  Progress progress;
  Task task({}, [&](Progress now) { progress = now; });
  Quantizer quantizer({DeviceChoice::Cpu});
  const Sweep sweep = runSweep(quantizer, model, sweptTensors(*model, false), schemes, task);
  EXPECT_EQ(progress.done, 2 * 3 * 4 * 4096);
  EXPECT_EQ(progress.total, progress.done);

  for (const Scheme& scheme : schemes) {
    const auto results = Quantizer({DeviceChoice::Cpu}).analyze(model, {scheme}, task);
    const Totals totals = totalsOf(*model, results);
    EXPECT_EQ(sweep.find(scheme)->bytes, totals.bytes);
    EXPECT_NEAR(*sweep.find(scheme)->sqnrDb(), *totals.statistics.sqnrDb(), 1e-9);
    EXPECT_EQ(sweep.find(scheme, 2)->errorSquares, results[2]->statistics.errorSquares);
    EXPECT_EQ(sweep.find(scheme, 3)->weights, 0);
    EXPECT_EQ(sweep.find(scheme, 0), nullptr);
  }
  EXPECT_EQ(sweep.find(schemes[0])->bitsPerWeight(), 3.25);
  EXPECT_EQ(sweep.find(schemes[1])->fallbacks, 1);
  EXPECT_EQ(sweep.find(parseScheme("nf4")), nullptr);
  EXPECT_NEAR(gaussianBoundDb(4), 24.0824, 1e-4);

  std::stop_source stop;
  stop.request_stop();
  Task stopped(stop.get_token(), {});
  const std::vector<Scheme> more{parseScheme("nf4")};
  EXPECT_THROW(runSweep(quantizer, model, sweep.tensors, more, stopped), Cancelled);
}

}  // namespace
}  // namespace quantscope
