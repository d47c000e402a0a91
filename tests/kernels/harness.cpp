#include "tests/kernels/harness.h"

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numbers>
#include <random>

#include "kernels/fit.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

/// Poisoned memory, with a margin on both sides that must stay as it is.
class Guarded {
 public:
  explicit Guarded(std::int64_t size) : bytes_(size + 2 * kMargin, kPoison) {}

  std::byte* data() { return reinterpret_cast<std::byte*>(bytes_.data() + kMargin); }

  Bytes content() const {
    EXPECT_EQ(std::count(bytes_.begin(), bytes_.begin() + kMargin, kPoison), kMargin);
    EXPECT_EQ(std::count(bytes_.end() - kMargin, bytes_.end(), kPoison), kMargin);
    return {bytes_.begin() + kMargin, bytes_.end() - kMargin};
  }

 private:
  static constexpr std::int64_t kMargin = 64;
  static constexpr std::uint8_t kPoison = 0xA5;
  Bytes bytes_;
};

template <typename T>
void expectSameBits(const std::vector<T>& actual, const std::vector<T>& expected,
                    std::string_view what) {
  ASSERT_EQ(actual.size(), expected.size()) << what;
  if (actual.empty() ||
      std::memcmp(actual.data(), expected.data(), actual.size() * sizeof(T)) == 0) {
    return;
  }
  std::size_t i = 0;
  using Bits = std::array<std::byte, sizeof(T)>;
  while (std::bit_cast<Bits>(actual[i]) == std::bit_cast<Bits>(expected[i])) ++i;
  ADD_FAILURE() << what << "[" << i << "] is " << +actual[i] << ", not " << +expected[i];
}

double normal(std::mt19937& random) {
  const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) * 0x1p-32; };
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

/// A safetensors file: the length of a JSON header in 8 bytes, that header, and the tensors.
struct GoldenFile {
  explicit GoldenFile(const char* name) : content(readFile(dataPath("golden") / name)) {
    std::uint64_t length = 0;
    std::memcpy(&length, content.data(), sizeof length);
    header = nlohmann::json::parse(content.substr(sizeof length, length));
    content.erase(0, sizeof length + length);
  }

  Bytes bytesOf(const std::string& name) const {
    const std::vector<std::int64_t> offsets = header.at(name).at("data_offsets");
    return {content.begin() + offsets[0], content.begin() + offsets[1]};
  }

  std::string content;
  nlohmann::json header;
};

std::vector<std::int64_t> instructionSets() {
  std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::erase(targets, HWY_SSSE3);
  return targets;
}

}  // namespace

Tensor::Tensor(std::string label, std::vector<std::int64_t> extents,
               const std::vector<float>& numbers, FloatType storedAs)
    : name(std::move(label)),
      shape(std::move(extents)),
      type(storedAs),
      values(numbers.size()),
      stored(numbers.size()) {
  narrow(numbers, type, stored.data());
  widen(weights(), values.data());
}

