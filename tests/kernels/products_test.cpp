#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "kernels/products/comparer.h"
#include "kernels/products/multiplier.h"
#include "tests/kernels/harness.h"

namespace quantscope {
namespace {

using test::normalValues;
using test::Tensor;

class Products : public test::OnBackend {
 protected:
  Buffer upload(const Weights& values) {
    const std::int64_t bytes = values.count * bytesOf(values.type);
    Buffer memory = backend().tryAllocate(bytes);
    if (bytes > 0) backend().copy(memory.get(), values.data, bytes);
    return memory;
  }

  std::vector<float> download(const Buffer& memory, FloatType type, std::int64_t count) {
    std::vector<float> stored(count);
    std::vector<float> values(count);
    backend().copy(stored.data(), memory.get(), count * bytesOf(type));
    widen({stored.data(), type, count}, values.data());
    return values;
  }
};

// Consecutive groups of rows, each times its own matrix. What lies behind the result must stay.
TEST_P(Products, ManyInOneCallAgreeWithLoops) {
  const auto multiplier = backend().makeMultiplier();
  const FloatType type = multiplier->type();
  const std::vector<std::int64_t> sizes = {0, 3, 520, 0, 1, 16, 0};
  constexpr std::int64_t kRows = 540;
  for (const auto& [depth, columns] : {std::pair(32L, 24L), {7, 5}, {2, 264}, {520, 1}, {0, 8}}) {
    for (const bool transposed : {false, true}) {
      SCOPED_TRACE(testing::Message() << depth << " " << columns << " " << transposed);
      const Tensor a("a", {}, normalValues(kRows * depth, 1, 1), type);
      const Tensor b("b", {}, normalValues(std::ssize(sizes) * depth * columns, 1, 2), type);
      std::vector<double> expected(kRows * columns);
      expected.insert(expected.end(), 64, 7);
      const Buffer left = upload(a.weights());
      const Buffer right = upload(b.weights());
      const Buffer result =
          upload(Tensor("c", {}, std::vector(expected.size(), 7.0F), type).weights());

      std::vector<Product> products;
      for (std::int64_t group = 0, row = 0; group < std::ssize(sizes); ++group) {
        const std::int64_t matrix = group * depth * columns;
        products.push_back({left.get() + row * depth * bytesOf(type),
                            right.get() + matrix * bytesOf(type),
                            result.get() + row * columns * bytesOf(type), sizes[group], columns,
                            depth, transposed});
        for (const std::int64_t end = row + sizes[group]; row < end; ++row) {
          for (std::int64_t d = 0; d < depth; ++d) {
            for (std::int64_t n = 0; n < columns; ++n) {
              const double factor =
                  b.values[matrix + (transposed ? n * depth + d : d * columns + n)];
              expected[row * columns + n] += a.values[row * depth + d] * factor;
            }
          }
        }
      }
      multiplier->multiply(products);
      const std::vector<float> actual = download(result, type, std::ssize(expected));
      // Sums in f32 that are rounded once are off by half a unit in the last place.
      const double rounding = type == FloatType::BF16 ? 0x1p-8 : 0;
      for (std::size_t i = 0; i < actual.size(); ++i) {
        ASSERT_NEAR(actual[i], expected[i], rounding * std::abs(expected[i]) + 5e-4) << "at " << i;
      }
    }
  }
}

TEST_P(Products, ComparerWeighsErrorsAndWritesOperands) {
  constexpr std::int64_t kCount = 140001;
  const auto comparer = backend().makeComparer();
  const std::vector<float> importance = {3, 0, 0.25F, 100, 1, 7, 0.001F};
  // Squares of such weights are beyond floats, unless they are taken in units.
  for (const auto& [type, sigma] :
       {std::pair(FloatType::F32, 1e25F), {FloatType::F16, 1.0F}, {FloatType::BF16, 1e-25F}}) {
    const Tensor weights("w", {}, normalValues(kCount, sigma, 1), type);
    const Tensor decoded("d", {}, normalValues(kCount, sigma, 2));
    const Buffer originals = upload(weights.weights());
    const Buffer values = upload(decoded.weights());
    const Buffer errors = upload(decoded.weights());
    const Buffer signals = upload(decoded.weights());
    std::vector<CompareJob> jobs(3, {.originals = weights.weights(),
                                     .decoded = reinterpret_cast<const float*>(values.get()),
                                     .perUnit = std::ldexp(0.125F, -std::ilogb(sigma)),
                                     .importance = importance,
                                     .firstWeight = (std::int64_t{1} << 33) + 5});
    jobs[0].errors = errors.get();
    jobs[0].weights = signals.get();
    jobs[1].originals.count = 0;
    jobs[2].originals.data = originals.get();
    jobs[2].run = 11;
    jobs[2].roundsDecoded = true;
    const FloatType operands = type == FloatType::F32 ? FloatType::F32 : FloatType::BF16;
    const std::vector<WeightedSquares> sums = comparer->compare(jobs, operands);

    for (std::size_t job = 0; job < jobs.size(); ++job) {
      const Tensor rounded("", {}, decoded.values, jobs[job].roundsDecoded ? type : FloatType::F32);
      WeightedSquares expected;
      for (std::int64_t i = 0; i < jobs[job].originals.count; ++i) {
        const double factor = importance[(jobs[job].firstWeight + i) / jobs[job].run % 7];
        expected.error += factor * std::pow(weights.values[i] - rounded.values[i], 2);
        expected.signal += factor * std::pow(weights.values[i], 2);
      }
      EXPECT_NEAR(sums[job].error, expected.error, 1e-5 * expected.error);
      EXPECT_NEAR(sums[job].signal, expected.signal, 1e-5 * expected.signal);
    }
    std::vector<float> differences(kCount);
    std::ranges::transform(weights.values, decoded.values, differences.begin(), std::minus());
    EXPECT_TRUE(download(errors, operands, kCount) == Tensor("", {}, differences, operands).values);
    EXPECT_TRUE(download(signals, operands, kCount) ==
                Tensor("", {}, weights.values, operands).values);
  }
}

INSTANTIATE_TEST_SUITE_P(, Products, testing::Values("cpu", "cuda"),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace quantscope
