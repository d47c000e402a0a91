#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "tests/kernels/harness.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;

struct Type {
  std::string scheme;
  int bits;
  int mantissaBits;
  int bias;
  int largestCode;

  /// From the definition, apart from the product's bit tricks.
  float valueOf(int code) const {
    const int exponent = code >> mantissaBits;
    const int significand = code % (1 << mantissaBits) + (exponent > 0 ? 1 << mantissaBits : 0);
    return std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - bias - mantissaBits);
  }
};

const Type kTypes[] = {{"fp8_e4m3", 8, 3, 7, 0x7E},
                       {"fp8_e5m2", 8, 2, 15, 0x7B},
                       {"fp6_e3m2:tensor", 6, 2, 3, 0x1F},
                       {"fp6_e2m3:tensor", 6, 3, 1, 0x1F}};

class SmallFloats : public OnBackend {};
QUANTSCOPE_ON_EVERY_BACKEND(SmallFloats);

TEST_P(SmallFloats, EveryValueStaysAndEveryTieGoesToTheEvenCode) {
  for (const Type& type : kTypes) {
    std::vector<float> inputs;
    std::vector<float> expected;
    std::vector<std::uint8_t> codes;
    const auto add = [&](float input, int code) {
      inputs.insert(inputs.end(), {input, -input});
      expected.insert(expected.end(), {type.valueOf(code), -type.valueOf(code)});
      codes.push_back(code);
      codes.push_back(code | 0x80);
    };
    add(type.valueOf(type.largestCode), type.largestCode);  // It makes the scale 1.
    for (int code = 0; code < type.largestCode; ++code) {
      const float tie = (type.valueOf(code) + type.valueOf(code + 1)) / 2;
      add(type.valueOf(code), code);
      add(std::nextafter(tie, 0.0F), code);
      add(tie, code + code % 2);
      add(std::nextafter(tie, INFINITY), code + 1);
    }
    const Outcome outcome =
        quantize(backend(), type.scheme, {"ties", {std::ssize(inputs)}, inputs});
    EXPECT_EQ(outcome.decoded, expected) << type.scheme;
    EXPECT_TRUE(type.bits < 8 || outcome.planes[0] == codes) << type.scheme;
  }
}

TEST_P(SmallFloats, All256CodesDecode) {
  Bytes codes(256);
  std::iota(codes.begin(), codes.end(), 0);
  for (const Type& type : {kTypes[0], kTypes[1]}) {
    const auto values =
        decode(backend(), parseScheme(type.scheme), {1, 256}, {codes, {0, 0, 0x80, 0x3F}});
    for (int code = 0; code < 256; ++code) {
      const int rest = code % 128;
      if (rest > type.largestCode && rest != 0x7C) {
        EXPECT_TRUE(std::isnan(values[code])) << code;
        continue;
      }
      EXPECT_EQ(std::abs(values[code]), rest > type.largestCode ? INFINITY : type.valueOf(rest));
      EXPECT_EQ(std::signbit(values[code]), code >= 128);
    }
  }
}

TEST_P(SmallFloats, EachTileHasItsOwnScale) {
  std::vector<float> values(std::size_t{130} * 200, 1);
  values[127 * 200 + 127] = 448;
  values[5 * 200 + 128] = -896;
  values[128 * 200 + 3] = 224;
  values[129 * 200 + 199] = 112;
  const Outcome outcome = quantize(backend(), "fp8_e4m3:tile128", {"tiles", {130, 200}, values});
  EXPECT_THAT(asFloats(outcome.planes[1]), ElementsAre(1, 2, 0.5, 0.25));
  EXPECT_TRUE(outcome.decoded == values);
}

TEST_P(SmallFloats, Nvfp4DividesItsScalesByTheTensors) {
  std::vector<float> values(48, 0);
  values[0] = 21;
  values[1] = -8.75F;  // Halfway between 2 and 3 steps.
  values[16] = 0.75F;
  values[17] = -1e-9F;
  const Outcome outcome = quantize(backend(), "nvfp4", {"row", {48}, values});
  EXPECT_THAT(asFloats(outcome.planes[2]), ElementsAre(448 * 6 / 21));
  EXPECT_THAT(outcome.planes[1], ElementsAre(0x7E, 0x58, 0x20));  // 448, 16, and 1/8 for zeros.
  EXPECT_EQ(outcome.planes[0][0], 0xC7);
  EXPECT_EQ(outcome.planes[0][8], 0x87);
  EXPECT_EQ(outcome.decoded[1], -7);
}

TEST_P(SmallFloats, PlanarMxfp4HasTheSameValuesInOrder) {
  const Tensor input = goldenInput("matrix");
  const Outcome planar = quantize(backend(), "mxfp4:planar", input);
  const Bytes records = goldenBytes("mxfp4.matrix.packed");
  EXPECT_TRUE(planar.decoded == goldenFloats("mxfp4.matrix.decoded"));
  EXPECT_EQ(planar.planes[1][1], records[17]);
  EXPECT_EQ(planar.planes[0][0], (records[1] & 15) | (records[2] & 15) << 4);
}

TEST_P(SmallFloats, CastsRoundToEvenAndClip) {
  const Tensor tensor("row", {4}, {1 + 0x1p-11F, 1 + 0x3p-8F, -1e6F, 0x3p-25F});
  const Outcome half = quantize(backend(), "f16", tensor);
  EXPECT_THAT(half.decoded, ElementsAre(1, 1 + 0x3p-8F, -65504, 0x1p-23F));
  EXPECT_EQ(half.statistics.scalesSaturatedHigh, 1);
  EXPECT_THAT(quantize(backend(), "bf16", tensor).decoded,
              ElementsAre(1, 1 + 0x1p-6F, -999424, 0x3p-25F));
  EXPECT_EQ(asFloats(quantize(backend(), "f32", tensor).planes[0]), tensor.values);
}

}  // namespace
}  // namespace quantscope::test
