// Every scheme on every back end. A new table row joins by itself; a new input goes in cases.cpp.

#include <algorithm>
#include <cmath>
#include <future>
#include <limits>

#include "kernels/fit.h"
#include "tests/kernels/cases.h"

namespace quantscope::test {
namespace {

class Agreement : public OnBackend {};
QUANTSCOPE_ON_EVERY_BACKEND(Agreement);

TEST_P(Agreement, EverySchemeOnAwkwardInputsInChunksOfAnySize) {
  const auto reference = makeReferenceDevice();
  const std::vector<Tensor> tensors = tensorCases();
  int turn = 0;
  for (const Scheme& scheme : schemeCases()) {
    for (const Tensor& tensor : tensors) {
      SCOPED_TRACE(toString(scheme) + " on " + tensor.name);
      const Outcome expected = quantize(*reference, scheme, tensor);
      const bool isReference = GetParam() == "reference";
      if (isReference) expectHonest(expected, tensor);
      const bool cut = isReference || ++turn % 7 == 0;
      expectSame(quantize(backend(), scheme, tensor, cut ? 300 : 1 << 30), expected);
      if (HasFailure()) return;
    }
  }
}

TEST_P(Agreement, LargeTensorsGiveTheSameEveryTime) {
  const Tensor tensor("large", {256, 2304}, studentValues(589824, 0.02F, 1), FloatType::BF16);
  const auto reference = makeReferenceDevice();
  for (const char* scheme :
       {"int4", "int3:b72:asym", "int8:row", "int5:tensor", "kbit4", "nf4:nested", "nf4:b32:nested",
        "fp4:b2048:nested", "fp8_e4m3:tile128", "kbit3:tiled", "q4_k", "f16"}) {
    SCOPED_TRACE(scheme);
    const Outcome first = quantize(backend(), scheme, tensor);
    expectSame(first, quantize(*reference, scheme, tensor));
    EXPECT_EQ(quantize(backend(), scheme, tensor).statistics.errorSquares,
              first.statistics.errorSquares);
  }
}

// Such shapes have kernels of their own. The odd number of blocks leaves a warp half empty.
TEST_P(Agreement, WholeBlocksOfAPowerOfTwoInEveryType) {
  const auto reference = makeReferenceDevice();
  int turn = 0;
  for (const Scheme& usual : schemeCases()) {
    if (usual.has(Flag::Search) || usual.has(Flag::Fit) || usual.type->alwaysSearches) continue;
    const int size = 32 << (++turn % 8);
    Scheme scheme = usual;
    if (scheme.type->block.accepts(size) && scheme.blockSize > 0) scheme.blockSize = size;
    const std::int64_t columns = std::max(scheme.blockSize, 32);
    const std::int64_t rows = 40'000 / columns | 1;
    const Tensor tensor("aligned", {rows, columns}, studentValues(rows * columns, 0.02F, turn),
                        static_cast<FloatType>(turn % 3));
    SCOPED_TRACE(toString(scheme));
    expectSame(quantize(backend(), scheme, tensor), quantize(*reference, scheme, tensor));
    if (HasFailure()) return;
  }
}

// A GPU finds these codes in tables. Under a peak of 6, NVFP4's scale is 1 and every tie is met.
// The blocks after those shrink until their scales are subnormal, and then zero.
TEST_P(Agreement, FourBitCodesOfEverySixteenBitValue) {
  const auto reference = makeReferenceDevice();
  for (const FloatType type : {FloatType::F16, FloatType::BF16}) {
    std::vector<float> values;
    for (std::uint32_t bits = 0; bits <= 0xFFFFU; ++bits) {
      if (values.size() % 16 == 0) values.push_back(6);
      const float value = type == FloatType::F16 ? halfToFloat(bits) : bfloatToFloat(bits);
      if (std::abs(value) <= 6) values.push_back(value);
    }
    for (const float value : normalValues(4096, 1, 5)) {
      values.push_back(std::ldexp(value, -static_cast<int>(values.size() / 64 % 24)));
    }
    const std::int64_t rows = std::ssize(values) / 64;
    values.resize(rows * 64);
    const Tensor tensor("every_value", {rows, 64}, values, type);
    for (const char* scheme : {"int4", "kbit4", "nf4", "nf4:nested", "nvfp4"}) {
      SCOPED_TRACE(scheme);
      expectSame(quantize(backend(), scheme, tensor), quantize(*reference, scheme, tensor));
    }
  }
}

// A CPU searches short blocks in the lanes of a vector, by code of its own. The rows' sizes cross
// the whole range of each type of scale.
TEST_P(Agreement, SearchesOfShortBlocksInEveryTypeOfScale) {
  std::vector<float> values = studentValues(std::int64_t{53} * 256, 1, 3);
  for (int i = 0; i < std::ssize(values); ++i) values[i] = std::ldexp(values[i], i / 256 - 32);
  Tensor tensor("sizes", {53, 256}, values);
  const auto reference = makeReferenceDevice();
  for (const bool weighted : {false, true}) {
    for (int i = 0; i < 256 && weighted; ++i)
      tensor.importance.push_back(i < 32 ? 0 : 1 / static_cast<float>(1 + i * i % 41));
    for (const char* scheme :
         {"int3:b16:search:scale=f32", "int4:search:scale=bf16", "int2:b8:asym:search",
          "int5:asym:search:scale=bf16", "int8:asym:search:scale=f32", "kbit4:search",
          "kbit5:search:scale=f16", "nf4:b32:search", "fp6_e2m3:b32:search", "q5_0:search",
          "q8_0:search", "iq4_nl", "q2_k:search", "q3_k", "q5_k", "q6_k", "fp6_k", "iq4_xs"}) {
      SCOPED_TRACE(scheme);
      expectSame(quantize(backend(), scheme, tensor), quantize(*reference, scheme, tensor));
    }
  }
}

TEST_P(Agreement, OneCallServesManyResidentTensorsOfMixedSchemes) {
  const std::vector<Scheme> schemes = schemeCases();
  const Tensor tensor("pool", {4, 512}, studentValues(2048, 0.02F, 2), FloatType::BF16);
  const Buffer resident = backend().tryAllocate(4096);
  backend().copy(resident.get(), tensor.stored.data(), 4096);

  const auto reference = makeReferenceDevice();
  constexpr int kJobs = 700;
  std::vector<Fit> fits;
  fits.reserve(kJobs);
  std::vector<QuantizeJob> onHost;
  std::vector<QuantizeJob> onDevice;
  for (std::int64_t i = 0; i < kJobs; ++i) {
    const std::int64_t shape[] = {i / 2 % 4, 512};
    const Scheme scheme =
        adaptToShape(schemes[i % 2 == 0 ? 0 : i / 2 % schemes.size()], shape, true).scheme;
    const Matrix matrix = matrixOf(scheme, shape, true);
    const Weights weights = tensor.weights().slice(i % 17, matrix.size());
    const Profile profile = reference->profile({&weights, 1}).front();
    fits.push_back(fitTensor(*reference, scheme, matrix, profile, [&](const Chunk& chunk) {
      return weights.slice(chunk.firstWeight, chunk.matrix.size());
    }));
    onHost.push_back({&fits.back(), {0, fits.back().matrix}, weights});
    onDevice.push_back(onHost.back());
    onDevice.back().weights.data = resident.get() + 2 * (i % 17);
  }
  const std::vector<Statistics> expected = reference->analyze(onHost);
  const std::vector<Statistics> actual = backend().analyze(onDevice);
  ASSERT_EQ(actual.size(), expected.size());
  for (int i = 0; i < kJobs && !HasFailure(); ++i) {
    SCOPED_TRACE(toString(fits[i].scheme));
    if (expected[i].count > 0) expectSame(actual[i], expected[i]);
    EXPECT_EQ(actual[i].count, expected[i].count);
  }
}

// Runs of jobs in different types need different kernels' limits at the same time.
TEST_P(Agreement, OneCallServesManyAlignedTensorsOfMixedTypes) {
  const std::vector<float> values = studentValues(2048, 0.02F, 3);
  const Tensor tensors[] = {{"narrow", {4, 512}, values, FloatType::BF16},
                            {"wide", {4, 512}, values}};
  const Fit fit{.scheme = parseScheme("int4"), .matrix = {4, 512}};
  std::vector<QuantizeJob> jobs(1536, {&fit, {0, fit.matrix}});
  for (std::size_t i = 0; i < jobs.size(); ++i) jobs[i].weights = tensors[i / 256 % 2].weights();
  const QuantizeJob kinds[] = {jobs.front(), jobs.back()};
  const std::vector<Statistics> expected = makeReferenceDevice()->analyze(kinds);
  const std::vector<Statistics> actual = backend().analyze(jobs);
  for (std::size_t i = 0; i < jobs.size() && !HasFailure(); ++i) {
    expectSame(actual[i], expected[i / 256 % 2]);
  }
}

TEST_P(Agreement, ManyThreadsAnalyzeAtOnce) {
  const Tensor tensor("weights", {64, 512}, studentValues(1 << 15, 0.02F, 4));
  const Fit fit{.scheme = parseScheme("int4"), .matrix = {64, 512}};
  std::vector<QuantizeJob> rows;
  for (std::int64_t first = 0; first < fit.matrix.size(); first += 512) {
    rows.push_back({&fit, {first, {1, 512}}, tensor.weights().slice(first, 512)});
  }
  const std::vector<Statistics> expected = backend().analyze(rows);
  std::vector<std::future<std::vector<Statistics>>> calls(20);
  for (std::size_t first = 0; first < calls.size(); ++first) {
    calls[first] = std::async(std::launch::async, [&, first] {
      return backend().analyze(std::span(rows).subspan(first));
    });
  }
  for (std::size_t first = 0; first < calls.size(); ++first) {
    std::size_t row = first;
    for (const Statistics& actual : calls[first].get()) expectSame(actual, expected[row++]);
    EXPECT_EQ(row, rows.size());
  }
}

TEST_P(Agreement, ProfileCountsNonFiniteWeightsAndLeavesThemOut) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const FloatType type : {FloatType::F32, FloatType::F16, FloatType::BF16}) {
    std::vector<float> values(300'001, 0.5F);
    values[3] = std::nanf("");
    values[70'000] = kInfinity;
    values[300'000] = -kInfinity;
    values[5] = -3;
    values[299'999] = 2;
    const Tensor mixed("mixed", {300'001}, values, type);
    const Tensor hopeless("hopeless", {40}, std::vector(40, kInfinity), type);
    const Weights jobs[] = {mixed.weights(), hopeless.weights(), {}};
    const std::vector<Profile> profiles = backend().profile(jobs);

    EXPECT_EQ(profiles[0].nonFinite, 3);
    EXPECT_EQ(profiles[0].minimum, -3);
    EXPECT_EQ(profiles[0].maximum, 2);
    EXPECT_EQ(profiles[0].sumSquares, 9 + 4 + 299'996 * 0.25);
    EXPECT_EQ(profiles[0].values.total(), 299'998);
    EXPECT_EQ(profiles[0].values.bins().size(), 3U);
    EXPECT_EQ(profiles[1].nonFinite, 40);
    EXPECT_EQ(profiles[1].maximum, 0);
    EXPECT_EQ(profiles[2].count, 0);
  }
}

}  // namespace
}  // namespace quantscope::test