Outcome quantize(Backend& backend, const Scheme& wanted, const Tensor& tensor,
                 std::int64_t chunkSize) {
  const Scheme scheme = adaptToShape(wanted, tensor.shape, true).scheme;
  const Weights weights = tensor.weights();
  const auto read = [&](const Chunk& chunk) {
    return weights.slice(chunk.firstWeight, chunk.matrix.size());
  };
  const Profile profile = backend.profile({&weights, 1}).front();
  const Fit fit = fitTensor(backend, scheme, matrixOf(scheme, tensor.shape, true), profile, read,
                            tensor.importance);
  const Layout layout(fit.scheme, fit.matrix);

  std::vector<QuantizeJob> jobs;
  for (const Chunk& chunk : layout.chunks({0, weights.count}, chunkSize)) {
    jobs.push_back({&fit, chunk, read(chunk)});
  }
  Outcome outcome{fit.scheme, fit.matrix};
  outcome.statistics.weightSquares = profile.sumSquares;
  for (const Statistics& part : backend.analyze(jobs)) outcome.statistics.merge(part);

  const auto planeCount = static_cast<int>(layout.planes().size());
  std::vector<Guarded> buffers;
  buffers.reserve(jobs.size() * planeCount);
  for (QuantizeJob& job : jobs) {
    for (int plane = 0; plane < planeCount; ++plane) {
      job.planes.push_back(buffers.emplace_back(layout.bytesOf(plane, job.chunk)).data());
    }
  }
  backend.encode(jobs);

  for (const Plane& plane : layout.planes()) outcome.planes.emplace_back(plane.bytes);
  auto buffer = buffers.begin();
  for (const QuantizeJob& job : jobs) {
    for (int plane = 0; plane < planeCount; ++plane) {
      const Bytes joined = (buffer++)->content();
      const std::uint8_t* next = joined.data();
      for (const Range& piece : layout.piecesOf(plane, job.chunk)) {
        std::copy_n(next, piece.size(), outcome.planes[plane].begin() + piece.begin);
        next += piece.size();
      }
    }
  }
  outcome.decoded = decode(backend, fit.scheme, fit.matrix, outcome.planes, chunkSize);
  return outcome;
}

Outcome quantize(Backend& backend, std::string_view scheme, const Tensor& tensor) {
  return quantize(backend, parseScheme(scheme), tensor);
}

std::vector<float> decode(Backend& backend, const Scheme& scheme, Matrix matrix,
                          const std::vector<Bytes>& planes, std::int64_t chunkSize) {
  const Layout layout(scheme, matrix);
  Guarded values(matrix.size() * 4);
  std::vector<Bytes> joined;
  std::vector<DecodeJob> jobs;
  for (const Chunk& chunk : layout.chunks({0, matrix.size()}, chunkSize)) {
    DecodeJob job{scheme, chunk, {}, reinterpret_cast<float*>(values.data()) + chunk.firstWeight};
    for (int plane = 0; plane < std::ssize(planes); ++plane) {
      Bytes& bytes = joined.emplace_back();
      for (const Range& piece : layout.piecesOf(plane, chunk)) {
        bytes.insert(bytes.end(), planes[plane].begin() + piece.begin,
                     planes[plane].begin() + piece.end);
      }
      job.planes.push_back(reinterpret_cast<const std::byte*>(bytes.data()));
    }
    jobs.push_back(job);
  }
  backend.decode(jobs);
  return asFloats(values.content());
}

void expectSame(const Statistics& actual, const Statistics& expected) {
  EXPECT_EQ(actual.count, expected.count);
  EXPECT_NEAR(actual.weightSquares, expected.weightSquares, 1e-6 * expected.weightSquares);
  EXPECT_NEAR(actual.errorSquares, expected.errorSquares, 1e-6 * expected.errorSquares);
  EXPECT_NEAR(actual.cosineSimilarity(), expected.cosineSimilarity(), 1e-6);
  EXPECT_EQ(actual.maxError, expected.maxError);
  EXPECT_EQ(actual.maxErrorAt, expected.maxErrorAt);
  EXPECT_TRUE(actual.errors == expected.errors);
  EXPECT_TRUE(actual.scales == expected.scales);
  EXPECT_EQ(actual.codeUse, expected.codeUse);
  EXPECT_EQ(actual.zeroScales, expected.zeroScales);
  EXPECT_EQ(actual.scalesSaturatedHigh, expected.scalesSaturatedHigh);
  EXPECT_EQ(actual.scalesSaturatedLow, expected.scalesSaturatedLow);
}

void expectSame(const Outcome& actual, const Outcome& expected) {
  ASSERT_EQ(toString(actual.scheme), toString(expected.scheme));
  for (std::size_t plane = 0; plane < expected.planes.size(); ++plane) {
    expectSameBits(actual.planes[plane], expected.planes[plane], "plane " + std::to_string(plane));
  }
  expectSameBits(actual.decoded, expected.decoded, "decoded");
  expectSame(actual.statistics, expected.statistics);
}

