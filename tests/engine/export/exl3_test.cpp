// The target exl3, its reader, and the preview of a trellis. `./run interop exl3` holds the folders
// against GPTQModel's decoder.

#include <cstring>
#include <nlohmann/json.hpp>

#include "engine/export/proposal.h"
#include "engine/readers/reader.h"
#include "engine/session/open_model.h"
#include "kernels/families/trellis/trellis.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;

const std::string kUpLayer = "model.layers.0.mlp.up_proj";

class Exl3 : public ExportFixture {
 protected:
  /// A layer of 96 outputs and 120 inputs, with random rings.
  static std::vector<MemoryTensor> storedLayer() {
    std::vector<std::int16_t> rings(std::size_t{8} * 8 * 32);
    for (std::size_t i = 0; i < rings.size(); ++i)
      rings[i] = static_cast<std::int16_t>(i * i * 40503 >> 3);
    const std::vector<std::uint16_t> ones(128, 0x3C00);
    return {memoryTensor(kUpLayer + ".trellis", DataType::I16, {8, 8, 32}, rings),
            memoryTensor(kUpLayer + ".suh", DataType::F16, {128}, ones),
            memoryTensor(kUpLayer + ".svh", DataType::F16, {128}, ones)};
  }

  static MemoryTensor marker(const char* name, std::uint32_t multiplier) {
    return memoryTensor(kUpLayer + name, DataType::I32, {}, std::vector{multiplier});
  }

  ModelPointer open(const std::vector<MemoryTensor>& tensors) {
    return makeFolder(tensors,
                      R"({"model_type": "llama", "hidden_size": 120, "intermediate_size": 96,
                                   "quantization_config": {"quant_method": "exl3"}})",
                      std::to_string(++folders_));
  }

  int folders_ = 0;
  Task task_;
};

TEST_F(Exl3, AFolderHasTheRuntimesTensorsAndReadsBackWithThePlannedError) {
  std::vector<MemoryTensor> tensors = llamaTensors();
  tensorNamed(tensors, "lm_head.weight") = randomTensor("lm_head.weight", {100, 128});
  tensors.push_back(randomTensor("model.layers.0.mlp.gate_proj.bias", {96}));
  const ExportPlan plan =
      exportAs(makeFolder(tensors),
               recipeFrom("trellis4", {{"*.up_proj.*", "trellis3"}, {"*.[qo]_proj.*", "keep"}}),
               {"out", "exl3"});
  expectPlannedValues(plan, "out");
  EXPECT_EQ(plan.totals.quantizedTensors, 3U);
  EXPECT_THAT(plan.runtimes, testing::IsEmpty());  // Its config names no architecture.
  EXPECT_EQ(toString(assignmentOf(plan, "lm_head.weight").scheme), "trellis6");
  EXPECT_THAT(assignmentOf(plan, "model.layers.0.self_attn.k_proj.weight").reason,
              HasSubstr("would more than double"));
  EXPECT_THAT(assignmentOf(plan, "model.layers.0.mlp.gate_proj.weight").reason, HasSubstr("bias"));

  const auto config = nlohmann::json::parse(readFile(folder_ / "out/config.json"));
  EXPECT_EQ(config["quantization_config"]["quant_method"], "exl3");
  EXPECT_EQ(config["quantization_config"]["bits"], 3.5);
  EXPECT_EQ(config["quantization_config"]["head_bits"], 6);
  const auto listing = nlohmann::json::parse(readFile(folder_ / "out/quantization_config.json"));
  const auto& stored = listing["tensor_storage"][kUpLayer]["stored_tensors"];
  std::size_t arrays = 0;
  for (const StoredTensor& array : readWeightFile(folder_ / "out/model.safetensors").tensors) {
    if (!array.info.name.starts_with(kUpLayer)) continue;
    ++arrays;
    EXPECT_EQ(stored.at(array.info.name).at("shape"), array.info.shape);
    EXPECT_EQ(stored.at(array.info.name).at("torch_dtype"), array.info.typeName);
  }
  EXPECT_EQ(arrays, 4U);
  EXPECT_EQ(stored.at(kUpLayer + ".trellis").at("shape"), nlohmann::json({8, 8, 48}));
}

TEST_F(Exl3, IsProposedOnlyForATrellisAndHoldsNothingElse) {
  const auto model = makeFolder(llamaTensors());
  EXPECT_EQ(formatsToPropose(model->catalogue(), recipeFrom("trellis3")).front()->name, "exl3");
  EXPECT_EQ(std::ranges::count(formatsToPropose(model->catalogue(), recipeFrom("int3")), "exl3",
                               &Target::name),
            0);
  EXPECT_EQ(toString(nearestAccepted(*targetNamed("exl3"), parseScheme("q3_k"))), "trellis3");
}

TEST_F(Exl3, OpensEveryCodebookWithoutThePadding) {
  for (const std::uint32_t multiplier : {trellis::k3Inst, trellis::kMcg, trellis::kMul1}) {
    std::vector<MemoryTensor> tensors = storedLayer();
    tensors.push_back(randomTensor(kUpLayer + ".bias", {128}, DataType::F16));
    if (multiplier != trellis::k3Inst) {
      tensors.push_back(marker(multiplier == trellis::kMcg ? ".mcg" : ".mul1", multiplier));
    }
    const auto model = open(tensors);
    ASSERT_EQ(model->tensors().size(), 2U);
    EXPECT_EQ(model->tensors()[0].shape, std::vector<std::int64_t>{96});
    EXPECT_EQ(model->tensors()[1].shape, (std::vector<std::int64_t>{96, 120}));
    EXPECT_EQ(model->tensors()[1].typeName, "trellis2");

    // The first weight is the sum of all the square's values, over 128.
    std::vector<std::uint32_t> rings(tensors[0].bytes.size() / 4);
    std::memcpy(rings.data(), tensors[0].bytes.data(), tensors[0].bytes.size());
    double sum = 0;
    for (std::size_t i = 0; i < std::size_t{128} * 128; ++i) {
      sum += trellis::valueOf(multiplier,
                              trellis::stateAt(&rings[i / 256 * 16], 2, static_cast<int>(i % 256)));
    }
    EXPECT_NEAR(floatsOf(*model, kUpLayer + ".weight").front(), sum / 128, 1e-4);
  }
}

