// What holds for any scheme on any finite tensor, tried on random ones.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/schemes/traits.h"
#include "tests/kernels/harness.h"
#include "tests/support/random_case.h"

namespace quantscope::test {
namespace {

bool isCostly(const Scheme& scheme) { return searches(scheme) || scheme.has(Flag::Fit); }

Tensor tensorFor(RandomCase& random, const Scheme& scheme, std::int64_t most) {
  const std::vector<std::int64_t> shape = random.shapeFor(scheme, most);
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  const auto type = static_cast<FloatType>(random.between(0, 2));
  Tensor tensor("random", shape, random.values(count), type);
  if (random.oneIn(4)) {
    tensor.importance.resize(shape.back());
    for (float& importance : tensor.importance) importance = static_cast<float>(random.size(9999));
  }
  random.note(toString(scheme) + " on " + testing::PrintToString(shape) + " of FloatType " +
              std::to_string(static_cast<int>(type)) +
              (tensor.importance.empty() ? "" : ", with importance"));
  return tensor;
}

std::int64_t chunkSizeFor(RandomCase& random, const Tensor& tensor) {
  const std::int64_t count = std::ssize(tensor.values);
  const std::int64_t size = random.oneIn(2) ? count : count / random.size(40) + 1;
  random.note("chunks of " + std::to_string(size));
  return size;
}

class Property : public OnBackend {};
QUANTSCOPE_ON_EVERY_BACKEND(Property);

TEST_P(Property, AgreesWithTheReferenceInChunksOfAnySize) {
  const auto reference = makeReferenceDevice();
  forRandomCases(300, [&](RandomCase& random) {
    const Scheme scheme = random.scheme();
    const std::int64_t most = isCostly(scheme) ? 3000 : 12'000;
    const Tensor tensor = tensorFor(random, scheme, random.oneIn(30) ? 20 * most : most);
    const Outcome expected = quantize(*reference, scheme, tensor);
    if (GetParam() == "reference") expectHonest(expected, tensor);
    expectSame(quantize(backend(), scheme, tensor, chunkSizeFor(random, tensor)), expected);
  });
}

TEST_P(Property, SearchAndFitNeverLose) {
  if (GetParam() == "reference") GTEST_SKIP() << "slow, and the others give its bytes";
  forRandomCases(300, [&](RandomCase& random) {
    Scheme plain = random.scheme();
    // Two fitted codebooks are not comparable; each is checked against the usual one instead.
    const Flag flag = plain.has(Flag::Fit) ? Flag::Fit : Flag::Search;
    plain.set(flag, false);
    Scheme better = plain;
    better.set(flag, true);
    better = nearestScheme(better);
    const Tensor tensor = tensorFor(random, better, 2000);
    // Decoded values are rounded to f32, so of two equally near levels one may seem the nearer.
    const double noise =
        0x1p-23 * std::sqrt(errorOf(tensor, std::vector(tensor.values.size(), 0.0F)));
    EXPECT_LE(std::sqrt(errorOf(tensor, quantize(backend(), better, tensor).decoded)),
              std::sqrt(errorOf(tensor, quantize(backend(), plain, tensor).decoded)) + noise);
  });
}

TEST_P(Property, BlocksOfZerosDecodeToZeros) {
  std::vector<std::string> schemes;
  for (const SchemeType& type : schemeTable()) schemes.push_back(type.name);
  for (const std::string name : {"nf3", "nf4", "fp4"}) {
    for (const char* options : {":nested", ":b32:nested", ":b256:nested", ":nested:search"}) {
      schemes.push_back(name + options);
    }
  }
  // A GPU has one kernel for whole blocks, and another for a tensor that ends in a short one.
  for (const std::int64_t columns : {20'480, 20'001}) {
    std::vector<float> values = studentValues(columns, 0.02F, 13);
    const auto zeroed = [&](std::vector<float>& all) { return std::span(all).subspan(1024, 2048); };
    std::ranges::fill(zeroed(values), 0.0F);
    const Tensor tensor("zero blocks", {1, columns}, values);
    for (const std::string& scheme : schemes) {
      Outcome outcome = quantize(backend(), scheme, tensor);
      EXPECT_EQ(std::ranges::count(zeroed(outcome.decoded), 0.0F), 2048) << scheme;
    }
  }
}

TEST(CpuProperty, TheNumberOfThreadsChangesNoByteAndNoSum) {
  const auto alone = makeCpuDevice(1);
  const auto many = makeCpuDevice();
  forRandomCases(40, [&](RandomCase& random) {
    const Scheme scheme = random.scheme();
    const Tensor tensor = tensorFor(random, scheme, isCostly(scheme) ? 100'000 : 600'000);
    const std::int64_t chunkSize = chunkSizeFor(random, tensor);
    const Outcome expected = quantize(*alone, scheme, tensor, chunkSize);
    const Outcome actual = quantize(*many, scheme, tensor, chunkSize);
    expectSame(actual, expected);
    EXPECT_EQ(actual.statistics.errorSquares, expected.statistics.errorSquares);
  });
}

TEST(SchemeProperty, ItsTextReadsBack) {
  forRandomCases(1000, [](RandomCase& random) {
    const Scheme scheme = random.scheme();
    random.note(toString(scheme));
    EXPECT_TRUE(parseScheme(toString(scheme)) == scheme);
  });
}

}  // namespace
}  // namespace quantscope::test
