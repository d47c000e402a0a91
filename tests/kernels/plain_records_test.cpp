// ggml's q1_0, tq1_0, tq2_0 and NVFP4. The tests that loop over all schemes cover the rest.

#include <algorithm>
#include <cmath>

#include "kernels/codec/record_codes.h"
#include "tests/kernels/harness.h"

namespace quantscope::test {
namespace {

class PlainRecords : public OnBackend {};
QUANTSCOPE_ON_EVERY_BACKEND(PlainRecords);

TEST_P(PlainRecords, DecodeAnyBytesAsLibggmlDoes) {
  for (const std::string scheme : {"q1_0", "tq1_0", "tq2_0", "nvfp4_gguf"}) {
    const std::vector<float> ours =
        decode(backend(), parseScheme(scheme), {4, 512}, {goldenBytes(scheme + ".random.packed")});
    EXPECT_TRUE(ours == goldenFloats(scheme + ".random.decoded")) << scheme;
  }
}

TEST_P(PlainRecords, HoldATernaryOrBinaryModelExactly) {
  // The rows differ in their share of zeros, and the last has no positive weight.
  std::vector<float> ternary = normalValues(4L * 512, 1, 3);
  std::vector<float> binary = ternary;
  for (std::size_t i = 0; i < ternary.size(); ++i) {
    const std::size_t row = i / 512;
    binary[i] = std::copysign(0.0371F, row == 3 ? -1 : binary[i]);
    ternary[i] = std::abs(ternary[i]) < 0.7F * static_cast<float>(row) ? 0 : binary[i];
  }
  for (const FloatType type : {FloatType::F16, FloatType::BF16}) {
    for (const std::string scheme : {"q1_0", "tq1_0", "tq2_0", "tq2_0:search"}) {
      Tensor tensor("trained", {4, 512}, scheme == "q1_0" ? binary : ternary, type);
      tensor.importance = normalValues(512, 1, 4);
      for (float& importance : tensor.importance) importance = std::max(importance, 0.0F);
      const Outcome outcome = quantize(backend(), scheme, tensor);
      EXPECT_TRUE(outcome.decoded == tensor.values) << scheme;
      // Such a model suits even a runtime that knows only three codes.
      if (scheme.starts_with("tq2")) {
        EXPECT_EQ(outcome.statistics.codeUse.at(3), 0);
      }
    }
  }
}

TEST_P(PlainRecords, ReachTheBestScalarQuantizersOfNormalWeights) {
  // Max (1960) gives 4.40 and 7.21 dB for two and three levels. libggml has 1.9 dB for the ternary.
  const Tensor normal("normal", {32, 512}, normalValues(32L * 512, 0.02F, 5));
  const auto sqnr = [&](const char* scheme) {
    return quantize(backend(), scheme, normal).statistics.sqnrDb().value();
  };
  EXPECT_GT(sqnr("q1_0"), 4.35);
  EXPECT_GT(sqnr("tq1_0"), 7.15);
  EXPECT_GT(sqnr("tq2_0"), 8.5);
  EXPECT_GT(sqnr("nvfp4_gguf:scaled"), sqnr("nvfp4"));
  EXPECT_GT(sqnr("nvfp4_gguf"), 20);
}

TEST(Digits, SurviveEveryByteAndEveryChange) {
  for (std::uint32_t number = 0; number < 243; ++number) {
    const std::uint32_t byte = byteOfDigits(number);
    for (std::uint32_t digit = 0, worth = 81; digit < kDigitsPerByte; ++digit, worth /= 3) {
      ASSERT_EQ(digitOf(byte, digit), number / worth % 3);
      ASSERT_EQ(withDigit(byte, digit, 0), byteOfDigits(number - number / worth % 3 * worth));
    }
  }
}

}  // namespace
}  // namespace quantscope::test
