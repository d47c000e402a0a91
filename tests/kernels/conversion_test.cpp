// What a device hands to a network: weights in the type that the network computes in.

#include <cmath>
#include <limits>

#include "tests/kernels/cases.h"

namespace quantscope::test {
namespace {

class Conversion : public OnBackend {};
QUANTSCOPE_ON_EVERY_BACKEND(Conversion);

Bytes narrowed(const std::vector<float>& values, FloatType type) {
  Bytes bytes(values.size() * bytesOf(type));
  narrow(values, type, bytes.data());
  return bytes;
}

TEST_P(Conversion, RoundsBetweenAllTypesAsTheHostDoes) {
  std::vector<float> values = studentValues(70'001, 1, 4);
  for (int i = 0; i < std::ssize(values); ++i) values[i] = std::ldexp(values[i], i % 60 - 35);
  values.insert(values.end(), {0.0F, -0.0F, 65520.0F, 1 + 0x1p-11F, 1 + 0x3p-8F,
                               std::numeric_limits<float>::max(), -INFINITY});
  for (const FloatType from : {FloatType::F32, FloatType::F16, FloatType::BF16}) {
    const Tensor tensor("wide", {std::ssize(values)}, values, from);
    for (const FloatType to : {FloatType::F32, FloatType::F16, FloatType::BF16}) {
      const Bytes expected = narrowed(tensor.values, to);
      Bytes direct(expected.size());
      backend().convert(tensor.weights(), to, direct.data());
      EXPECT_TRUE(direct == expected);

      Bytes fetched(expected.size());
      const Buffer resident = backend().tryAllocate(std::ssize(expected));
      backend().convert(tensor.weights(), to, resident.get());
      backend().copy(fetched.data(), resident.get(), std::ssize(fetched));
      EXPECT_TRUE(fetched == expected);
    }
  }
}

TEST_P(Conversion, DecodesToHalvesAsItDecodesToFloats) {
  if (!backend().hasOwnMemory()) GTEST_SKIP() << "only a GPU has such kernels";
  int decoded = 0;
  for (const std::int64_t columns : {512, 515}) {
    const Tensor tensor("rows", {5, columns}, studentValues(5 * columns, 0.02F, 5));
    for (const Scheme& scheme : schemeCases()) {
      const Outcome outcome = quantize(backend(), scheme, tensor);
      DecodeJob job{outcome.scheme, {0, outcome.matrix}};
      job.planes.reserve(outcome.planes.size());
      for (const Bytes& plane : outcome.planes) {
        job.planes.push_back(reinterpret_cast<const std::byte*>(plane.data()));
      }
      Bytes expected = narrowed(outcome.decoded, FloatType::F16);
      expected.resize(expected.size() + 64);  // Nothing may be written past the end.
      Bytes halves(expected.size());
      const Buffer resident = backend().tryAllocate(std::ssize(halves));
      backend().copy(resident.get(), halves.data(), std::ssize(halves));
      if (!backend().decodeToHalves(job, resident.get())) continue;
      backend().copy(halves.data(), resident.get(), std::ssize(halves));
      EXPECT_TRUE(halves == expected) << toString(scheme);
      ++decoded;
    }
  }
  EXPECT_GT(decoded, 50);
}

}  // namespace
}  // namespace quantscope::test
