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
  bool onGpu() const { return GetParam() == "cuda"; }

  Buffer upload(const Weights& values) {
    const std::int64_t bytes = values.count * bytesOf(values.type);
    Buffer memory = backend().tryAllocate(bytes);
    backend().copy(memory.get(), values.data, bytes);
    return memory;
  }

  std::vector<float> download(const Buffer& memory, FloatType type, std::int64_t count) {
    std::vector<float> stored(count);
    std::vector<float> values(count);
    backend().copy(stored.data(), memory.get(), count * bytesOf(type));
    widen({stored.data(), type, count}, values.data());
    return values;
  }

  /// Compares with loops in double precision. What lies behind the result must stay as it is.
  void expectGroupedGemm(Multiplier& multiplier, GroupedGemm gemm) {
    const std::int64_t groups = std::ssize(gemm.batchSizes);
    const auto [rows, inputs, outputs] = std::tuple(gemm.rows, gemm.inputs, gemm.outputs);
    const FloatType type = multiplier.type();
    const Tensor a("a", {}, normalValues(rows * inputs, 1, 1), type);
    const Tensor b("b", {},
                   normalValues((gemm.transposeA ? rows : groups * inputs) * outputs, 1, 2), type);
    std::vector<double> expected((gemm.transposeA ? groups * inputs : rows) * outputs);
    for (std::int64_t group = 0, t = 0; group < groups; ++group) {
      for (const std::int64_t end = t + gemm.batchSizes[group]; t < end; ++t) {
        for (std::int64_t d = 0; d < inputs; ++d) {
          const double left = a.values[t * inputs + d];
          for (std::int64_t n = 0; n < outputs; ++n) {
            const std::int64_t cell =
                group * inputs * outputs + (gemm.transposeB ? n * inputs + d : d * outputs + n);
            const std::int64_t flat = t * outputs + n;
            expected[gemm.transposeA ? cell : flat] +=
                left * b.values[gemm.transposeA ? flat : cell];
          }
        }
      }
    }
    expected.insert(expected.end(), 64, 7);

    const Tensor sevens("c", {}, std::vector<float>(expected.size(), 7), type);
    const Buffer left = upload(a.weights());
    const Buffer right = upload(b.weights());
    for (const auto multiply : {&Multiplier::multiply, &Multiplier::multiplyOneByOne}) {
      const Buffer result = upload(sevens.weights());
      std::tie(gemm.a, gemm.b, gemm.c) = std::tuple(left.get(), right.get(), result.get());
      (multiplier.*multiply)(productsOf(gemm, type));
      const std::vector<float> actual = download(result, type, std::ssize(expected));
      // Sums in f32 that are rounded once are off by half a unit in the last place.
      const double rounding = type == FloatType::BF16 ? 0x1p-8 : 0;
      for (std::size_t i = 0; i < actual.size(); ++i) {
        ASSERT_NEAR(actual[i], expected[i], rounding * std::abs(expected[i]) + 5e-4) << "at " << i;
      }
    }
  }
};

TEST_P(Products, GroupedGemmAgreesWithLoopsInEveryMode) {
  const auto multiplier = onGpu() ? makeCudaMultiplier() : makeCpuMultiplier();
  const std::vector<std::int64_t> sizes = {0, 3, 520, 0, 1, 16, 0};
  for (const auto& [inputs, outputs] : {std::pair(32, 24), {7, 5}, {2, 264}, {520, 1}}) {
    for (const auto& [transposeA, transposeB] :
         {std::pair(false, false), {false, true}, {true, false}}) {
      SCOPED_TRACE(testing::Message()
                   << inputs << " " << outputs << " " << transposeA << transposeB);
      expectGroupedGemm(*multiplier, {.rows = 540,
                                      .inputs = inputs,
                                      .outputs = outputs,
                                      .batchSizes = sizes,
                                      .transposeA = transposeA,
                                      .transposeB = transposeB});
    }
  }
}

TEST_P(Products, ComparerWeighsErrorsAndWritesOperands) {
  constexpr std::int64_t kCount = 140001;
  const auto comparer = onGpu() ? makeCudaComparer() : makeCpuComparer();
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
    jobs[0].signals = signals.get();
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

TEST(GroupedGemm, RefusesSizesThatDoNotFitTheRows) {
  const auto refusal = [](const std::vector<std::int64_t>& sizes, bool transposeBoth = false) {
    try {
      productsOf({nullptr, nullptr, nullptr, 10, 0, 0, sizes, transposeBoth, transposeBoth},
                 FloatType::F32);
    } catch (const std::invalid_argument& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  EXPECT_EQ(refusal({4, 0, 6}), "");
  EXPECT_EQ(refusal({4, 5}), "the batch sizes add up to 9 of the 10 rows");
  EXPECT_EQ(refusal({4, INT64_MAX}), "the batch sizes add up to more than the 10 rows");
  EXPECT_EQ(refusal({-1, 11}), "a batch size is -1");
  EXPECT_THAT(refusal({10}, true), testing::HasSubstr("only one operand"));
}

}  // namespace
}  // namespace quantscope
