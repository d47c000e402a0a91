#include <gmock/gmock.h>

#include <cmath>

#include "engine/analysis/alignment.h"
#include "engine/calibration/imatrix.h"
#include "tests/engine/calibration/calibration_files.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;

Floats importanceOf(const PreparedModel& model, std::string_view name) {
  const Calibration* calibration = calibrationOf(model, name);
  return calibration ? calibration->importance : Floats();
}

/// Some of the one-layer mixture that the files in tests/data/calibration are of.
ModelPointer mixtureWith(const Preparation& files) {
  std::map<std::string, Shape> shapes = {{"model.layers.0.self_attn.k_proj.weight", {32, 32}},
                                         {"model.layers.0.self_attn.q_proj.weight", {32, 32}}};
  for (int i = 0; i < 4; ++i) {
    shapes[fmt::format("model.layers.0.block_sparse_moe.experts.{}.w3.weight", i)] = {64, 32};
  }
  Task task;
  return prepare(modelWith(shapes), files, task);
}

TEST(Calibration, ReadsBothFormsThatLlamaCppWrites) {
  // The sums and counts are as the gguf package reads them.
  for (const std::string name : {"imatrix.gguf", "imatrix.dat"}) {
    const auto model = mixtureWith({.imatrix = dataPath("calibration") / name});
    const auto at = [&](std::size_t tensor) { return *model->calibrationOf(tensor); };
    EXPECT_FLOAT_EQ(at(1).importance[1], 342.54364F / 101);
    EXPECT_EQ(at(2).importance, Floats(32, 1));
    EXPECT_FLOAT_EQ(at(3).importance[0], 254.32245F / 151);
    EXPECT_FLOAT_EQ(at(5).importance[1], 727.64337F / 384);
    EXPECT_DOUBLE_EQ(at(3).shares[0], name == "imatrix.gguf" ? 151.0 / 384 : 0.25);
  }
}

TEST(Calibration, ReadsVersion1OfWhatTheCaptureScriptWrites) {
  const auto summed = mixtureWith({.imatrix = dataPath("calibration/imatrix.safetensors")});
  const auto sampled =
      mixtureWith({.activations = dataPath("calibration/activations.safetensors")});
  for (std::size_t i = 0; i < summed->tensors().size(); ++i) {
    const Calibration& expected = *summed->calibrationOf(i);
    const Calibration& actual = *sampled->calibrationOf(i);
    EXPECT_THAT(actual.importance, testing::Pointwise(testing::FloatEq(), expected.importance));
    EXPECT_EQ(actual.shares, expected.shares);
    EXPECT_EQ(actual.sampleTokens, 8);
  }
  EXPECT_EQ(sampled->calibrationOf(1)->samples[0].rows, Range({4, 7}));
}

TEST(Calibration, ReadsVersion1OfWhatCalibrateWrites) {
  // The values are as the safetensors package reads them.
  const auto model = mixtureWith({.calibration = dataPath("calibration/version1.safetensors")});
  const Calibration& keys = *calibrationOf(*model, "model.layers.0.self_attn.k_proj.weight");
  EXPECT_FLOAT_EQ(keys.importance[1], 6.759578F / 8);
  EXPECT_FLOAT_EQ(keys.fisher[1], 0.0008247141F);
  EXPECT_FLOAT_EQ(model->calibrationOf(2)->fisher[0], 0.00062231236F);
  EXPECT_FLOAT_EQ(model->calibrationOf(0)->fisher[0], 0.00020545642F);  // No token reached it.
}

TEST(Calibration, GivesEachExpertOfAGgufItsFisherDiagonal) {
  const std::string experts = "model.layers.0.mlp.experts.";
  const auto model = Calibrator().withFisher(modelWith({{"blk.0.ffn_down_exps.weight", {2, 4, 2}}}),
                                             {floats(experts + "0.w2.weight", {1, 2}, {6, 9}),
                                              floats(experts + "1.w2.weight", {1, 2}, {5, 7})});
  EXPECT_THAT(model->calibrationOf(0)->fisher, ElementsAre(6, 9, 5, 7));
}

