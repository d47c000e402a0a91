#include <gtest/gtest.h>

#include <cmath>
#include <stdexcept>
#include <vector>

#include "kernels/feedback/cpu_cholesky.h"
#include "kernels/platform/stop_point.h"

namespace quantscope {
namespace {

constexpr int kOrder = 600;  // Two whole tiles and a part of one.
constexpr double kCorrelation = 0.99;

/// Of a first-order autoregression, whose factor is known in closed form.
std::vector<float> autocovariance() {
  std::vector<float> matrix;
  matrix.reserve(std::size_t{kOrder} * kOrder);
  for (int i = 0; i < kOrder * kOrder; ++i) {
    matrix.push_back(static_cast<float>(std::pow(kCorrelation, std::abs(i / kOrder - i % kOrder))));
  }
  return matrix;
}

TEST(Cholesky, FindsAKnownFactorAcrossTiles) {
  std::vector<float> matrix = autocovariance();
  ASSERT_TRUE(factorCholesky(matrix.data(), kOrder));
  for (int i = 0; i < kOrder; ++i) {
    for (int j = 0; j <= i; ++j) {
      const double innovation = j == 0 ? 1 : std::sqrt(1 - kCorrelation * kCorrelation);
      ASSERT_NEAR(matrix[i * kOrder + j], std::pow(kCorrelation, i - j) * innovation, 1e-4);
    }
  }
}

TEST(Cholesky, RefusesAMatrixThatFailsOnlyInItsLastTile) {
  std::vector<float> matrix = autocovariance();
  matrix.back() = 0.5F;
  EXPECT_FALSE(factorCholesky(matrix.data(), kOrder));
}

TEST(Cholesky, CanBeStopped) {
  std::vector<float> matrix = autocovariance();
  const StopScope stops([] { throw std::runtime_error("stop"); });
  EXPECT_THROW(factorCholesky(matrix.data(), kOrder), std::runtime_error);
  EXPECT_EQ(matrix.back(), 1);
}

}  // namespace
}  // namespace quantscope
