#include <gmock/gmock.h>

#include <cmath>

#include "engine/analysis/alignment.h"
#include "engine/analysis/meters/error_accumulator.h"
#include "engine/analysis/meters/measure.h"
#include "engine/analysis/quantizer.h"
#include "engine/io/memory_source.h"
#include "engine/model/turn.h"
#include "tests/engine/calibration/calibration_files.h"

namespace quantscope::test {
namespace {

/// They cut every tensor into many chunks, and keep few samples on the device.
constexpr WorkLimits kStreamingBudgets = {1 << 14, 0, 8192, 4096, 900, 700, 1 << 24};

struct Layer {
  std::string name;
  Shape shape;
  std::vector<std::int64_t> tokens;  ///< For each expert.
  bool inputsFirst = false;

  std::int64_t inputs() const { return shape[shape.size() - (inputsFirst ? 2 : 1)]; }
  std::int64_t outputs() const { return shape[shape.size() - (inputsFirst ? 1 : 2)]; }
  std::int64_t rows() const { return std::reduce(tokens.begin(), tokens.end()); }

  /// Inputs differ in size, and differently for each expert, and have a common part.
  std::vector<float> samples() const {
    std::vector<float> values = normalFloats({rows(), inputs()}, 9);
    float* value = values.data();
    for (std::size_t expert = 0; expert < tokens.size(); ++expert) {
      for (std::int64_t i = 0; i < tokens[expert] * inputs(); ++i, ++value) {
        *value = (*value + 1) * ((i % inputs() + expert) % 8 == 0 ? 20.0F : 1.0F);
      }
    }
    return values;
  }
};

const std::vector<Layer>& layers() {
  static const std::vector<Layer> all = {{"a.weight", {6, 256}, {20}},
                                         {"b.weight", {9, 33}, {1030}},
                                         {"c.experts", {4, 3, 256}, {5, 0, 17, 1}},
                                         {"d.experts", {3, 5, 37}, {7, 2, 4}},
                                         {"e.c_fc.weight", {24, 40}, {12}, true},
                                         {"f.down_proj", {2, 8, 32}, {3, 9}, true},
                                         {"f.gate_up_proj", {2, 32, 16}, {3, 9}, true}};
  return all;
}

/// By loops in double precision.
std::vector<ExpertErrors> expectedErrors(const Layer& layer, std::span<const float> weights,
                                         std::span<const float> decoded) {
  const std::vector<float> samples = layer.samples();
  const auto [inputs, outputs] = std::pair(layer.inputs(), layer.outputs());
  const double perToken = 1 / static_cast<double>(layer.rows());
  std::vector<ExpertErrors> experts;
  const float* row = samples.data();
  for (const std::int64_t tokens : layer.tokens) {
    const std::int64_t first = std::ssize(experts) * inputs * outputs;
    ErrorSums weighted;
    ErrorSums output;
    for (std::int64_t token = 0; token < tokens; ++token, row += inputs) {
      for (std::int64_t n = 0; n < outputs; ++n) {
        double error = 0;
        double signal = 0;
        for (std::int64_t d = 0; d < inputs; ++d) {
          const std::int64_t at = first + (layer.inputsFirst ? d * outputs + n : n * inputs + d);
          const double whole = static_cast<double>(row[d]) * weights[at];
          const double lost = whole - static_cast<double>(row[d]) * decoded[at];
          error += lost;
          signal += whole;
          weighted += {lost * lost * perToken, whole * whole * perToken};
        }
        output += {error * error * perToken, signal * signal * perToken};
      }
    }
    experts.push_back({weighted, output});
  }
  return experts;
}

void expectNear(const ErrorSums& actual, const ErrorSums& expected, double tolerance) {
  EXPECT_NEAR(actual.error, expected.error, tolerance * expected.error);
  EXPECT_NEAR(actual.signal, expected.signal, tolerance * expected.signal);
}

void expectErrors(const TensorResult& result, const std::vector<ExpertErrors>& experts,
                  double outputTolerance) {
  ErrorSums weighted;
  ErrorSums output;
  ASSERT_EQ(result.experts.size(), experts.size() > 1 ? experts.size() : 0);
  for (std::size_t i = 0; i < experts.size(); ++i) {
    weighted += experts[i].weighted;
    output += *experts[i].output;
    if (result.experts.empty()) continue;
    expectNear(result.experts[i].weighted, experts[i].weighted, 1e-5);
    expectNear(result.experts[i].output.value(), *experts[i].output, outputTolerance);
  }
  expectNear(result.weighted.value(), weighted, 1e-5);
  expectNear(result.output.value(), output, outputTolerance);
}

class CalibratedErrors : public testing::TestWithParam<DeviceChoice> {
 protected:
  void SetUp() override {
    try {
      roomy_.emplace(DeviceOptions{GetParam(), 2});
    } catch (const DeviceError& error) {
      ASSERT_EQ(std::getenv("QUANTSCOPE_REQUIRE_GPU"), nullptr) << error.what();
      GTEST_SKIP() << error.what();
    }
    cramped_.emplace(
        DeviceOptions{GetParam(), 1},
        DeviceSetup{.limitsFor = [](const Backend&, int) { return kStreamingBudgets; }});
    std::map<std::string, Shape> shapes = {{"z.weight", {40, 64}}};
    std::vector<MemoryTensor> samples;
    for (const Layer& layer : layers()) {
      shapes[layer.name] = layer.shape;
      samples.push_back(floats(layer.name, {layer.rows(), layer.inputs()}, layer.samples()));
      if (layer.tokens.size() > 1) samples.push_back(batchSizes(layer.name, layer.tokens));
    }
    plain_ = modelWith(shapes);
    // In their stored order, as Uni-Quant's schemes and comparisons meet them.
    turned_ = calibrate_(plain_, "", asSafetensors(samples));
    model_ = unaligned(turned_);
  }

