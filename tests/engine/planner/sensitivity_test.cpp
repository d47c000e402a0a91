#include "engine/planner/sensitivity.h"

#include "engine/analysis/quantizer.h"
#include "tests/engine/calibration/calibration_files.h"

namespace quantscope::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr auto kEmbedding = "model.embed_tokens.weight";
constexpr auto kLastUp = "model.layers.1.mlp.up_proj.weight";

Sensitivity sensitivityOf(const PreparedModel& model, std::string_view name) {
  return sensitivitiesOf(model)[model.find(name).value()];
}

/// `first` and then 31 times `rest`.
std::vector<float> column(float first, float rest) {
  std::vector<float> values(32, rest);
  values[0] = first;
  return values;
}

/// The final norm's gains are 3, 1, 1... and the last layer's 0.5, 2, 2...
ModelPointer tiedDecoder() {
  const auto matrix = [](const char* name) {
    return floats(name, {64, 32}, normalFloats({64, 32}, 1));
  };
  return makeMemoryModel(
      {matrix(kEmbedding), matrix("model.layers.0.mlp.up_proj.weight"), matrix(kLastUp),
       floats("model.layers.1.post_attention_layernorm.weight", {32}, column(0.5F, 2)),
       floats("model.norm.weight", {32}, column(3, 1))});
}

TEST(Sensitivity, ALayersExpertsTogetherCountAsOneDenseLayer) {
  const Shape shape = {8, 32};
  const auto dense = modelWith({{"model.layers.0.mlp.up_proj.weight", shape}});
  const auto mixture = modelWith({{"model.layers.0.mlp.experts.0.up_proj.weight", shape},
                                  {"model.layers.0.mlp.experts.1.up_proj.weight", shape},
                                  {"vision.layers.9.mlp.up_proj.weight", shape}});
  const double whole = sensitivitiesOf(*dense)[0].plain;
  EXPECT_DOUBLE_EQ(sensitivitiesOf(*mixture)[0].plain, whole / 2);
  EXPECT_DOUBLE_EQ(sensitivitiesOf(*mixture)[1].plain, whole / 2);
}

TEST(Sensitivity, ThePredictedKlIsTheLossButNoExpertOrUncalibratedTensorIsFree) {
  const Shape shape = {32, 32};
  const std::string layer = "model.layers.0.";
  const auto diagonal = [&](const char* name, float value) {
    return floats(layer + name, {1, 32}, column(value, value));
  };
  const ModelPointer model = Calibrator().withFisher(
      modelWith({{layer + "mlp.experts.0.up_proj.weight", shape},
                 {layer + "mlp.experts.1.up_proj.weight", shape},
                 {layer + "self_attn.v_proj.weight", shape}}),
      {diagonal("mlp.experts.0.up_proj.weight", 8), diagonal("mlp.experts.1.up_proj.weight", 0)});
  Task task;
  const auto results = Quantizer({DeviceChoice::Cpu}).analyze(model, {parseChoice("int4")}, task);
  const std::vector<Sensitivity> sensitivities = sensitivitiesOf(*model);
  EXPECT_EQ(lossOf(*results[0], sensitivities), results[0]->predictedKl.value());
  EXPECT_DOUBLE_EQ(lossOf(*results[1], sensitivities), results[1]->statistics.errorSquares);
  EXPECT_GT(lossOf(*results[2], sensitivities), 0);
}

TEST(Sensitivity, OnlyADecodersEmbeddingServesAsItsHead) {
  const Sensitivity tied = sensitivityOf(*tiedDecoder(), kEmbedding);
  EXPECT_EQ(tied.logits, 64);
  EXPECT_DOUBLE_EQ(tied.inputSquares, (81 + 31) / (40.0 / 32));

  const auto untied = modelWith(
      {{kEmbedding, {64, 32}}, {"lm_head.weight", {64, 32}}, {"model.norm.weight", {32}}});
  EXPECT_EQ(sensitivityOf(*untied, kEmbedding).logits, 0);
  EXPECT_EQ(sensitivityOf(*untied, "lm_head.weight").logits, 64);
  EXPECT_EQ(sensitivitiesOf(*modelWith({{"word_embeddings.weight", {64, 32}}}))[0].logits, 0);
}

TEST(Sensitivity, AnEmbeddingThatTakesTheHeadsEntryIsTheHead) {
  const auto t5 = modelWith({{"shared.weight", {64, 32}}});
  const auto calibrated = Calibrator()(t5, asImatrix({{"lm_head.weight", column(7, 8)}}));
  EXPECT_EQ(sensitivityOf(*calibrated, "shared.weight").logits, 64);
}

