#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "tests/kernels/cases.h"

namespace quantscope::test {
namespace {

double sqnrOf(const std::string& scheme, const Tensor& tensor) {
  return quantize(*makeCpuDevice(), scheme, tensor).statistics.sqnrDb().value();
}

TEST(Search, IsNeverWorseOnAnyInput) {
  const auto backend = makeCpuDevice();
  const std::vector<Tensor> tensors = tensorCases();
  for (const Scheme& scheme : schemeCases()) {
    // Two fitted codebooks are not comparable; each is checked against the usual one instead.
    const Flag flag = scheme.has(Flag::Fit) ? Flag::Fit : Flag::Search;
    if (!scheme.has(flag)) continue;
    Scheme plain = scheme;
    plain.set(flag, false);
    for (const Tensor& tensor : tensors) {
      EXPECT_LE(errorOf(tensor, quantize(*backend, scheme, tensor).decoded),
                errorOf(tensor, quantize(*backend, plain, tensor).decoded) * (1 + 1e-6))
          << toString(scheme) << " on " << tensor.name;
    }
  }
}

// A wider search finds a better scale for this block, which as a subnormal f16 is far worse.
TEST(Search, AWiderOneKeepsWhatTheNarrowerFound) {
  std::vector<float> values = {86, 93, 92, 87, 92, 90, 85, 94, 98, 90, 94, 92, 91, 99, 89, 94,
                               89, 89, 95, 89, 92, 91, 93, 90, 94, 90, 92, 91, 89, 88, 91, 85};
  for (float& value : values) value *= 0x1p-24F;
  const Tensor block("block", {1, 32}, values);
  EXPECT_GE(sqnrOf("iq4_nl:search", block), sqnrOf("iq4_nl", block));
}

TEST(Search, GainsForEveryScheme) {
  const Tensor tensor("weights", {128, 512}, studentValues(65536, 0.02F, 4));
  for (const SchemeType& type : schemeTable()) {
    if (std::ranges::count(type.flags, Flag::Search) == 0) continue;
    // One scale for the whole tensor may be the best already.
    const std::string name = type.name + (type.groupings.front() == Grouping::Tensor ? ":row" : "");
    EXPECT_GT(sqnrOf(name + ":search", tensor), sqnrOf(name, tensor)) << name;
  }
  EXPECT_GT(sqnrOf("int3:tensor:search", tensor), sqnrOf("int3:tensor", tensor) + 5);
  EXPECT_GT(sqnrOf("int3:row:asym:search", tensor), sqnrOf("int3:row:asym", tensor) + 1);
}

TEST(Search, SparesTheColumnsThatMatter) {
  const Tensor even("weights", {128, 512}, studentValues(65536, 0.02F, 5));
  Tensor weighted = even;
  weighted.importance = normalValues(512, 1, 6);
  for (float& value : weighted.importance) value = std::exp(2 * value);
  const auto backend = makeCpuDevice();
  for (const char* scheme :
       {"int4:search", "int3:asym:search", "int4:tensor:search", "kbit3:search:fit",
        "nf4:nested:search", "nvfp4:search", "fp8_e5m2:tile128:search", "q4_k", "q6_k", "iq4_nl",
        "uniquant4:search"}) {
    EXPECT_LT(errorOf(weighted, quantize(*backend, scheme, weighted).decoded),
              errorOf(weighted, quantize(*backend, scheme, even).decoded))
        << scheme;
  }
  weighted.importance[3] = -1;
  EXPECT_THROW(quantize(*backend, "q4_k", weighted), std::invalid_argument);
  weighted.importance.assign(511, 1);
  EXPECT_THROW(quantize(*backend, "q4_k", weighted), std::invalid_argument);
}

TEST(Search, LeavesAConstantOnlyTheErrorOfItsHalf) {
  const Tensor constant("constant", {2, 256}, std::vector(512, 0.37F));
  for (const char* scheme : {"q3_k", "q6_k", "iq4_xs"}) {
    EXPECT_GT(sqnrOf(scheme, constant), 66) << scheme;
  }
}

TEST(Search, TriesMoreUnderImportance) {
  const Tensor even("weights", {128, 512}, normalValues(65536, 0.02F, 5));
  Tensor weighted = even;
  weighted.importance.assign(512, 1);
  for (const char* scheme : {"q4_k", "q5_k", "q6_k", "iq4_xs", "int4:search", "kbit5:search"}) {
    EXPECT_GT(sqnrOf(scheme, weighted), sqnrOf(scheme, even)) << scheme;
  }
}

/// SQNR in dB on 2^22 normal and Student-t weights. Fewer weights than that vary by some 0.03 dB.
struct Mark {
  std::string scheme;
  double normal;
  double student;
};

TEST(Search, ReachesItsMarks) {
  const Tensor normal("normal", {512, 2048}, normalValues(1 << 20, 0.02F, 7));
  const Tensor student("student", {512, 2048}, studentValues(1 << 20, 0.02F, 8));
  // An exhaustive search of the scale byte, then with 25 rounds of Lloyd's method; and libggml
  // 0.12.
  const Mark marks[] = {{"kbit2:search", 9.79 - 0.05, 7.55 - 0.1},
                        {"kbit5:search", 27.95 - 0.05, 27.26 - 0.1},
                        {"kbit2:search:fit", 9.80 - 0.05, 8.13 - 0.1},
                        {"kbit4:search:fit", 22.28 - 0.05, 21.21 - 0.1},
                        {"q2_k", 10.55, 9.31},
                        {"q3_k", 16.42, 14.74},
                        {"q4_k", 22.93, 21.24},
                        {"q5_k", 28.85, 27.16},
                        {"q6_k", 35.02, 32.83},
                        {"iq4_nl", 22.37, 20.61},
                        {"iq4_xs", 22.30, 20.52}};
  for (const Mark& mark : marks) {
    EXPECT_GT(sqnrOf(mark.scheme, normal), mark.normal) << mark.scheme;
    EXPECT_GT(sqnrOf(mark.scheme, student), mark.student) << mark.scheme;
  }
  // That takes the room which its super-block's scale leaves.
  EXPECT_GT(sqnrOf("q6_k", normal), 35.02 + 0.5);
  EXPECT_GT(sqnrOf("q4_0:search", normal), sqnrOf("q4_0", normal) + 0.4);
}

TEST(Mixed, TakesTheCandidateWithLessErrorAndIntegersOnATie) {
  const auto chosen = [](const char* scheme, const std::vector<float>& values) {
    return toString(quantize(*makeCpuDevice(), scheme, {"weights", {16, 256}, values}).scheme);
  };
  std::vector<float> spiky = normalValues(4096, 1, 9);
  EXPECT_EQ(chosen("mixed_fp4", spiky), "int4:b64");
  EXPECT_EQ(chosen("mixed_fp8:search", spiky), "int8:b64:search:scale=f32");
  for (float& value : spiky) value = std::pow(value, 9.0F);
  for (std::size_t i = 0; i < spiky.size(); i += 64) spiky[i] = 1e7F;
  EXPECT_EQ(chosen("mixed_fp8", spiky), "fp8_e4m3:b64");
  EXPECT_EQ(chosen("mixed_fp4", std::vector(4096, 0.0F)), "int4:b64");
  for (std::size_t i = 0; i < spiky.size(); ++i) spiky[i] = i % 64 == 0 ? 3 : 1;
  EXPECT_EQ(chosen("mixed_fp4", spiky), "fp4:scale=f16");
}

}  // namespace
}  // namespace quantscope::test
