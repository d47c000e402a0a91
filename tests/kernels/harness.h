#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "kernels/device.h"

namespace quantscope::test {

using Bytes = std::vector<std::uint8_t>;

/// A tensor in its stored type.
struct Tensor {
  Tensor(std::string label, std::vector<std::int64_t> extents, const std::vector<float>& numbers,
         FloatType storedAs = FloatType::F32);

  Weights weights() const { return {stored.data(), type, std::ssize(values)}; }

  std::string name;
  std::vector<std::int64_t> shape;
  FloatType type;
  std::vector<float> values;  ///< As rounded to `type`.
  std::vector<float> stored;  ///< Floats only for their alignment.
  std::vector<float> importance;
};

/// All that a back end makes of a tensor.
struct Outcome {
  Scheme scheme;
  Matrix matrix;
  std::vector<Bytes> planes;
  Statistics statistics;
  std::vector<float> decoded;
};

/// Profiles, fits, analyzes, encodes and decodes, in chunks of about `chunkSize`. Fails the test
/// if the back end writes outside its buffers.
Outcome quantize(Backend& backend, const Scheme& wanted, const Tensor& tensor,
                 std::int64_t chunkSize = 1 << 30);
Outcome quantize(Backend& backend, std::string_view scheme, const Tensor& tensor);

std::vector<float> decode(Backend& backend, const Scheme& scheme, Matrix matrix,
                          const std::vector<Bytes>& planes, std::int64_t chunkSize = 1 << 30);

/// Equal bytes, values, counts and histograms, and sums within 1e-6.
void expectSame(const Outcome& actual, const Outcome& expected);
void expectSame(const Statistics& actual, const Statistics& expected);

/// What the statistics must say, worked out from the decoded values alone.
void expectHonest(const Outcome& outcome, const Tensor& tensor);

std::vector<float> asFloats(const Bytes& bytes);

/// Σ(w − ŵ)², weighted by the tensor's importance.
double errorOf(const Tensor& tensor, const std::vector<float>& decoded);

/// Seeded, and the same with every standard library.
std::vector<float> normalValues(std::int64_t count, float sigma, unsigned seed);
std::vector<float> studentValues(std::int64_t count, float sigma, unsigned seed);

/// An entry of tests/data/golden.
Tensor goldenInput(const std::string& name);
Bytes goldenBytes(const std::string& key);
std::vector<float> goldenFloats(const std::string& key);

/// Runs a test on the back end that its parameter names, or skips it where that cannot be had.
/// With QUANTSCOPE_REQUIRE_GPU set, a missing GPU fails instead.
class OnBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;
  Device& backend() { return *backend_; }

 private:
  std::unique_ptr<Device> backend_;
};

/// The reference, the CPU on each instruction set, and CUDA.
std::vector<std::string> backendNames();

#define QUANTSCOPE_ON_EVERY_BACKEND(Suite)                                   \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(test::backendNames()), \
                           [](const auto& backend) { return backend.param; })

}  // namespace quantscope::test
