// Blocks run along a layer's inputs, whichever way its file stores it.

#include "engine/analysis/alignment.h"

#include <cmath>

#include "engine/analysis/assignment.h"
#include "engine/compare/compare.h"
#include "engine/model/turn.h"
#include "engine/platform/output_file.h"
#include "engine/saved/saved_analysis.h"
#include "engine/session/open_model.h"
#include "engine/sweep/sweep.h"
#include "engine/targets/prepare.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Aligning : public ExportFixture {
 protected:
  using Pointer = ModelPointer;

  static Recipe forAll(const std::string& scheme) {
    Recipe recipe = recipeFrom(scheme);
    recipe.all = true;
    return recipe;
  }

  /// The size and error of each tensor. Its extreme weights tell it under any name and order.
  auto figuresOf(const Pointer& opened, const std::string& scheme) {
    const Pointer model = alignedFor(prepare(opened, {}, task_), forAll(scheme));
    std::map<std::pair<float, float>, std::pair<std::int64_t, double>> figures;
    for (const ResultPointer& result : quantizer_.analyze(model, forAll(scheme), task_)) {
      if (!result->assignment.scheme) continue;
      figures[{result->profile->minimum, result->profile->maximum}] = {
          result->assignment.bytes, result->statistics.errorSquares};
    }
    return figures;
  }

  void expectSameFigures(const Pointer& model, const Pointer& twins) {
    for (const char* scheme : {"int4:row", "int3:b8:asym", "nf4:b32", "q4_0"}) {
      auto figures = figuresOf(model, scheme);
      const auto expected = figuresOf(twins, scheme);
      ASSERT_EQ(expected.size(), twins->tensors().size());
      for (const auto& [key, figure] : expected) EXPECT_EQ(figures[key], figure) << scheme;
    }
  }

  Pointer decoded(const Pointer& model) {
    const auto path = folder_ / ("decoded" + std::to_string(++decodings_) + ".safetensors");
    decodeModel(*model, DataType::F32, {path}, task_);
    return openModel(path);
  }

  static void expectSameValues(const PreparedModel& one, const PreparedModel& other) {
    ASSERT_EQ(one.tensors().size(), other.tensors().size());
    for (std::size_t i = 0; i < one.tensors().size(); ++i) {
      const std::string& name = one.tensors()[i].name;
      EXPECT_EQ(one.tensors()[i].shape, other.tensors()[i].shape) << name;
      EXPECT_EQ(floatsOf(one, name), floatsOf(other, name)) << name;
    }
  }

  /// GPT-2's layers and two stacked experts, all with their inputs first.
  Pointer checkpoint() {
    std::vector<MemoryTensor> tensors = gpt2Tensors();
    tensors.push_back(randomTensor("h.0.mlp.experts.gate_up_proj", {2, 64, 80}));
    tensors.push_back(randomTensor("h.0.mlp.experts.down_proj", {2, 40, 64}));
    return makeFolder(tensors, R"({"model_type": "gpt2"})");
  }

  Task task_;
  int decodings_ = 0;
};

TEST_F(Aligning, TheCaseOnnxAxisGivesTheFiguresOfItsSafetensors) {
  expectSameFigures(openModel(dataPath("cases/onnx_axis/model.onnx")),
                    openModel(dataPath("cases/onnx_axis/same.safetensors")));
}

TEST_F(Aligning, AnOnnxGraphTellsTheInputsOfEachProduct) {
  expectSameFigures(openModel(dataPath("axes/graph.onnx")),
                    openModel(dataPath("axes/graph.safetensors")));
}

TEST_F(Aligning, KerasKernelsGiveTheFiguresOfPyTorchsLayers) {
  for (const char* name : {"kernels.keras", "kernels.h5", "kernels.weights.h5"}) {
    SCOPED_TRACE(name);
    expectSameFigures(openModel(dataPath("axes") / name),
                      openModel(dataPath("axes/kernels.safetensors")));
  }
}

TEST_F(Aligning, ADepthwiseKernelHasABlockForEachChannel) {
  const Pointer model = prepare(openModel(dataPath("axes/kernels.keras")), {}, task_);
  const std::size_t kernel = model->find("layers/depthwise_conv2d/vars/0").value();
  const ResultPointer result = quantizer_.analyzeTensor(model, kernel, parseChoice("int4"), task_);
  EXPECT_EQ(result->assignment.matrix, (Matrix{6, 9}));
  EXPECT_EQ(result->assignment.bytes, 6 * (5 + 2));
}