void expectHonest(const Outcome& outcome, const Tensor& tensor) {
  double errorSquares = 0;
  float maxError = 0;
  bool zerosStayed = true;
  for (std::size_t i = 0; i < tensor.values.size(); ++i) {
    errorSquares += std::pow(static_cast<double>(tensor.values[i]) - outcome.decoded[i], 2);
    maxError = std::max(maxError, std::abs(tensor.values[i] - outcome.decoded[i]));
    zerosStayed = zerosStayed && outcome.decoded[i] == 0;
  }
  const Statistics& statistics = outcome.statistics;
  ASSERT_TRUE(std::isfinite(errorSquares));
  EXPECT_TRUE(std::isfinite(statistics.maxError));
  EXPECT_NEAR(statistics.errorSquares, errorSquares, 1e-9 * errorSquares);
  EXPECT_EQ(statistics.maxError, maxError);
  EXPECT_EQ(statistics.errors.total(), std::ssize(tensor.values));
  if (statistics.weightSquares == 0) {
    EXPECT_TRUE(zerosStayed);
  }
  if (tensor.values.empty()) return;
  const auto worst = static_cast<std::size_t>(statistics.maxErrorAt);
  EXPECT_EQ(std::abs(tensor.values[worst] - outcome.decoded[worst]), maxError);
}

std::vector<float> asFloats(const Bytes& bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<std::uint8_t*>(values.data()));
  return values;
}

double errorOf(const Tensor& tensor, const std::vector<float>& decoded) {
  double sum = 0;
  for (std::size_t i = 0; i < decoded.size(); ++i) {
    const double error = static_cast<double>(tensor.values[i]) - decoded[i];
    sum += error * error *
           (tensor.importance.empty() ? 1 : tensor.importance[i % tensor.importance.size()]);
  }
  return sum;
}

std::vector<float> normalValues(std::int64_t count, float sigma, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(sigma * normal(random));
  return values;
}

std::vector<float> studentValues(std::int64_t count, float sigma, unsigned seed) {
  constexpr int kDegrees = 4;
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) {
    double squares = 0;
    for (int i = 0; i < kDegrees; ++i) squares += std::pow(normal(random), 2);
    value = static_cast<float>(sigma * normal(random) / std::sqrt(squares / kDegrees));
  }
  return values;
}

Tensor goldenInput(const std::string& name) {
  static const GoldenFile file("inputs.safetensors");
  return {name, file.header.at(name).at("shape"), asFloats(file.bytesOf(name))};
}

Bytes goldenBytes(const std::string& key) {
  static const GoldenFile file("outputs.safetensors");
  return file.bytesOf(key);
}

std::vector<float> goldenFloats(const std::string& key) { return asFloats(goldenBytes(key)); }

void OnBackend::SetUp() {
  if (GetParam() == "reference") {
    backend_ = makeReferenceDevice();
  } else if (GetParam() == "cuda") {
    try {
      backend_ = makeCudaDevice();
    } catch (const DeviceError& error) {
      ASSERT_EQ(std::getenv("QUANTSCOPE_REQUIRE_GPU"), nullptr) << error.what();
      GTEST_SKIP() << error.what();
    }
  } else {
    for (const std::int64_t target : instructionSets()) {
      if (GetParam() == hwy::TargetName(target)) hwy::SetSupportedTargetsForTest(target);
    }
    backend_ = makeCpuDevice();
  }
}

void OnBackend::TearDown() { hwy::SetSupportedTargetsForTest(0); }

std::vector<std::string> backendNames() {
  std::vector<std::string> names = {"reference", "cuda"};
  for (const std::int64_t target : instructionSets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

}  // namespace quantscope::test