TEST(Calibration, AnEmbeddingTakesOverFromAHeadThatIsDropped) {
  const std::vector diagonals{floats("model.embed_tokens.weight", {1, 2}, {1, 2}),
                              floats("lm_head.weight", {1, 2}, {10, 20})};
  std::map<std::string, Shape> shapes{{"model.embed_tokens.weight", {5, 2}}};
  const auto embedding = [&] {
    const auto model = Calibrator().withFisher(modelWith(shapes), diagonals);
    return calibrationOf(*model, "model.embed_tokens.weight")->fisher;
  };
  EXPECT_EQ(embedding(), Floats({11, 22}));
  shapes["lm_head.weight"] = {5, 2};
  EXPECT_EQ(embedding(), Floats({1, 2}));
}

TEST(Calibration, TellsAConvolutionFromAStackByItsEntry) {
  const auto model =
      Calibrator().withFisher(modelWith({{"a", {2, 2, 3}}, {"b", {2, 2, 3}}, {"c", {4, 1, 3, 3}}}),
                              {floats("a", {1, 6}, Floats(6, 1)), floats("b", {2, 3}, Floats(6, 1)),
                               floats("c", {1, 9}, Floats(9, 1))});
  EXPECT_EQ(model->calibrationOf(0)->inputs, 6);
  EXPECT_EQ(model->calibrationOf(1)->experts, 2);
  EXPECT_EQ(model->calibrationOf(2)->outputs, 4);
}

TEST(Calibration, RefusesBadCalibrations) {
  const MemoryTensor sums = floats("w.in_sum2", {2}, {1, 2});
  const MemoryTensor counts = floats("w.counts", {1}, {1});
  const std::string version = R"("quantscope.calibration":"1")";
  const std::pair<std::string, const char*> cases[] = {
      {"Some text to calibrate on.", "is not a calibration"},
      {asImatrix({{"w", {1, 2}}}), "is an importance matrix, not a calibration"},
      {asSafetensors({sums, counts}), "is an importance matrix, not a calibration"},
      {asSafetensors({sums, counts}, version), "has no Fisher diagonal"},
      {asSafetensors({sums, counts, floats("w.fisher", {1}, {1})}, version), "as long as its sums"},
      {asCalibration({floats("w", {1, 2}, {1, NAN})}), "holds nan"},
      {asCalibration({floats("w", {1, 2}, {1, -1})}), "holds -1"}};
  const TemporaryFolder folder;
  for (const auto& [bytes, cause] : cases) {
    writeFile(folder / "file", bytes);
    EXPECT_THAT(fileErrorOf([&] { readCalibration(folder / "file"); }), HasSubstr(cause));
  }
}

TEST(Calibration, MatchesGgufNamesWithThoseOfTransformers) {
  const auto model =
      Calibrator()(modelWith({{"model.embed_tokens.weight", {5, 2}},
                              {"model.layers.1.self_attn.q_proj.weight", {4, 2}},
                              {"model.layers.1.mlp.experts.0.up_proj.weight", {4, 2}},
                              {"model.layers.1.mlp.experts.1.up_proj.weight", {4, 2}},
                              {"model.layers.2.mlp.experts.gate_up_proj", {2, 4, 2}},
                              {"vision_tower.layers.1.self_attn.q_proj.weight", {4, 2}}}),
                   asImatrix({{"output.weight", {2, 4}},
                              {"blk.1.attn_q.weight", {6, 8}},
                              {"blk.1.ffn_up_exps.weight", {2, 4, 6, 8}},
                              {"blk.2.ffn_gate_exps.weight", {8, 6, 4, 2}}},
                             2));
  EXPECT_EQ(importanceOf(*model, "model.embed_tokens.weight"), Floats({1, 2}));
  EXPECT_EQ(importanceOf(*model, "model.layers.1.self_attn.q_proj.weight"), Floats({3, 4}));
  EXPECT_EQ(importanceOf(*model, "model.layers.1.mlp.experts.1.up_proj.weight"), Floats({3, 4}));
  EXPECT_EQ(importanceOf(*model, "model.layers.2.mlp.experts.gate_up_proj"), Floats({4, 3, 2, 1}));
  EXPECT_EQ(importanceOf(*model, "vision_tower.layers.1.self_attn.q_proj.weight"), Floats());
  EXPECT_THAT(calibrationOf(*model, "model.layers.1.mlp.experts.0.up_proj.weight")->shares,
              ElementsAre(0.5));
}

