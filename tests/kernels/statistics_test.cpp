#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/numbers/bits.h"
#include "tests/kernels/harness.h"

namespace quantscope::test {
namespace {

Histogram histogramOf(const std::vector<float>& values) {
  std::vector<Histogram::Bin> bins;
  bins.reserve(values.size());
  for (const float value : values) bins.push_back({bitsOf(value) >> Histogram::kKeyShift, 1});
  return Histogram(bins);
}

TEST(Histogram, OrdersItsBinsAndJoinsBothZeros) {
  const Histogram histogram = histogramOf({1.03F, -0.0F, -2, 0, 1, -1e30F});
  ASSERT_EQ(histogram.bins().size(), 4U);
  EXPECT_EQ(histogram.zeros(), 2);
  EXPECT_EQ(histogram.bins()[1].lower(), -2.125);
  EXPECT_EQ(histogram.bins()[1].upper(), -2);
  EXPECT_EQ(histogram.bins()[3].upper(), 1.0625);
  EXPECT_EQ(histogram.magnitudes(), histogramOf({0, 0, 1, 1, 2, 1e30F}));
  EXPECT_THAT(histogram.resample(std::vector{-3.0, -1.0, 1.03125, 2.0}),
              testing::ElementsAre(1, 3, 1));
}

TEST(Statistics, MatchTheirDefinitions) {
  const Tensor tensor("weights", {64, 1024}, studentValues(65536, 0.02F, 3));
  const Outcome outcome = quantize(*makeCpuDevice(), "int3", tensor);
  const auto dot = [](const std::vector<float>& a, const std::vector<float>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  std::vector<float> errors(tensor.values.size());
  std::transform(tensor.values.begin(), tensor.values.end(), outcome.decoded.begin(),
                 errors.begin(), [](float w, float decoded) { return std::abs(w - decoded); });
  const double signal = dot(tensor.values, tensor.values);
  const Statistics& statistics = outcome.statistics;

  EXPECT_NEAR(statistics.mse() * 65536 / dot(errors, errors), 1, 1e-6);
  EXPECT_NEAR(statistics.sqnrDb().value(), 10 * std::log10(signal / dot(errors, errors)), 1e-5);
  EXPECT_NEAR(statistics.cosineSimilarity(),
              dot(tensor.values, outcome.decoded) /
                  std::sqrt(signal * dot(outcome.decoded, outcome.decoded)),
              1e-6);
  std::sort(errors.begin(), errors.end());
  for (const double fraction : {0.5, 0.9, 0.99, 0.999}) {
    const double exact = errors[static_cast<std::size_t>(fraction * 65536)];
    EXPECT_NEAR(statistics.errorPercentile(fraction) / exact, 1, 0.01) << fraction;
  }
  EXPECT_EQ(statistics.errorPercentile(1), errors.back());
}

TEST(Floats, EveryHalfSurvivesWideningAndNarrowing) {
  std::vector<std::uint16_t> stored(65536);
  std::iota(stored.begin(), stored.end(), 0);
  for (const FloatType type : {FloatType::F16, FloatType::BF16}) {
    std::vector<float> wide(65536);
    std::vector<std::uint16_t> again(65536);
    widen({stored.data(), type, 65536}, wide.data());
    EXPECT_EQ(narrow(wide, type, again.data()), 0);
    for (std::size_t i = 0; i < stored.size(); ++i) {
      ASSERT_TRUE(again[i] == stored[i] || std::isnan(wide[i])) << i;
    }
    EXPECT_EQ(std::count_if(wide.begin(), wide.end(), [](float v) { return std::isnan(v); }),
              type == FloatType::F16 ? 2046 : 254);
  }
}

TEST(Floats, NarrowingRoundsToEvenAndClips) {
  const float values[] = {1 + 0x1p-11F, 1 + 0x3p-11F, 0x1p-25F, 0x3p-25F, 65519, -1e9F};
  std::uint16_t halves[6] = {};
  EXPECT_EQ(narrow(values, FloatType::F16, halves), 1);
  EXPECT_THAT(halves, testing::ElementsAre(0x3C00, 0x3C02, 0, 2, 0x7BFF, 0xFBFF));
}

}  // namespace
}  // namespace quantscope::test