TEST_F(Aligning, Conv1dAndStackedExpertsGiveTheFiguresOfTheirTransposes) {
  const Pointer model = checkpoint();
  std::vector<MemoryTensor> twins;
  for (const char* name : {"h.0.attn.c_attn.weight", "h.1.attn.c_proj.weight",
                           "h.0.mlp.experts.gate_up_proj", "h.0.mlp.experts.down_proj"}) {
    std::vector<std::int64_t> shape = model->tensors()[model->find(name).value()].shape;
    const std::int64_t outputs = shape.rbegin()[0];
    const std::int64_t inputs = shape.rbegin()[1];
    const std::vector<float> stored = floatsOf(*model, name);
    std::vector<float> values(stored.size());
    for (std::int64_t i = 0; i < std::ssize(stored); ++i) {
      values[i - i % (inputs * outputs) + i % outputs * inputs + i / outputs % inputs] = stored[i];
    }
    std::swap(shape.rbegin()[0], shape.rbegin()[1]);
    twins.push_back(memoryTensor(std::to_string(twins.size()), DataType::F32, shape, values));
  }
  expectSameFigures(model, makeMemoryModel(twins));
}

TEST_F(Aligning, EveryExportHasTheSourcesShapesAndThePlannedError) {
  for (const auto& [source, simulated] :
       {std::pair{checkpoint(), "out"},
        {openModel(dataPath("axes/graph.onnx")), "out"},
        {openModel(dataPath("axes/kernels.keras")), "out.keras"}}) {
    Recipe recipe = recipeFrom("int4:b8", {{"*c_fc*", "keep"}, {"gemm", "uniquant4:b4"}});
    recipe.all = true;
    const ExportPlan plan = exportAs(source, recipe, {simulated, "simulated", true});
    const Pointer plain = decoded(openModel(folder_ / simulated));
    for (const ResultPointer& result : plan.results) {
      const TensorInfo& tensor = source->tensors()[result->tensor];
      EXPECT_EQ(plain->tensors()[result->tensor].shape, tensor.shape);
      const std::vector<float> before = floatsOf(*source, tensor.name);
      const std::vector<float> after = floatsOf(*plain, tensor.name);
      double squares = 0;
      for (std::size_t i = 0; i < after.size(); ++i) squares += std::pow(before[i] - after[i], 2);
      EXPECT_NEAR(squares, result->statistics.errorSquares, 1e-5 * squares) << tensor.name;
    }

    for (const char* name : {"out.safetensors", "out.h5"}) {
      exportAs(source, recipe, {name, "", true});
      const Pointer container = openModel(folder_ / name);
      expectSameValues(*decoded(container), *plain);
      exportAs(container, recipeFrom("keep"), {"again.h5", "", true});
      expectSameValues(*decoded(openModel(folder_ / "again.h5")), *plain);
      exportAs(container, recipeFrom("keep"), {"again.safetensors", "simulated", true});
      expectSameValues(*decoded(openModel(folder_ / "again.safetensors")), *plain);

      for (const Pointer& other : {container, plain}) {
        const Pointer comparison = compareModels(source, other, {}, task_);
        const auto results = quantizer_.analyze(comparison, {}, task_);
        ASSERT_EQ(results.size(), plan.results.size());
        const double expected = plan.totals.statistics.errorSquares;
        EXPECT_NEAR(totalsOf(*comparison, results).statistics.errorSquares, expected,
                    1e-5 * expected);
      }
    }
  }
}

TEST_F(Aligning, AContainerRemembersTheInputsOfWhatItKeeps) {
  exportAs(openModel(dataPath("axes/graph.onnx")), recipeFrom("keep"), {"kept.safetensors"});
  EXPECT_THAT(readFile(folder_ / "kept.safetensors"), HasSubstr(R"(\"version\":1)"));
  expectSameFigures(openModel(folder_ / "kept.safetensors"),
                    openModel(dataPath("axes/graph.safetensors")));
}

TEST_F(Aligning, AContainerOfVersion1IsTurnedOnlyWhenItIsQuantizedAnew) {
  const Pointer old = openModel(dataPath("containers/version1_keras.safetensors"));
  const std::size_t kernel = old->find("layers/dense/vars/0").value();
  ASSERT_TRUE(old->tensors()[kernel].packed);
  EXPECT_TRUE(alignedFor(old, recipeFrom("keep"))->tensors()[kernel].packed);
  EXPECT_THAT(alignedFor(old, forAll("int8"))->tensors()[kernel].shape, ElementsAre(32, 16));
}

