// The bytes and values of the original encoders. k-bit's are in kbit_test.cpp.

#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>

#include "kernels/schemes/codebook.h"
#include "tests/kernels/harness.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;

class Golden : public OnBackend {};
QUANTSCOPE_ON_EVERY_BACKEND(Golden);

TEST_P(Golden, GgmlsRulesGiveItsBytes) {
  for (const std::string scheme : {"q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4"}) {
    const Outcome outcome = quantize(backend(), scheme, goldenInput("matrix"));
    EXPECT_TRUE(outcome.planes[0] == goldenBytes(scheme + ".matrix.packed")) << scheme;
    EXPECT_TRUE(outcome.decoded == goldenFloats(scheme + ".matrix.decoded")) << scheme;
  }
}

TEST_P(Golden, GgmlsSearchedTypesDecodeAlikeAndAreBeaten) {
  const Tensor input = goldenInput("matrix");
  for (const std::string scheme : {"q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs"}) {
    const std::vector<float> theirs = goldenFloats(scheme + ".matrix.decoded");
    EXPECT_TRUE(decode(backend(), parseScheme(scheme), {16, 512},
                       {goldenBytes(scheme + ".matrix.packed")}) == theirs)
        << scheme;
    EXPECT_LT(quantize(backend(), scheme, input).statistics.errorSquares, errorOf(input, theirs))
        << scheme;
  }
}

TEST_P(Golden, UniQuantGivesItsRecords) {
  for (const std::string width : {"uniquant4", "uniquant8"}) {
    for (const char* block : {"b32", "b64"}) {
      for (const char* input : {"matrix", "ragged"}) {
        const std::string key = width + "_" + block + "." + input + ".packed";
        const Outcome outcome = quantize(backend(), width + ":" + block, goldenInput(input));
        EXPECT_TRUE(outcome.planes[0] == goldenBytes(key)) << key;
      }
    }
  }
  const Tensor row("row", {7}, {7, -3.5F, 2.5F, 0, 1, -0.25F, 0.75F});
  EXPECT_THAT(quantize(backend(), "uniquant4:b4", row).planes[0],
              ElementsAre(0x3F, 0x80, 0, 0, 0xF4, 0xA8, 0x3E, 0x12, 0x49, 0x25, 0xF6, 0xD8));
}

/// The value of `"nested_offset"` in a checkpoint's state.
float nestedOffset(const std::string& key) {
  const Bytes state = goldenBytes(key);
  const std::string text(state.begin(), state.end());
  return std::stof(text.substr(text.rfind(':') + 1));
}

Bytes bytesOfFloat(float value) {
  Bytes bytes(sizeof value);
  std::memcpy(bytes.data(), &value, sizeof value);
  return bytes;
}

TEST_P(Golden, BitsandbytesGivesItsCheckpointEntries) {
  for (const std::string scheme : {"nf4", "fp4"}) {
    for (const char* input : {"matrix", "ragged"}) {
      const std::string key = scheme + "_b64." + input;
      SCOPED_TRACE(key);
      const Outcome outcome = quantize(backend(), scheme, goldenInput(input));
      EXPECT_TRUE(outcome.planes[0] == goldenBytes(key + ".weight"));
      EXPECT_TRUE(outcome.planes[1] == goldenBytes(key + ".weight.absmax"));
      EXPECT_TRUE(outcome.decoded == goldenFloats(key + ".decoded"));
      EXPECT_THAT(goldenFloats(key + ".weight.quant_map"),
                  ElementsAreArray(levelsOf(*outcome.scheme.type)));
    }
  }
}

/// bitsandbytes on a GPU gives an NF4 block of zeros the level −1. We give it the level 0.
Bytes withZeroCodes(Bytes codes, const Tensor& input, const std::string& scheme) {
  for (std::size_t first = 0; scheme == "nf4" && first + 64 <= input.values.size(); first += 64) {
    const auto block = std::span(input.values).subspan(first, 64);
    if (std::ranges::count(block, 0.0F) == 64) std::fill_n(&codes[first / 2], 32, 0x77);
  }
  return codes;
}

TEST_P(Golden, NestedScalesDifferOnlyByTheirMeansLastBitsAndInBlocksOfZeros) {
  for (const std::string scheme : {"nf4", "fp4"}) {
    for (const char* input : {"matrix", "ragged"}) {
      const std::string key = scheme + "_nested_b64." + input;
      SCOPED_TRACE(key);
      const Outcome outcome = quantize(backend(), scheme + ":nested", goldenInput(input));
      const float offset =
          nestedOffset((key + ".weight.quant_state.bitsandbytes__").append(scheme));
      const std::vector<Bytes> theirs = {
          goldenBytes(key + ".weight"), goldenBytes(key + ".weight.absmax"),
          goldenBytes(key + ".weight.nested_absmax"), bytesOfFloat(offset)};
      EXPECT_TRUE(outcome.planes[0] == withZeroCodes(theirs[0], goldenInput(input), scheme));
      EXPECT_EQ(outcome.planes[1], theirs[1]);
      EXPECT_NEAR(asFloats(outcome.planes[2])[0], asFloats(theirs[2])[0], 3e-7 * offset + 2e-7);
      EXPECT_FLOAT_EQ(asFloats(outcome.planes[3])[0], offset);
      EXPECT_TRUE(decode(backend(), outcome.scheme, outcome.matrix, theirs) ==
                  goldenFloats(key + ".decoded"));
      EXPECT_THAT(goldenFloats(key + ".weight.nested_quant_map"),
                  ElementsAreArray(nestedScaleMap()));
    }
  }
}

}  // namespace
}  // namespace quantscope::test
