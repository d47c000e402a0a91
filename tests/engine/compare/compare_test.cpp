#include "engine/compare/compare.h"

#include <cmath>
#include <random>

#include "engine/analysis/fixed_results.h"
#include "engine/export/export.h"
#include "engine/session/open_model.h"
#include "kernels/families/trellis/trellis.h"
#include "tests/engine/calibration/calibration_files.h"
#include "tests/engine/readers/gguf/gguf_writer.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<float> noise(std::int64_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, 0.05F);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

/// The matrix whose row i is row `from[i]`.
std::vector<float> withRows(const std::vector<float>& values, const std::vector<int>& from) {
  const auto columns = std::ssize(values) / std::ssize(from);
  std::vector<float> moved;
  for (const int row : from) {
    moved.insert(moved.end(), values.begin() + row * columns, values.begin() + (row + 1) * columns);
  }
  return moved;
}

std::vector<float> transposed(const std::vector<float>& values, std::size_t rows) {
  const std::size_t columns = values.size() / rows;
  std::vector<float> turned(values.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    turned[i % columns * rows + i / columns] = values[i];
  return turned;
}

class Comparing : public testing::Test {
 protected:
  void compare(const ModelPointer& original, const ModelPointer& other) {
    model_ = compareModels(original, other, {}, task_);
    results_ = quantizer_.analyze(model_, {}, task_);
  }

  const TensorResult& resultOf(const std::string& name) const {
    return *results_.at(model_->find(name).value());
  }

  void expectAllTheSame() const {
    for (const ResultPointer& result : results_) {
      EXPECT_EQ(result->assignment.reason, "the same values, as float32")
          << model_->tensors()[result->tensor].name;
    }
  }

  std::vector<std::string> unmatched() const {
    std::vector<std::string> lines;
    for (const Unmatched& tensor : model_->fixed->unmatched) {
      lines.push_back(tensor.name + ": " + tensor.reason);
    }
    return lines;
  }

  Task task_;
  Quantizer quantizer_{{.choice = DeviceChoice::Cpu}};
  ModelPointer model_;
  std::vector<ResultPointer> results_;
};

TEST_F(Comparing, AnExportMeasuresAsItsAnalysisDidInEveryScheme) {
  const TemporaryFolder folder;
  // The first is cut into several pieces, and the second ends its rows in short blocks.
  const ModelPointer original =
      makeMemoryModel({floats("a.weight", {260, 512}, noise(std::int64_t{260} * 512)),
                       floats("b.weight", {37, 45}, noise(std::int64_t{37} * 45, 2))});
  std::vector<Scheme> schemes;
  for (const SchemeType& type : schemeTable()) schemes.push_back(defaultScheme(type));
  std::erase_if(schemes,
                [](const Scheme& slow) { return isTrellis(slow) && slow.type->bits != 5; });
  for (const char* text : {"int3:b128:asym", "int4:row", "int8:tensor", "nf4:nested", "kbit3:fit",
                           "fp8_e4m3:tile128"}) {
    schemes.push_back(parseScheme(text));
  }
  for (const Scheme& scheme : schemes) {
    SCOPED_TRACE(toString(scheme));
    const ExportPlan plan = exportModel(quantizer_, original, {.defaultScheme = scheme},
                                        {folder / "out.safetensors", "", true}, task_);
    compare(original, openModel(folder / "out.safetensors"));
    for (const ResultPointer& analysed : plan.results) {
      const TensorResult& compared = *results_.at(analysed->tensor);
      const Statistics& expected = analysed->statistics;
      const Statistics& actual = compared.statistics;
      EXPECT_EQ(compared.assignment.bytes, analysed->assignment.bytes);
      EXPECT_EQ(compared.profile->values, analysed->profile->values);
      EXPECT_NEAR(actual.errorSquares, expected.errorSquares, 1e-5 * expected.errorSquares);
      if (expected.errorSquares == 0) continue;
      EXPECT_EQ(compared.assignment.scheme.value().type, analysed->assignment.scheme.value().type);
      EXPECT_NEAR(actual.sqnrDb().value(), expected.sqnrDb().value(), 1e-4);
      EXPECT_EQ(actual.maxError, expected.maxError);
      EXPECT_EQ(actual.maxErrorAt, expected.maxErrorAt);
      EXPECT_EQ(actual.errors, expected.errors);
      EXPECT_EQ(actual.scales, expected.scales);
      EXPECT_EQ(actual.codeUse, expected.codeUse);
    }
  }
}

TEST_F(Comparing, PagesAndDecodedValuesComeFromTheOtherFile) {
  const ModelPointer other = openModel(dataPath("samples/gguf/q4_0.gguf"));
  const ModelPointer original = openModel(dataPath("samples/gguf/f32.gguf"));
  compare(original, other);
  const auto packed =
      std::ranges::find_if(other->tensors(), [](auto& info) { return info.packed.has_value(); });
  ASSERT_NE(packed, other->tensors().end());
  const TensorResult& result = resultOf(packed->name);
  const std::vector<float> originals = readWhole<float>(*original, packed->name);
  const std::vector<float> decoded = readWhole<float>(*other, packed->name);

  std::vector<std::byte> stored(36);
  other->readPlane(packed - other->tensors().begin(), 0, 18, stored);
  EXPECT_EQ(quantizer_.bytes(*model_, result, 0, {18, 54}, task_).bytes, stored);

  const WeightPage page = quantizer_.readings(*model_, result, {40, 41}, task_);
  EXPECT_EQ(page.originals.at(0), originals[40]);
  EXPECT_EQ(page.readings.at(0).decoded, decoded[40]);

  std::vector<float> streamed;
  quantizer_.reconstruct(model_, result, {5, 7}, task_, [&](Range, auto before, auto after) {
    streamed = {before[0], before[1], after[0], after[1]};
  });
  EXPECT_THAT(streamed, ElementsAre(originals[5], originals[6], decoded[5], decoded[6]));
}

TEST_F(Comparing, GivesTheFiguresOfAWorkedExample) {
  compare(makeMemoryModel({floats("w", {2, 2}, {3, 4, 0, -12}), floats("norm", {1}, {100})}),
          makeMemoryModel({floats("w", {2, 2}, {3, 3.5, 0, -13.2}), floats("norm", {1}, {100})}));
  const Totals totals = totalsOf(*model_, results_);
  EXPECT_NEAR(totals.statistics.sqnrDb().value(), 20, 1e-5);  // 169 / 1.69, without the norm.
  EXPECT_EQ(totals.statistics.maxErrorAt, 3);
  EXPECT_EQ(totals.quantizedTensors, 1);
}

TEST_F(Comparing, WeighsTheErrorByAnImportanceMatrix) {
  const TemporaryFolder folder;
  writeFile(folder / "imatrix.dat", asImatrix({{"fc.weight", {1, 4}}}));
  model_ = compareModels(makeMemoryModel({floats("fc.weight", {2, 2}, {1, 2, 3, 4})}),
                         makeMemoryModel({floats("fc.weight", {2, 2}, {2, 2, 3, 6})}),
                         {.imatrix = folder / "imatrix.dat"}, task_);
  const ErrorSums sums = quantizer_.analyze(model_, {}, task_).at(0)->weighted.value();
  EXPECT_NEAR(sums.error / sums.signal, (1 + 4 * 4.0) / (1 + 9 + 4 * (4 + 16)), 1e-6);
}

TEST_F(Comparing, ListsWhatItCannotMatch) {
  const std::vector<float> four = noise(4);
  compare(
      makeMemoryModel({floats("both", {4}, four), floats("mine", {4}, four),
                       floats("reshaped", {4}, four), floats("retyped", {4}, four)}),
      makeMemoryModel({floats("both", {1, 4}, four), floats("theirs", {4}, four),
                       floats("reshaped", {2, 2}, four),
                       memoryTensor("retyped", DataType::I8, {4}, std::vector<std::int8_t>(4))}));
  EXPECT_EQ(results_.size(), 1);
  EXPECT_THAT(unmatched(),
              ElementsAre("mine: not in the other file", "reshaped: the other file has it as 2 × 2",
                          "retyped: float32 cannot be compared with the other file's int8",
                          "theirs: not in the original"));
}

TEST_F(Comparing, CountsWhatItCannotDecodeAndGivesNoOverallError) {
  const TemporaryFolder folder;
  const std::vector<float> weights = noise(1024);
  const auto original = makeMemoryModel(
      {floats("a.weight", {4, 256}, weights), floats("b.weight", {4, 256}, weights)});
  constexpr std::uint32_t kQ8 = 8;
  constexpr std::uint32_t kQ8K = 15;
  writeFile(folder / "m.gguf", GgufWriter()
                                   .tensor("a.weight", {256, 4}, kQ8, std::string(1088, '\1'))
                                   .tensor("b.weight", {256, 4}, kQ8K, std::string(1168, '\1'))
                                   .bytes());
  compare(original, openModel(folder / "m.gguf"));
  const Totals totals = totalsOf(*model_, results_);
  EXPECT_EQ(totals.originalBytes, 8192);
  EXPECT_EQ(totals.bytes, 1088 + 1168);
  EXPECT_EQ(totals.bitsPerWeight, (8.5 + 9.125) / 2);
  EXPECT_EQ(totals.unmeasuredTensors, 1);
  EXPECT_THAT(model_->notices, ElementsAre(HasSubstr("no overall error")));
}

TEST_F(Comparing, MeasuresAHeadThatTheOriginalTiesToItsEmbedding) {
  const std::vector<float> weights = noise(1024);
  compare(makeMemoryModel({floats("token_embd.weight", {4, 256}, weights)}),
          makeMemoryModel({floats("token_embd.weight", {4, 256}, weights),
                           floats("output.weight", {4, 256}, weights)}));
  ASSERT_EQ(results_.size(), 2);
  expectAllTheSame();
  EXPECT_EQ(totalsOf(*model_, results_).unmeasuredTensors, 0);
}

TEST_F(Comparing, RefusesModelsWithNothingInCommon) {
  EXPECT_THAT(fileErrorOf([&] {
                compare(makeMemoryModel({floats("a", {1}, {1})}),
                        makeMemoryModel({floats("b", {1}, {1})}));
              }),
              HasSubstr("has no tensor in common"));
}

TEST_F(Comparing, SeesThroughAPrefixButDoesNotGuess) {
  const std::vector<float> four = noise(4);
  compare(makeMemoryModel({floats("h.0.w", {4}, four), floats("x.w", {4}, four)}),
          makeMemoryModel({floats("transformer.h.0.w", {4}, four), floats("left.x.w", {4}, four),
                           floats("right.x.w", {4}, four)}));
  EXPECT_EQ(model_->tensors().at(0).exportName, "transformer.h.0.w");
  EXPECT_EQ(unmatched().size(), 3);
}

TEST_F(Comparing, TurnsTransposedMatricesAndOnlyThose) {
  const std::vector<float> wide = noise(std::int64_t{16} * 48);
  const std::vector<float> square = noise(std::int64_t{16} * 16, 2);
  compare(makeMemoryModel({floats("wide", {16, 48}, wide), floats("turned", {16, 16}, square),
                           floats("straight", {16, 16}, square)}),
          makeMemoryModel({floats("wide", {48, 16}, transposed(wide, 16)),
                           floats("turned", {16, 16}, transposed(square, 16)),
                           floats("straight", {16, 16}, square)}));
  ASSERT_EQ(results_.size(), 3);
  expectAllTheSame();
}

TEST_F(Comparing, FollowsTheRowOrderOfLlamaInBothDirections) {
  const std::vector<float> weights = noise(std::int64_t{12} * 5);
  const auto layer = [](const char* name) {
    return "model.layers.0.self_attn." + std::string(name);
  };
  const ModelPointer source = makeMemoryModel({floats(layer("q_proj.weight"), {12, 5}, weights),
                                               floats(layer("k_proj.weight"), {12, 5}, weights),
                                               floats(layer("v_proj.weight"), {12, 5}, weights)});
  const ModelPointer gguf =
      makeMemoryModel({floats("blk.0.attn_q.weight", {12, 5},
                              withRows(weights, {0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11})),
                       floats("blk.0.attn_k.weight", {12, 5},
                              withRows(weights, {0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11})),
                       floats("blk.0.attn_v.weight", {12, 5}, weights)},
                      {{"general.architecture", "llama"},
                       {"llama.attention.head_count", "2"},
                       {"llama.attention.head_count_kv", "1"}});
  for (const auto& [original, other] : {std::pair{source, gguf}, {gguf, source}}) {
    compare(original, other);
    ASSERT_EQ(results_.size(), 3);
    expectAllTheSame();
  }
}

TEST_F(Comparing, WarnsOfStrangersAndOfValuesThatAreNotFinite) {
  compare(makeMemoryModel({floats("stranger", {8, 64}, noise(512)), floats("lost", {3}, {1, 2, 4}),
                           floats("mask", {2}, {0, -INFINITY})}),
          makeMemoryModel({floats("stranger", {8, 64}, noise(512, 2)),
                           floats("lost", {3}, {1, NAN, 5}), floats("mask", {2}, {0, -INFINITY})}));
  EXPECT_THAT(resultOf("stranger").warnings, ElementsAre(HasSubstr("hardly resemble")));
  EXPECT_THAT(resultOf("lost").warnings, ElementsAre(HasSubstr("1 value is NaN or infinite")));
  EXPECT_EQ(resultOf("lost").statistics.mse(), 0.5);
  EXPECT_THAT(resultOf("mask").warnings, testing::IsEmpty());
  EXPECT_FALSE(resultOf("mask").assignment.scheme);
}

TEST_F(Comparing, ShowsATypeThatIsNoSchemeUnderItsOwnName) {
  compare(makeMemoryModel({floats("w", {2}, {1.0625F, 2})}),
          makeMemoryModel(
              {memoryTensor("w", DataType::F8E4M3, {2}, std::vector<std::uint8_t>{0x38, 0x40})}));
  const TensorResult& result = resultOf("w");
  EXPECT_EQ(toString(result.assignment.scheme), "float8_e4m3fn");
  EXPECT_EQ(result.bitsPerWeight, 8);
  EXPECT_EQ(result.statistics.maxError, 0.0625);
  EXPECT_EQ(quantizer_.readings(*model_, result, {1, 2}, task_).readings.at(0).decoded, 2);
}

TEST_F(Comparing, EverySampleEqualsItself) {
  for (const char* folder : {"awkward", "gguf", "keras", "safetensors", "xgboost"}) {
    for (const auto& entry : std::filesystem::directory_iterator(dataPath("samples") / folder)) {
      SCOPED_TRACE(entry.path());
      const ModelPointer sample = openModel(entry.path());
      if (sample->tensors().empty()) continue;
      compare(sample, sample);
      for (const ResultPointer& result : results_) {
        EXPECT_EQ(result->statistics.errorSquares, 0);
        EXPECT_THAT(result->warnings, testing::IsEmpty());
      }
    }
  }
}

}  // namespace
}  // namespace quantscope::test