TEST_F(Aligning, UniQuantKeepsTheStoredAxisAndSaysSo) {
  const Pointer model = prepare(openModel(dataPath("axes/plain.keras")), {}, task_);
  const std::size_t kernel = model->find("layers/dense/vars/0").value();
  const Recipe recipe = forAll("uniquant4:b8");
  const Assignment assignment = assignSchemes(*alignedFor(model, recipe), recipe)[kernel];
  EXPECT_EQ(assignment.matrix, (Matrix{16, 32}));
  EXPECT_THAT(assignment.reason, HasSubstr("stored last axis"));
  EXPECT_FALSE(assignment.fallbackFrom);

  const double inArchive =
      exportAs(model, recipe, {"out.uniq"}).results[kernel]->statistics.errorSquares;
  const Scheme schemes[] = {parseScheme("int4:b8"), *recipe.defaultScheme};
  const Sweep sweep = runSweep(quantizer_, model, {&kernel, 1}, schemes, task_);
  EXPECT_EQ(sweep.find(schemes[1], kernel)->errorSquares, inArchive);
  EXPECT_EQ(sweep.find(schemes[0], kernel)->errorSquares,
            quantizer_.analyzeTensor(model, kernel, schemes[0], task_)->statistics.errorSquares);
}

TEST_F(Aligning, AChangeOfSchemeOrRuleKeepsTheModelAndSoItsResults) {
  const Pointer model = prepare(checkpoint(), {}, task_);
  EXPECT_EQ(alignedFor(model, recipeFrom("q4_k", {{"h.0.*", "keep"}})), model);
  EXPECT_EQ(prepare(model, {}, task_), model);
}

TEST_F(Aligning, ASavedAnalysisKnowsTheSourcesShapesAndPositions) {
  const Pointer source = openModel(dataPath("axes/kernels.keras"));
  const Pointer model = prepare(source, {}, task_);
  const auto results = quantizer_.analyze(model, forAll("int4"), task_);
  const Totals totals = totalsOf(*model, results);
  OutputFile file(folder_ / "saved.h5", false, {});
  saveAnalysis({*model, quantizer_.device(), results, totals}, forAll("int4"), nullptr, file,
               folder_ / "saved.h5", task_);

  const Pointer saved = openModel(folder_ / "saved.h5");
  const std::string name = "layers/conv2d/vars/0";
  const TensorInfo& kernel = saved->tensors()[saved->find(name).value()];
  EXPECT_THAT(kernel.shape, ElementsAre(6, 3, 3, 3));
  EXPECT_THAT(kernel.sourceShape(), ElementsAre(3, 3, 3, 6));
  constexpr std::int64_t kTurned = ((4 * 3 + 2) * 3 + 0) * 3 + 1;
  EXPECT_THAT(sourceIndexOf(kernel, kTurned), ElementsAre(0, 1, 2, 4));
  EXPECT_EQ(floatsOf(*model, name)[kTurned], floatsOf(*source, name)[(1 * 3 + 2) * 6 + 4]);
}

TEST_F(Aligning, AManifestWithAnImpossibleTurnIsRefused) {
  std::string bytes = readFile(dataPath("containers/version2_turned.safetensors"));
  const std::string axes = R"(\"axes\":[1,0])";
  writeFile(folder_ / "bad.safetensors",
            bytes.replace(bytes.find(axes), axes.size(), R"(\"axes\":[1,1])"));
  EXPECT_THAT(openingError(folder_ / "bad.safetensors"), HasSubstr("does not fit the tensor's"));
}

using ZeroRows = ExportFixture;

TEST_F(ZeroRows, OfTheCaseDecodeToZerosUnderNestedScales) {
  const auto model = openModel(dataPath("cases/zero_rows_nested"));
  exportAs(model, recipeFrom("nf4:nested"), {"out.safetensors", "simulated"});
  const TensorInfo& tensor = model->tensors().front();
  const std::vector<float> values = floatsOf(*openModel(folder_ / "out.safetensors"), tensor.name);
  EXPECT_NE(values, floatsOf(*model, tensor.name));
  for (const std::int64_t row : {1, 3, 10}) {
    EXPECT_THAT(std::vector(values.begin() + row * tensor.shape[1],
                            values.begin() + (row + 1) * tensor.shape[1]),
                testing::Each(0.0F));
  }
}

}  // namespace
}  // namespace quantscope::test
