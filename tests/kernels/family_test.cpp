// A family that no back end has a fast path for, and that shares no arithmetic with the others: one
// nine-bit code for two weights, which is a point on one of eight circles. This is all that a new
// family has to write.

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "kernels/comparison.h"
#include "kernels/fit.h"
#include "kernels/reading.h"
#include "kernels/schemes/traits.h"
#include "tests/kernels/harness.h"

namespace quantscope::test {
namespace polar {
namespace {

constexpr int kCodeBits = 9;
constexpr int kAngles = 64;
constexpr float kRadii = 7;
constexpr float kTurn = 2 * std::numbers::pi_v<float> / kAngles;

BlockRecords records(const Scheme& /*scheme*/, std::int64_t size) {
  const std::int64_t pairs = ceilDiv(size, 2);
  return {{{.name = "points", .recordBytes = ceilDiv(pairs * kCodeBits, 8)},
           {.name = "scales", .type = PlaneType::F32, .recordBytes = 4}},
          {{"point", Role::Code, kCodeBits, 2, {{0, 0, kCodeBits, 0, {{pairs, kCodeBits}}}}},
           {"scale", Role::Scale, 32, size, {{1, 0, 32}}}},
          1 << kCodeBits};
}

/// Whether to clip each block's longest pair a little.
void fit(Fit& chosen, const TensorPasses& passes) {
  std::vector<Fit> both = {chosen, chosen};
  both[1].factor = 0.97F;
  const std::vector<double> errors = passes.sum(both, Measures::Error);
  chosen = both[errors[1] < errors[0] ? 1 : 0];
}

void encode(const FloatChunk& chunk, ItemWriter& items) {
  for (std::int64_t block = 0; block < items.layout.blockCount(); ++block) {
    const Range range = items.layout.weightsOf(block);
    std::vector<std::complex<float>> pairs;
    float scale = 0;
    for (std::int64_t i = range.begin; i < range.end; i += 2) {
      pairs.emplace_back(chunk.weights[i], i + 1 < range.end ? chunk.weights[i + 1] : 0);
      scale = std::max(scale, std::abs(pairs.back()) * chunk.fit.factor / kRadii);
    }
    items.put(Role::Scale, block, 0, bitsOf(scale));
    items.statuses.push_back(scale == 0 ? ScaleStatus::Zero : ScaleStatus::Stored);
    for (std::int64_t i = 0; i < std::ssize(pairs) && scale != 0; ++i) {
      const auto radius = std::lround(std::min(std::abs(pairs[i]) / scale, kRadii));
      const auto angle = (std::lround(std::arg(pairs[i]) / kTurn) + kAngles) % kAngles;
      items.put(Role::Code, block, i, radius * kAngles + angle);
    }
  }
}

std::vector<Reading> decode(const ItemReader& items, std::span<const std::int64_t> weights) {
  std::vector<Reading> readings;
  for (const std::int64_t weight : weights) {
    const std::int64_t block = items.layout.blockOf(weight);
    const std::int64_t position = weight - items.layout.weightsOf(block).begin;
    const std::uint32_t code = items.get(Role::Code, block, position / 2);
    const float scale = floatOf(items.get(Role::Scale, block));
    const std::uint32_t radius = code / kAngles;
    const auto point =
        std::polar(scale * static_cast<float>(radius), kTurn * static_cast<float>(code % kAngles));
    readings.push_back({code, scale, {}, position % 2 == 0 ? point.real() : point.imag()});
  }
  return readings;
}

constexpr SchemeFamily kFamily = {.records = records,
                                  .cost = [](const Scheme&) { return 100; },
                                  .fit = fit,
                                  .encode = encode,
                                  .decode = decode,
                                  .valueOf =
                                      [](const Scheme&, Role role, std::uint32_t bits) {
                                        return role == Role::Scale ? floatOf(bits)
                                                                   : static_cast<float>(bits);
                                      }};

Scheme scheme() {
  static const SchemeType row{.name = "polar",
                              .bits = 4,
                              .block = {16, 16, 16, 16},
                              .groupings = {Grouping::Block},
                              .scales = {ScaleType::F32},
                              .functions = &kFamily};
  return defaultScheme(row);
}

}  // namespace
}  // namespace polar

namespace {

class NewFamily : public OnBackend {};
INSTANTIATE_TEST_SUITE_P(, NewFamily, testing::Values("cpu", "cuda"),
                         [](const auto& backend) { return backend.param; });

TEST_P(NewFamily, HasNoFastPathWhileTheOthersDo) {
  EXPECT_FALSE(backend().supports(polar::scheme()));
  for (const char* scheme : {"int4", "q4_k", "f16"}) {
    EXPECT_TRUE(backend().supports(parseScheme(scheme))) << scheme;
  }
}

// One job is cut up for the threads. Its rows end in a short block, with half a pair.
TEST_P(NewFamily, GivesTheReferencesBytesAndHonestFigures) {
  constexpr std::int64_t kRows = 70;
  constexpr std::int64_t kColumns = 1003;
  std::vector<float> values = normalValues(kRows * kColumns, 0.02F, 1);
  std::fill_n(values.begin(), 16, 0.0F);
  const Tensor tensor("weights", {kRows, kColumns}, values, FloatType::BF16);
  const Outcome outcome = quantize(backend(), polar::scheme(), tensor);
  expectSame(outcome, quantize(*makeReferenceDevice(), polar::scheme(), tensor, 500));
  expectHonest(outcome, tensor);

  const Statistics& figures = outcome.statistics;
  EXPECT_GT(figures.sqnrDb().value(), 20);
  EXPECT_EQ(figures.codeUse.size(), 512U);
  EXPECT_EQ(std::reduce(figures.codeUse.begin(), figures.codeUse.end()), kRows * 502);
  EXPECT_EQ(figures.scales.total(), kRows * 63);
  EXPECT_EQ(figures.zeroScales, 1);
}

TEST_P(NewFamily, SharesACallInTheDevicesMemoryWithSupportedJobs) {
  const Tensor tensor("weights", {6, 64}, normalValues(384, 1, 2));
  std::vector<Buffer> memory;
  const auto allocate = [&](std::int64_t bytes) {
    return memory.emplace_back(backend().tryAllocate(bytes)).get();
  };
  const auto fetch = [&](const void* from, std::int64_t bytes) {
    Bytes content(bytes);
    backend().copy(content.data(), from, bytes);
    return content;
  };
  constexpr std::int64_t kFloatBytes = 384 * sizeof(float);
  Weights resident = tensor.weights();
  resident.data = allocate(kFloatBytes);
  backend().copy(memory.back().get(), tensor.stored.data(), kFloatBytes);
  const Profile profile = backend().profile({&resident, 1}).front();

  const Scheme schemes[] = {polar::scheme(), parseScheme("int4"), parseScheme("f16"),
                            polar::scheme(), parseScheme("q8_0")};
  std::vector<Fit> fits;
  for (const Scheme& scheme : schemes) {
    fits.push_back(fitTensor(backend(), scheme, matrixOf(scheme, tensor.shape, true), profile,
                             [&](const Chunk&) { return resident; }));
  }
  std::vector<QuantizeJob> jobs;
  std::vector<DecodeJob> decodings;
  for (const Fit& fit : fits) {
    const Layout layout(fit.scheme, fit.matrix);
    QuantizeJob& job = jobs.emplace_back(QuantizeJob{&fit, {0, fit.matrix}, resident});
    for (const Plane& plane : layout.planes()) job.planes.push_back(allocate(plane.bytes));
    decodings.push_back({fit.scheme,
                         job.chunk,
                         {job.planes.begin(), job.planes.end()},
                         reinterpret_cast<float*>(allocate(kFloatBytes))});
  }
  const std::vector<Statistics> figures = backend().analyze(jobs);
  backend().decode(decodings);

  for (std::size_t i = 0; i < jobs.size(); ++i) {
    SCOPED_TRACE(i);
    const Outcome expected = quantize(*makeReferenceDevice(), schemes[i], tensor);
    Outcome actual{schemes[i],
                   fits[i].matrix,
                   {},
                   figures[i],
                   asFloats(fetch(decodings[i].values, kFloatBytes))};
    actual.statistics.weightSquares = profile.sumSquares;
    for (std::size_t plane = 0; plane < expected.planes.size(); ++plane) {
      actual.planes.push_back(fetch(jobs[i].planes[plane], std::ssize(expected.planes[plane])));
    }
    expectSame(actual, expected);
  }
}

TEST(NewFamilyBytes, AreLaidOutReadAndCounted) {
  const Tensor tensor("rows", {2, 5}, {0, 7, 3, 0, -1, 0, 0, 0, -14, 2});
  const Outcome outcome = quantize(*makeCpuDevice(), polar::scheme(), tensor);
  const Layout layout(outcome.scheme, outcome.matrix);
  EXPECT_EQ(layout.totalBytes(), 2 * (4 + 4));
  EXPECT_EQ(layout.bitsOf(8).front().firstBit, 32 + 9);
  EXPECT_EQ(layout.ownerOf(0, 32 + 17).weights, (Range{7, 9}));
  EXPECT_EQ(layout.ownerOf(0, 26).weights, (Range{4, 5}));
  EXPECT_TRUE(levelsByCode(outcome.scheme).empty());

  DecodeJob job{outcome.scheme, {0, outcome.matrix}};
  for (const Bytes& plane : outcome.planes)
    job.planes.push_back(reinterpret_cast<const std::byte*>(plane.data()));
  const std::vector<Reading> readings = readWeightsAt(job.scheme, job.chunk, job.planes, {8, 7, 2});
  EXPECT_EQ(readings[0].code, 7 * 64 + 48);
  EXPECT_EQ(readings[1].code, readings[0].code);
  EXPECT_EQ(readings[2].code, 3 * 64);
  EXPECT_EQ(readings[0].scale, 2);
  EXPECT_FLOAT_EQ(readings[0].decoded, -14);
  EXPECT_EQ(readings[2].decoded, 3);

  Statistics counted;
  countStored(job, counted);
  EXPECT_EQ(counted.codeUse, outcome.statistics.codeUse);
  EXPECT_EQ(counted.codeUse[readings[0].code], 1);
  EXPECT_TRUE(counted.scales == outcome.statistics.scales);
}

}  // namespace
}  // namespace quantscope::test