  std::vector<ResultPointer> analyze(Quantizer& quantizer, const ModelPointer& model,
                                     const char* scheme) {
    return quantizer.analyze(model, {parseChoice(scheme), {}, true}, task_);
  }

  std::vector<float> decoded(Quantizer& quantizer, const ModelPointer& model,
                             const TensorResult& result) {
    std::vector<float> all;
    quantizer.reconstruct(
        model, result, {0, result.assignment.matrix.size()}, task_,
        [&](Range, auto, auto values) { all.insert(all.end(), values.begin(), values.end()); });
    return all;
  }

  std::vector<ExpertErrors> expected(std::size_t layer, std::span<const float> values) {
    return expectedErrors(layers()[layer], readWhole<float>(*plain_, layers()[layer].name), values);
  }

  /// Of the squares, so 1% of the norms.
  double outputTolerance() const { return GetParam() == DeviceChoice::Cuda ? 0.02 : 1e-4; }

  Calibrator calibrate_;
  Task task_;
  ModelPointer plain_;
  ModelPointer model_;
  ModelPointer turned_;
  std::optional<Quantizer> roomy_;
  std::optional<Quantizer> cramped_;
};

TEST_P(CalibratedErrors, AgreeWithDoublePrecisionHoweverTensorsAreCut) {
  for (const char* scheme : {"int4", "q4_k", "nf4:search", "nf4:nested", "kbit3:fit", "f16",
                             "int3:tensor:search", "fp8_e4m3:tile128:search", "int3:row:search"}) {
    const auto whole = analyze(*roomy_, model_, scheme);
    const auto cut = analyze(*cramped_, model_, scheme);
    for (std::size_t i = 0; i < layers().size(); ++i) {
      SCOPED_TRACE(scheme + (" " + layers()[i].name));
      const std::vector<float> values = decoded(*roomy_, model_, *whole[i]);
      EXPECT_TRUE(values == decoded(*cramped_, model_, *cut[i]));
      const std::vector<ExpertErrors> experts = expected(i, values);
      expectErrors(*whole[i], experts, outputTolerance());
      expectErrors(*cut[i], experts, outputTolerance());

      const Range some{100, std::ssize(values) - 3};
      const WeightPage page = roomy_->readings(*model_, *whole[i], some, task_);
      EXPECT_TRUE(std::ranges::equal(page.readings, std::span(values).subspan(100, some.size()), {},
                                     &Reading::decoded));
    }
    EXPECT_FALSE(whole.back()->weighted || whole.back()->output);
  }
}

TEST_P(CalibratedErrors, AgreeWithDoublePrecisionOnTurnedTensors) {
  const auto results = analyze(*roomy_, turned_, "int3:b8:search");
  for (std::size_t i = 0; i < layers().size(); ++i) {
    const TensorInfo& tensor = turned_->tensors()[i];
    SCOPED_TRACE(tensor.name);
    EXPECT_EQ(tensor.turned, layers()[i].inputsFirst);
    const std::vector<float> values = decoded(*roomy_, turned_, *results[i]);
    const auto bytes = std::as_bytes(std::span(values));
    const Extent stored = inSourceOrder(tensor, inMemory(std::vector(bytes.begin(), bytes.end())));
    expectErrors(*results[i], expected(i, elementsOf<float>(stored, 0, tensor.elements())),
                 outputTolerance());
  }
}

TEST_P(CalibratedErrors, ImportanceSteersEverySearchOfEveryExpert) {
  const auto weightedError = [&](const ModelPointer& model, const char* scheme, std::size_t layer) {
    const ResultPointer result = analyze(*roomy_, model, scheme)[layer];
    std::vector<double> errors;
    for (const ExpertErrors& expert : expected(layer, decoded(*roomy_, model, *result))) {
      if (expert.weighted.signal > 0) errors.push_back(expert.weighted.error);
    }
    return errors;
  };
  const std::pair<const char*, std::size_t> cases[] = {{"q4_k", 0},
                                                       {"q3_k", 2},
                                                       {"iq4_xs", 2},
                                                       {"int4:search", 2},
                                                       {"nf4:search", 3},
                                                       {"nf4:search", 4},
                                                       {"kbit3:fit", 0},
                                                       {"kbit3:fit", 4},
                                                       {"int3:tensor:search", 1},
                                                       {"int3:tensor:search", 4}};
  for (const auto& [scheme, layer] : cases) {
    EXPECT_THAT(weightedError(model_, scheme, layer),
                testing::Pointwise(testing::Lt(), weightedError(plain_, scheme, layer)))
        << scheme << " " << layers()[layer].name;
  }
  EXPECT_EQ(weightedError(model_, "q4_0", 2), weightedError(plain_, "q4_0", 2));
}

TEST_P(CalibratedErrors, AddUpInTotalsAndFromStreamedValues) {
  const auto results = analyze(*roomy_, model_, "int4");
  ErrorSums output;
  for (std::size_t i = 0; i < layers().size(); ++i) {
    output += results[i]->output.value();
    const std::vector<float> weights = readWhole<float>(*plain_, layers()[i].name);
    const std::vector<float> values = decoded(*roomy_, model_, *results[i]);
    ErrorAccumulator accumulator(*model_->calibrationOf(i), false);
    accumulator.add(std::span(weights).first(101), std::span(values).first(101));
    accumulator.add(std::span(weights).subspan(101), std::span(values).subspan(101));
    TensorResult streamed;
    accumulator.finish(streamed);
    expectErrors(streamed, expected(i, values), 1e-4);
  }
  const Totals totals = totalsOf(*model_, results);
  expectNear(totals.output.value(), output, 1e-12);
  EXPECT_EQ(measureOf(*model_), Measure::Output);
  EXPECT_EQ(measureOf(totals), Measure::Output);
  EXPECT_EQ(measureOf(*plain_), Measure::Weight);
}

TEST_P(CalibratedErrors, PredictedKlAgreesWithDoublePrecisionForEachExpert) {
  const auto fisherAt = [](std::int64_t index) {
    return 1e-6F * static_cast<float>(1 + index % 7);
  };
  std::vector<MemoryTensor> diagonals;
  for (const Layer& layer : layers()) {
    std::vector<float> fisher(layer.tokens.size() * layer.inputs());
    for (std::int64_t i = 0; i < std::ssize(fisher); ++i) fisher[i] = fisherAt(i);
    diagonals.push_back(floats(layer.name, {std::ssize(layer.tokens), layer.inputs()}, fisher));
  }
  const ModelPointer turned = calibrate_.withFisher(plain_, diagonals);
  for (const auto& [quantizer, model] :
       {std::pair(&*roomy_, turned), {&*cramped_, unaligned(turned)}}) {
    const auto results = analyze(*quantizer, model, "int3:b8");
    double total = 0;
    for (std::size_t i = 0; i < layers().size(); ++i) {
      const Layer& layer = layers()[i];
      const std::vector<float> weights = readWhole<float>(*model, layer.name);
      const std::vector<float> values = decoded(*quantizer, model, *results[i]);
      const std::int64_t run = layer.inputsFirst && model != turned ? layer.outputs() : 1;
      std::vector<double> experts(layer.tokens.size());
      for (std::int64_t at = 0; at < std::ssize(weights); ++at) {
        const std::int64_t expert = at / (layer.inputs() * layer.outputs());
        experts[expert] += fisherAt(expert * layer.inputs() + at / run % layer.inputs()) *
                           std::pow(weights[at] - values[at], 2);
      }
      const double sum = std::reduce(experts.begin(), experts.end());
      EXPECT_NEAR(results[i]->predictedKl.value(), sum, 1e-5 * sum) << layer.name;
      for (std::size_t expert = 0; expert < results[i]->experts.size(); ++expert) {
        EXPECT_NEAR(results[i]->experts[expert].predictedKl.value(), experts[expert], 1e-5 * sum);
      }
      total += sum;
    }
    EXPECT_FALSE(results.back()->predictedKl);
    EXPECT_NEAR(totalsOf(*model, results).predictedKl.value(), total, 1e-5 * total);
  }
  EXPECT_EQ(measureOf(*turned), Measure::Divergence);
  EXPECT_FALSE(analyze(*roomy_, model_, "int4").front()->predictedKl);
}

TEST_P(CalibratedErrors, ACalibrationLeavesTheWeightsWhereTheyAre) {
  const ModelPointer before = prepare(plain_, {}, task_);
  EXPECT_EQ(
      calibrate_.withFisher(before, {floats("a.weight", {1, 256}, std::vector(256, 1.0F))})->id(),
      before->id());
}

TEST_P(CalibratedErrors, AnErrorThatMovesAllLogitsAlikePredictsNothing) {
  // Beside the peak of each row, int2 rounds the other two weights to zero.
  constexpr std::int64_t kRows = 1024;
  std::vector<float> weights(kRows * 32);
  for (std::int64_t row = 0; row < kRows; ++row) {
    weights[row * 32] = -8;
    weights[row * 32 + 1] = 1;
    weights[row * 32 + 2] = row % 2 == 0 ? 0.5F : -0.5F;
  }
  std::vector<MemoryTensor> tensors;
  std::vector<MemoryTensor> diagonals;
  for (const char* name : {"lm_head.weight", "model.layers.0.mlp.up_proj.weight"}) {
    tensors.push_back(floats(name, {kRows, 32}, weights));
    diagonals.push_back(floats(name, {1, 32}, std::vector(32, 1.0F)));
  }
  const ModelPointer model = calibrate_.withFisher(makeMemoryModel(tensors), diagonals);
  for (Quantizer* quantizer : {&*roomy_, &*cramped_}) {
    const auto results = analyze(*quantizer, model, "int2");
    EXPECT_NEAR(results[0]->predictedKl.value(), kRows * 0.25, 1e-2);
    EXPECT_NEAR(results[1]->predictedKl.value(), kRows * 1.25, 1e-2);
  }
}

TEST_P(CalibratedErrors, OutputsBeyondFloatsGiveAWarningAndNoFigure) {
  std::vector<float> weights = normalFloats({8, 32}, 1);
  for (float& weight : weights) weight *= 1e30F;
  const Calibrator calibrate;
  const auto model = calibrate(makeMemoryModel({floats("w", {8, 32}, weights)}), "",
                               asSafetensors({floats("w", {1, 32}, std::vector(32, 1e14F))}));
  const ResultPointer result = analyze(*roomy_, model, "nf4").front();
  EXPECT_FALSE(result->output);
  EXPECT_THAT(result->warnings, testing::Contains(testing::HasSubstr("overflow")));
}

INSTANTIATE_TEST_SUITE_P(, CalibratedErrors, testing::Values(DeviceChoice::Cpu, DeviceChoice::Cuda),
                         [](const auto& device) {
                           return device.param == DeviceChoice::Cpu ? "cpu" : "cuda";
                         });

}  // namespace
}  // namespace quantscope::test