TEST(Calibration, StacksTheEntriesOfSingleExpertsForAGguf) {
  const std::string experts = "model.layers.0.mlp.experts.";
  const auto model = Calibrator()(modelWith({{"blk.0.ffn_down_exps.weight", {3, 4, 2}}}),
                                  asSafetensors({floats(experts + "0.w2.in_sum2", {2}, {6, 9}),
                                                 floats(experts + "0.w2.counts", {1}, {3}),
                                                 floats(experts + "2.w2.in_sum2", {2}, {5, 7}),
                                                 floats(experts + "2.w2.counts", {1}, {1})}));
  const Calibration& calibration = *model->calibrationOf(0);
  EXPECT_THAT(calibration.importance, ElementsAre(2, 3, 1, 1, 5, 7));
  EXPECT_THAT(calibration.shares, ElementsAre(0.75, 0, 0.25));
}

TEST(Calibration, AGgufNameThatTwoLayersClaimGoesToNeither) {
  const auto model =
      modelWith({{"encoder.layers.0.fc1.weight", {4, 2}}, {"decoder.layers.0.fc1.weight", {4, 2}}});
  EXPECT_THAT(
      fileErrorOf([&] { Calibrator()(model, asImatrix({{"blk.0.ffn_up.weight", {1, 2}}})); }),
      HasSubstr("fits no tensor, so it seems to be for another model; it names blk.0.ffn_up"));
}

TEST(Calibration, TellsWhichAxisOfASquareMatrixMeetsTheInputs) {
  const std::string imatrix = asImatrix({{"blk.0.attn_output.weight", {1, 2}}});
  for (const bool inputsFirst : {false, true}) {
    const auto model =
        Calibrator()(modelWith({{"h.0.attn.c_proj.weight", {2, 2}},
                                {"h.0.mlp.c_fc.weight", inputsFirst ? Shape{2, 8} : Shape{8, 2}}}),
                     imatrix);
    EXPECT_EQ(model->tensors()[0].turned, inputsFirst);
    EXPECT_EQ(model->calibrationOf(0)->importanceAt(1), 2);
    EXPECT_EQ(unaligned(model)->calibrationOf(0)->importanceAt(1), inputsFirst ? 1 : 2);
  }
}

TEST(Calibration, NamesTheTensorsThatAFileDoesNotServe) {
  std::map<std::string, Shape> shapes = {
      {"a.weight", {32, 32}}, {"b.weight", {40, 32}}, {"c.weight", {32, 32}}, {"c.bias", {32}}};
  const std::string imatrix =
      asImatrix({{"a.weight", Floats(32, 1)}, {"b.weight", Floats(40, 1)}, {"d.weight", {1}}});
  EXPECT_THAT(Calibrator()(modelWith(shapes), imatrix)->notices,
              ElementsAre("imatrix has the wrong length for 1 tensor, where it is not used: "
                          "b.weight (40 values for 32 inputs)",
                          "imatrix has no entry for 1 tensor: c.weight",
                          "imatrix names 1 layer that the model lacks: d.weight"));

  for (int i = 0; i < 30; ++i) shapes[fmt::format("layers.{}.fc.weight", i)] = {32, 32};
  EXPECT_EQ(Calibrator()(modelWith(shapes), imatrix)->notices.at(1),
            "imatrix has no entry for 31 tensors: c.weight, 30 of layers.*.fc.weight");
}

TEST(Calibration, SamplesGiveTheImportanceThatNoImatrixGives) {
  const auto plain = modelWith({{"h.q.weight", {4, 2}}, {"h.k.weight", {4, 2}}, {"e", {2, 4, 2}}});
  const auto model = Calibrator()(
      plain, asImatrix({{"h.k.weight", {7, 8}}}),
      asSafetensors({floats("transformer.h.q,transformer.h.k", {1, 2, 2}, {1, 2, 3, -4}),
                     floats("e", {2, 1, 2}, {1, 2, 3, 4})}));
  EXPECT_EQ(importanceOf(*model, "h.q.weight"), Floats({5, 10}));
  EXPECT_EQ(importanceOf(*model, "h.k.weight"), Floats({7, 8}));
  EXPECT_EQ(importanceOf(*model, "e"), Floats({1, 4, 9, 16}));
  EXPECT_EQ(calibrationOf(*model, "h.q.weight")->samples,
            calibrationOf(*model, "h.k.weight")->samples);
}