TEST(Sensitivity, OfSeveralEmbeddingsOneTakesTheHeadsEntryAndIsTheHead) {
  constexpr auto kEncoders = "encoder.embed_tokens.weight";
  constexpr auto kDecoders = "decoder.embed_tokens.weight";
  constexpr auto kShared = "shared.weight";
  constexpr auto kHead = "lm_head.weight";
  struct Case {
    std::vector<const char*> tensors;
    const char* entry;
    std::string_view head;
  };
  for (const auto& [names, entry, head] :
       std::vector<Case>{{{kShared, kEncoders, kDecoders}, kHead, kDecoders},
                         {{kDecoders, kEncoders, kShared}, "output.weight", kDecoders},
                         {{kShared, kEncoders, kDecoders}, kShared, kShared},
                         {{kShared, kEncoders}, kHead, kShared},
                         {{kEmbedding, "audio.embed_tokens.weight"}, kHead, kEmbedding},
                         {{kEmbedding, "mtp.lm_head.weight"}, "output.weight", kEmbedding},
                         {{kShared, kHead, kEncoders, kDecoders}, kHead, kHead}}) {
    std::vector<MemoryTensor> tensors;
    tensors.reserve(names.size());
    for (const char* name : names) {
      tensors.push_back(floats(name, {64, 32}, normalFloats({64, 32}, 1)));
    }
    const auto model =
        Calibrator()(makeMemoryModel(std::move(tensors)), asImatrix({{entry, column(7, 8)}}));
    for (const char* name : names) {
      SCOPED_TRACE(testing::Message() << name << " with an entry " << entry);
      EXPECT_EQ(model->calibrationOf(model->find(name).value()) != nullptr, name == head);
      EXPECT_EQ(sensitivityOf(*model, name).logits, name == head ? 64 : 0);
    }
  }
}

TEST(Sensitivity, AMassiveInputDoesNotMakeALayerLookHarmless) {
  constexpr auto kDown = "model.layers.0.mlp.down_proj.weight";
  const auto model = modelWith({{kDown, {8, 256}}});
  Quantizer quantizer({DeviceChoice::Cpu});
  const auto lossWith = [&](float peak) {
    std::vector<float> importance(256, 1);
    importance[5] = peak;
    const auto calibrated = Calibrator()(model, asImatrix({{kDown, importance}}));
    Task task;
    return lossOf(*quantizer.analyzeTensor(calibrated, 0, parseChoice("int4:search"), task),
                  sensitivitiesOf(*calibrated));
  };
  EXPECT_GT(lossWith(1e5), lossWith(1));
}

TEST(HeadInputs, AreTheLastLayersThroughTheFinalNorm) {
  // A stream whose mean squares are 16.5, 0.5, 0.5..., as the last layer's norm passes it on.
  const auto model = Calibrator()(tiedDecoder(), asImatrix({{kLastUp, column(16.5F / 4, 2)}}));
  const Calibration* head = calibrationOf(*model, kEmbedding);
  ASSERT_NE(head, nullptr);
  EXPECT_EQ(head->importance, column(9 * (0.75F * 16.5F + 0.25F), 0.75F * 0.5F + 0.25F));
  EXPECT_THAT(model->notices, Contains(HasSubstr("is estimated")));

  Task task;
  const auto results = Quantizer({DeviceChoice::Cpu}).analyze(model, {parseChoice("int4")}, task);
  EXPECT_EQ(totalsOf(*model, results).weighted.value().error,
            results[model->find(kLastUp).value()]->weighted.value().error);
}

TEST(HeadInputs, AreNotEstimatedAgainstTheFacts) {
  const Calibrator calibrate;
  const auto headWith = [&](const std::map<std::string, std::vector<float>>& entries) {
    const auto model = calibrate(tiedDecoder(), asImatrix(entries));
    return model->calibrations[model->find(kEmbedding).value()];
  };
  EXPECT_EQ(headWith({{kLastUp, column(400, 400)}}), nullptr) << "no normalized stream gives this";
  EXPECT_EQ(headWith({{"model.layers.0.mlp.up_proj.weight", column(4, 4)}}), nullptr);
  EXPECT_EQ(headWith({{kLastUp, column(4, 4)}, {"output.weight", column(7, 8)}})->importance,
            column(7, 8));
}

}  // namespace
}  // namespace quantscope::test