TEST_F(Exl3, OpensTheOlderSignsAsScalesOfOne) {
  std::vector<MemoryTensor> tensors = storedLayer();
  const std::vector<float> positive = floatsOf(*open(tensors), kUpLayer + ".weight");
  std::vector<std::int16_t> signs(8);
  signs[1] = 2;
  tensors[1] = memoryTensor(kUpLayer + ".su", DataType::I16, {8}, signs);
  tensors[2] = memoryTensor(kUpLayer + ".sv", DataType::I16, {8}, signs);
  const std::vector<float> values = floatsOf(*open(tensors), kUpLayer + ".weight");
  for (std::size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(values[i], (i / 120 == 17) != (i % 120 == 17) ? -positive[i] : positive[i]) << i;
  }
}

TEST_F(Exl3, SaysWhyItCannotDecodeALayer) {
  const auto noteAfter = [&](const std::function<void(std::vector<MemoryTensor>&)>& change) {
    std::vector<MemoryTensor> tensors = storedLayer();
    change(tensors);
    const auto model = open(tensors);
    return model->tensors()[model->find(kUpLayer + ".trellis").value()].note;
  };
  const auto reshaped = [&](const std::vector<std::int64_t>& shape) {
    return noteAfter([&](auto& all) {
      all[0].shape = shape;
      all[0].bytes.resize(2 * TensorInfo{.shape = shape}.elements());
    });
  };
  EXPECT_THAT(reshaped({8, 8, 40}), HasSubstr("EXL3 at 2.5 bits is not supported"));
  for (const auto& shape : {std::vector<std::int64_t>{8, 7, 32}, {64, 32}, {8, 8, 144}}) {
    EXPECT_THAT(reshaped(shape), HasSubstr(".trellis' does not fit"));
  }
  EXPECT_THAT(reshaped({16, 8, 32}), HasSubstr(".suh' does not fit"));
  EXPECT_THAT(noteAfter([](auto& all) { all.pop_back(); }), HasSubstr(".svh' is missing"));
  EXPECT_THAT(noteAfter([](auto& all) { all.push_back(marker(".mcg", 7)); }),
              HasSubstr("holds 0x00000007"));
  EXPECT_THAT(noteAfter([](auto& all) {
                all.push_back(marker(".mcg", trellis::kMcg));
                all.push_back(marker(".mul1", trellis::kMul1));
              }),
              HasSubstr("two codebooks"));
}

TEST_F(Exl3, APreviewEstimatesTheErrorButShowsTheBytesOfAnExport) {
  const auto model =
      makeMemoryModel({randomTensor("a.weight", {200, 250}), randomTensor("b.weight", {4, 64})});
  const Recipe recipe = recipeFrom("trellis5");
  const auto analyze = [&](Accuracy accuracy) {
    return quantizer_.analyze(model, recipe, task_, {}, {}, accuracy);
  };
  const std::vector<ResultPointer> preview = analyze(Accuracy::Preview);
  EXPECT_EQ(totalsOf(*model, preview).sampledTensors, 1U);
  const ResultPointer exact = analyze(Accuracy::Exact).front();
  EXPECT_FALSE(exact->sampled);
  EXPECT_EQ(analyze(Accuracy::Preview).front(), exact);
  EXPECT_NEAR(preview[0]->statistics.sqnrDb().value(), exact->statistics.sqnrDb().value(), 0.4);
  EXPECT_EQ(preview[0]->statistics.scales, exact->statistics.scales);

  for (const auto& [plane, range] :
       {std::pair{0, Range{2000, 3300}}, {1, {0, 512}}, {2, {250, 300}}, {3, {0, 4}}}) {
    EXPECT_EQ(quantizer_.bytes(*model, *preview[0], plane, range, task_).bytes,
              quantizer_.bytes(*model, *exact, plane, range, task_).bytes)
        << plane;
  }
  const auto decodedOf = [&](const TensorResult& result) {
    std::vector<float> values;
    for (const Reading& reading :
         quantizer_.readings(*model, result, {32'130, 32'140}, task_).readings) {
      values.push_back(reading.decoded);
    }
    return values;
  };
  EXPECT_EQ(decodedOf(*preview[0]), decodedOf(*exact));
}

TEST_F(Exl3, AnEncodingReportsProgressAndCanBeStopped) {
  const auto model = makeMemoryModel({randomTensor("a.weight", {16384, 128})});
  std::stop_source stop;
  Progress reached;
  Task task(stop.get_token(), [&](Progress progress) {
    reached = progress;
    if (progress.done > 0) stop.request_stop();
  });
  EXPECT_THROW(quantizer_.analyze(model, recipeFrom("trellis5"), task), Cancelled);
  EXPECT_LT(reached.done, reached.total / 4);
}

}  // namespace
}  // namespace quantscope::test