TEST(Calibration, RefusesBadImportanceMatrices) {
  const auto model = modelWith({{"w", {4, 2}}});
  const MemoryTensor sums = floats("w.in_sum2", {2}, {1, 2});
  const std::string good = asImatrix({{"w", {1, 2}}});
  const std::pair<std::string, const char*> cases[] = {
      {good.substr(0, good.size() - 1), "truncated"},
      {asImatrix({{"w", {1, -2}}}), "holds -2, which is no sum of squares"},
      {asImatrix({{"w", {1, NAN}}}), "holds nan"},
      {asImatrix({{"w", {INFINITY, 1}}}), "holds inf"},
      {asImatrix({{"w", {1, 2}}}, -1), "has 2 values from -1 calls"},
      {asImatrix({{"w", {1, 2, 3}}}), "wrong length for 1 tensor: w (3 values for 2 inputs)"},
      {"Some text to calibrate on.", "is not an importance matrix in either"},
      {asSafetensors({floats("w", {2}, {1, 2})}), "is not an importance matrix, as no"},
      {asSafetensors({sums}), "has sums but no counts"},
      {asSafetensors({sums, floats("w.counts", {3}, {1, 1, 1})}), "has 2 sums for 3 counts"},
      {asSafetensors({sums, floats("w.counts", {1}, {-1})}), "counts -1 tokens"},
      {asSafetensors({sums, floats("w.counts", {2}, {1, 1})}), "2 × 1 value for 2 inputs"},
      {asSafetensors({sums}, R"("quantscope.imatrix":"2")"), "use a newer Quantscope"}};
  for (const auto& row : cases) {
    EXPECT_THAT(fileErrorOf([&] { Calibrator()(model, row.first); }),
                testing::AllOf(HasSubstr("/imatrix: "), HasSubstr(row.second)));
  }
}

TEST(Calibration, RefusesBadSamples) {
  const auto model = modelWith({{"w", {2, 4, 2}}});
  const MemoryTensor rows = floats("w", {3, 2}, Floats(6, 1));
  const std::pair<std::string, const char*> cases[] = {
      {asSafetensors({rows, batchSizes("w", {1, 1})}), "add up to 2 of the 3 rows"},
      {asSafetensors({rows, batchSizes("w", {-1, 4})}), "a batch size is -1"},
      {asSafetensors({rows, batchSizes("w", {1, INT64_MAX})}), "more than the 3 rows"},
      {asSafetensors({rows, batchSizes("w", {1, 1, 1})}), "3 batch sizes for 2 experts"},
      {asSafetensors({rows, floats("w.batch_sizes", {2}, {1, 2})}), "must be a vector of int64"},
      {asSafetensors({rows, batchSizes("v", {3})}), "has batch sizes but no samples"},
      {asSafetensors({floats("w", {2, 3}, Floats(6, 1))}), "samples of 2 × 3 for 2 experts of 2"},
      {asSafetensors({floats("w", {0, 2}, {})}), "samples of 0 × 2"},
      {asSafetensors({floats("w", {1, 2}, {1, NAN})}), "has NaN or infinite values"},
      {asSafetensors({floats("w", {1, 2}, {1, 1e30F})}), "too large"},
      {asSafetensors({floats("w", {2}, {1, 2})}), "holds no sample inputs"},
      {asImatrix({{"w", {1, 2}}}), "is an importance matrix"},
      {asSafetensors({rows}, R"("quantscope.activations":"2")"), "use a newer Quantscope"}};
  for (const auto& row : cases) {
    EXPECT_THAT(fileErrorOf([&] { Calibrator()(model, "", row.first); }),
                testing::AllOf(HasSubstr("/samples: "), HasSubstr(row.second)));
  }
}

}  // namespace
}  // namespace quantscope::test
