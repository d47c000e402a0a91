#include <gmock/gmock.h>

#include <cstring>

#include "kernels/schemes/codebook.h"
#include "tests/kernels/harness.h"

namespace quantscope::test {
namespace {

class Kbit : public OnBackend {
 protected:
  Outcome oneBlock(const char* scheme, float largest) {
    std::vector<float> values(32, largest / 4);
    values[9] = -largest;
    return quantize(backend(), scheme, {"block", {32}, values});
  }
};
QUANTSCOPE_ON_EVERY_BACKEND(Kbit);

TEST_P(Kbit, GivesTheOriginalEncodersBytesAndValues) {
  for (const int bits : {2, 3, 4, 5}) {
    const std::string scheme = "kbit" + std::to_string(bits);
    EXPECT_THAT(goldenFloats(scheme + ".codebook"),
                testing::ElementsAreArray(levelsOf(parseScheme(scheme))));
    for (const char* input : {"matrix", "ragged"}) {
      const std::string key = scheme + "." + input;
      SCOPED_TRACE(key);
      Outcome outcome = quantize(backend(), scheme, goldenInput(input));
      // The original allocates one block more than it uses.
      outcome.planes[0].resize(outcome.planes[0].size() + std::size_t{4} * bits);
      outcome.planes[1].push_back(0);
      EXPECT_EQ(outcome.planes[0], goldenBytes(key + ".packed"));
      EXPECT_EQ(outcome.planes[1], goldenBytes(key + ".absmax_e4m4"));
      EXPECT_EQ(outcome.decoded, goldenFloats(key + ".decoded"));
    }
  }
}

TEST_P(Kbit, WideScalesKeepTheCodes) {
  for (const std::string scheme : {"kbit2", "kbit3", "kbit4", "kbit5"}) {
    for (const char* input : {"matrix", "ragged"}) {
      Outcome outcome = quantize(backend(), scheme + ":scale=f32", goldenInput(input));
      outcome.planes[1].resize(outcome.planes[1].size() + 4);
      EXPECT_EQ(outcome.planes[1], goldenBytes(scheme + "." + input + ".absmax_f32"));
      EXPECT_EQ(outcome.planes[0], quantize(backend(), scheme, goldenInput(input)).planes[0]);
    }
  }
}

TEST_P(Kbit, TilesHoldTheSameBlocksInTheMatrixKernelsOrder) {
  constexpr std::size_t kRows = 256;
  const Tensor tensor("weights", {kRows, 96}, normalValues(kRows * 96, 0.02F, 1));
  const Outcome flat = quantize(backend(), "kbit3", tensor);
  std::vector<Bytes> expected = {Bytes(kRows * 4 * 12), Bytes(kRows * 4)};
  for (std::size_t block = 0; block < kRows * 3; ++block) {
    const std::size_t row = block / 3;
    const std::size_t tile = block % 3 / 2 * (kRows / 128) + row / 128;
    const std::size_t slot = tile * 256 + row % 128 * 2 + block % 3 % 2;
    std::memcpy(&expected[0][slot * 12], &flat.planes[0][block * 12], 12);
    expected[1][slot] = flat.planes[1][block];
  }
  EXPECT_TRUE(quantize(backend(), "kbit3:tiled", tensor).planes == expected);
}

TEST_P(Kbit, TakesTheUsersLevelsInAnyOrderAndStoresThem) {
  const Outcome outcome =
      quantize(backend(), "kbit2:levels=1,0,-1,0.5", {"row", {4}, {2, 0.4F, -1, 1.5F}});
  // Both -1 and 1.5 lie halfway between two levels, and get the lower code.
  EXPECT_THAT(outcome.decoded, testing::ElementsAre(2, 0, 0, 2));
  EXPECT_THAT(asFloats(outcome.planes[2]), testing::ElementsAre(1, 0, -1, 0.5));
}

TEST_P(Kbit, PacksARampIntoItsKnownWords) {
  std::vector<float> ramp(32);
  for (int i = 0; i < 32; ++i) ramp[i] = static_cast<float>(i - 16) / 16;
  const Outcome outcome = quantize(backend(), "kbit4", {"ramp", {32}, ramp});
  std::uint32_t words[4] = {};
  std::memcpy(words, outcome.planes[0].data(), sizeof words);
  EXPECT_THAT(words, testing::ElementsAre(0xC325B678, 0xFC39C780, 0xFFC1F800, 0xFFFE0000));
  EXPECT_EQ(outcome.planes[1], Bytes{0xB0});
}

TEST_P(Kbit, RoundsTheScaleAsTheOriginalDoes) {
  const std::pair<float, std::uint8_t> cases[] = {
      {0, 0x00}, {0x1p-14F, 0x01}, {0.00097F, 0x0F}, {0.02F, 0x54}, {0.1F, 0x7A},
      {1, 0xB0}, {1.03125F, 0xB0}, {1.09375F, 0xB2}, {1.99F, 0xBF}, {31.9F, 0xFF}};
  for (const auto& [largest, byte] : cases) {
    const Outcome outcome = oneBlock("kbit4", largest);
    EXPECT_EQ(outcome.planes[1], Bytes{byte}) << largest;
    EXPECT_EQ(outcome.statistics.scalesSaturatedHigh + outcome.statistics.scalesSaturatedLow, 0);
  }
}

TEST_P(Kbit, SaturatesWhereTheOriginalWraps) {
  for (const float largest : {32.0F, 64.0F, 100.0F}) {
    const Outcome outcome = oneBlock("kbit5", largest);
    EXPECT_EQ(outcome.planes[1], Bytes{0xFF});
    EXPECT_EQ(outcome.statistics.scalesSaturatedHigh, 1);
    EXPECT_EQ(outcome.decoded[9], -31);
    EXPECT_NEAR(outcome.decoded[0], largest / 4, 1);
  }
}

TEST_P(Kbit, SaturatesWhereTheOriginalErases) {
  const Outcome outcome = oneBlock("kbit4", 0x1p-15F);
  EXPECT_EQ(outcome.planes[1], Bytes{0x01});
  EXPECT_EQ(outcome.statistics.scalesSaturatedLow, 1);
  EXPECT_NEAR(outcome.decoded[9], -0x1p-15F, 0x1p-18F);
}

}  // namespace
}  // namespace quantscope::test
