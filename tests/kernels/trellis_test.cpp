// A search takes some microseconds for each weight, so the matrices here are small.

#include "kernels/families/trellis/trellis.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "kernels/families/trellis/encoder.h"
#include "kernels/feedback/trellis_solver.h"
#include "kernels/fit.h"
#include "tests/kernels/harness.h"

namespace quantscope::trellis {
namespace {

using namespace quantscope::test;

template <typename Item>
Bytes storedAs(const std::vector<Item>& items) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(items.data());
  return {first, first + items.size() * sizeof(Item)};
}

Tensor normalTensor(std::int64_t rows, std::int64_t columns) {
  return {"normal", {rows, columns}, normalValues(rows * columns, 0.02F, 1)};
}

Fit fitOf(const char* scheme, const Tensor& tensor) {
  const auto device = makeCpuDevice();
  const Weights weights = tensor.weights();
  return fitTensor(*device, parseScheme(scheme), {tensor.shape[0], tensor.shape[1]},
                   device->profile({&weights, 1}).front(), [&](const Chunk& chunk) {
                     return weights.slice(chunk.firstWeight, chunk.matrix.size());
                   });
}

TEST(Trellis, ReadsStatesAndCodebooksAsTheFormatDoes) {
  std::vector<std::uint32_t> ring(16);
  std::iota(reinterpret_cast<std::uint8_t*>(ring.data()),
            reinterpret_cast<std::uint8_t*>(ring.data()) + 64, 0);
  EXPECT_EQ(stateAt(ring.data(), 2, 0), 62704U);
  EXPECT_EQ(stateAt(ring.data(), 2, 3), 15363U);
  EXPECT_EQ(stateAt(ring.data(), 2, 255), 15676U);
  EXPECT_NEAR(valueOf(k3Inst, 1), -0.91943, 1e-5);
  EXPECT_NEAR(valueOf(kMcg, 2), -0.75928, 1e-5);
  EXPECT_NEAR(valueOf(kMul1, 1), 0.64111, 1e-5);
  for (int position = 0; position < kPositions; ++position) {
    EXPECT_EQ(positionOf(placeOf(position)), position);
  }
}

// The values are those of GPTQModel 7.7.0's ExllamaV3TorchLinear, which does not round its
// codebooks to binary16.
TEST(Trellis, DecodesAsGptqModelDoes) {
  const struct {
    int bits;
    std::uint32_t multiplier;
    float values[4];
  } kCases[] = {{3, kMul1, {0.44348F, -0.00857F, -0.12467F, -0.00125F}},
                {5, kMcg, {0.27554F, -0.00214F, -0.17633F, -0.01506F}},
                {2, k3Inst, {-0.16862F, -0.02062F, -0.01338F, 0.00015F}},
                {8, kMul1, {0.6075F, 0.01815F, 0.04082F, 0.01344F}}};
  constexpr int kWeights[] = {0, 256 + 17, 77 * 256 + 130, 127 * 256 + 255};
  std::vector<std::uint16_t> inputs(256);
  std::vector<std::uint16_t> outputs(128);
  for (int j = 0; j < 256; ++j) inputs[j] = floatToHalf((static_cast<float>(j % 7) - 2.5F) / 8);
  for (int i = 0; i < 128; ++i) outputs[i] = floatToHalf(static_cast<float>(i % 3) - 0.75F);

  for (const auto& [bits, multiplier, values] : kCases) {
    Bytes rings(std::size_t{4096} * bits);
    for (std::size_t i = 0; i < rings.size(); ++i) rings[i] = i * 2654435761 >> 13 & 255;
    const std::vector<float> decoded =
        decode(*makeCpuDevice(), parseScheme("trellis" + std::to_string(bits)), {128, 256},
               {rings, storedAs(inputs), storedAs(outputs), storedAs(std::vector{multiplier})});
    for (int i = 0; i < 4; ++i) EXPECT_NEAR(decoded[kWeights[i]], values[i], 5e-4) << bits;
  }
}

TEST(Trellis, CountsItsPaddingAndFallsBackWhereThatWouldDouble) {
  const Scheme scheme = parseScheme("trellis3");
  EXPECT_EQ(Layout(scheme, {320, 960}).totalBytes(), 384 * 1024 * 3 / 8 + 2 * (384 + 1024) + 4);
  EXPECT_EQ(adaptToShape(scheme, std::vector<std::int64_t>{100, 100}, true).reason, "");
  const Adapted thin = adaptToShape(scheme, std::vector<std::int64_t>{8, 4096}, true);
  EXPECT_EQ(toString(thin.scheme), "int3");
  EXPECT_EQ(thin.reason,
            "trellis3's padding to multiples of 128 would more than double 8 × 4096 weights");
}

TEST(Trellis, ItsLayoutTilesAndReadingsAgreeOnEveryBit) {
  for (int bits = 1; bits <= kMostBits; ++bits) {
    const Layout layout(parseScheme("trellis" + std::to_string(bits)), {200, 139});
    ItemWriter items(layout);
    for (std::int64_t i = 0; i < layout.planes()[kRings].bytes; ++i) {
      items.planes[kRings][i] = static_cast<std::byte>(i * i * 2654435761 >> 20);
    }
    const ItemReader reader{layout, items.planes};
    for (std::int64_t weight = 0; weight < layout.matrix().size(); weight += 997) {
      std::uint32_t code = 0;
      for (const BitRun& run : layout.bitsOf(weight)) {
        for (int i = 0; i < run.width; ++i) {
          const std::int64_t bit = run.firstBit + i;
          const BitOwner owner = layout.ownerOf(run.plane, bit);
          ASSERT_EQ(owner.field, run.field);
          ASSERT_EQ(owner.shift, run.shift + i);
          if (run.plane != kRings) continue;
          ASSERT_EQ(owner.weights, (Range{weight, weight + 1}));
          code |= (std::to_integer<unsigned>(items.planes[kRings][bit / 8]) >> bit % 8 & 1)
                  << owner.shift;
        }
      }
      const TileReading tile = readTile(reader, weight);
      const Step& step = tile.steps[tile.position];
      EXPECT_EQ(step.state % (1 << bits), code);
      EXPECT_EQ(step.row, weight / 139 % kSide);
      EXPECT_EQ(step.column, weight % 139 % kSide);
      for (int i = 0; i < kStateBits; ++i) {
        EXPECT_EQ(tile.bitAt((tile.position + 1) * bits - 1 - i), (step.state >> i & 1) != 0);
      }
      EXPECT_EQ(kTrellises.decode(reader, {&weight, 1}).front().code, code);
    }
  }
}

TEST(Trellis, FindsTheChunksOfAnyBytes) {
  const Layout layout(parseScheme("trellis2"), {1000, 200});
  for (const int plane : {kRings, kOutputScales}) {
    for (std::int64_t first = 0; first + 700 < layout.planes()[plane].bytes; first += 333) {
      std::int64_t held = 0;
      for (const Chunk& chunk : layout.chunksHolding(plane, {first, first + 700}, 1)) {
        for (const Range piece : layout.piecesOf(plane, chunk)) {
          held += std::max<std::int64_t>(
              0, std::min(piece.end, first + 700) - std::max(piece.begin, first));
        }
      }
      ASSERT_EQ(held, 700) << first;
    }
  }
}

// The benchmark holds the rates to their targets; a sample this small varies by 0.05 dB.
TEST(Trellis, ComesCloseToTheBoundOnNormalData) {
  const Tensor tensor = normalTensor(128, 256);
  const auto device = makeCpuDevice();
  for (const auto& [scheme, least] :
       {std::pair{"trellis2", 11.55}, {"trellis3", 17.5}, {"trellis4", 23.4}}) {
    EXPECT_GT(quantize(*device, scheme, tensor).statistics.sqnrDb(), least) << scheme;
  }
}

TEST(Trellis, LeavesHalfTheErrorInThePadding) {
  EXPECT_GT(quantize(*makeCpuDevice(), "trellis4", normalTensor(64, 128)).statistics.sqnrDb(),
            25.3);
}

TEST(Trellis, SparesTheColumnsThatMatter) {
  const Tensor even = normalTensor(128, 128);
  Tensor weighted = even;
  for (const float value : normalValues(128, 1, 6))
    weighted.importance.push_back(std::exp(2 * value));
  const auto device = makeCpuDevice();
  EXPECT_LT(errorOf(weighted, quantize(*device, "trellis5", weighted).decoded),
            0.6 * errorOf(weighted, quantize(*device, "trellis5", even).decoded));
}

TEST(Trellis, StaysFiniteAndHonestOnAwkwardWeights) {
  const auto device = makeCpuDevice();
  const auto outcomeOf = [&](const auto& change) {
    std::vector<float> values = normalValues(12'000, 1, 2);
    for (int i = 0; i < std::ssize(values); ++i) values[i] = change(values[i], i);
    const Tensor tensor("awkward", {100, 120}, values);
    Outcome outcome = quantize(*device, "trellis5", tensor);
    expectHonest(outcome, tensor);
    return outcome;
  };
  outcomeOf([](float, int) { return 0.0F; });
  const Outcome holes = outcomeOf([](float w, int i) { return i < 120 || i % 120 == 7 ? 0 : w; });
  EXPECT_EQ(std::ranges::count(holes.decoded, 0.0F), 219);
  for (const float size : {1e-8F, 1e7F}) {
    EXPECT_GT(outcomeOf([&](float w, int) { return w * size; }).statistics.sqnrDb(), 28);
  }
  EXPECT_GT(outcomeOf([](float, int) { return 0.37F; }).statistics.sqnrDb(), 20);
  EXPECT_GT(outcomeOf([](float w, int i) { return i == 300 ? 1e4F : w; }).statistics.sqnrDb(), 25);
  EXPECT_EQ(outcomeOf([](float w, int) {
              return w > 0 ? FLT_MAX : -FLT_MAX;
            }).statistics.scalesSaturatedHigh,
            100);
  const Outcome dust = outcomeOf([](float w, int) { return w * 1e-41F; });
  EXPECT_EQ(dust.statistics.scalesSaturatedLow, 100);
  EXPECT_EQ(std::ranges::count(dust.decoded, 0.0F), 12'000);
}

TEST(Trellis, AnEstimateFromAFewTilesIsNearTheTruth) {
  const Tensor tensor("heavy", {200, 256}, studentValues(51'200, 0.02F, 3));
  const auto device = makeCpuDevice();
  const Fit fit = fitOf("trellis5", tensor);
  Encoder encoder(fit, {0, fit.matrix}, tensor.values);
  const double estimate = errorOf(tensor, encoder.estimate(8, device->tileSearch()));
  EXPECT_NEAR(estimate / quantize(*device, "trellis5", tensor).statistics.errorSquares, 1, 0.08);
}

class Trellises : public OnBackend {};
QUANTSCOPE_ON_EVERY_BACKEND(Trellises);

TEST_P(Trellises, EveryRateFindsTheRingsOfTheReference) {
  if (GetParam() == "reference") GTEST_SKIP() << "it is the definition";
  // The second tile is out of the codebook's reach, and has many ties.
  std::vector<std::int16_t> targets;
  for (const float value : normalValues(kPositions, 1, 4)) targets.push_back(targetOf(value));
  for (int i = 0; i < kPositions; ++i) targets.push_back(i % 64 < 40 ? 2 * kHighestLevel : 0);
  static const auto kExpected = [&] {
    std::vector<std::vector<std::uint32_t>> all;
    for (int bits = 1; bits <= kMostBits; ++bits) {
      scalarTileSearch().search(targets, bits, all.emplace_back(2 * wordsOfRing(bits)).data());
    }
    return all;
  }();

  // On a GPU, each thread block takes several tiles in turn.
  const int copies = GetParam() == "cuda" ? 301 : 1;
  std::vector<std::int16_t> many;
  for (int i = 0; i < copies; ++i) many.insert(many.end(), targets.begin(), targets.end());
  for (int bits = 1; bits <= kMostBits; ++bits) {
    std::vector<std::uint32_t> rings(many.size() * bits / 32);
    backend().tileSearch().search(many, bits, rings.data());
    const std::vector<std::uint32_t>& expected = kExpected[bits - 1];
    for (std::size_t i = 0; i < rings.size(); ++i) {
      ASSERT_EQ(rings[i], expected[i % expected.size()]) << bits << " bits, word " << i;
    }
  }
}

/// The CPU with its best instructions, and the GPU.
class TrellisDevices : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      device_ = GetParam() == "cuda" ? makeCudaDevice() : makeCpuDevice();
    } catch (const DeviceError& error) {
      ASSERT_EQ(std::getenv("QUANTSCOPE_REQUIRE_GPU"), nullptr) << error.what();
      GTEST_SKIP() << error.what();
    }
  }

  std::unique_ptr<Device> device_;
};
INSTANTIATE_TEST_SUITE_P(, TrellisDevices, testing::Values("cpu", "cuda"),
                         [](const auto& device) { return device.param; });

TEST_P(TrellisDevices, ChunksOfAnySizeGiveTheSameBytes) {
  const Tensor tensor("odd", {230, 150}, studentValues(34'500, 0.02F, 5), FloatType::BF16);
  const Outcome whole = quantize(*makeCpuDevice(), "trellis5", tensor);
  expectHonest(whole, tensor);
  expectSame(quantize(*device_, parseScheme("trellis5"), tensor, 1), whole);
}

TEST_P(TrellisDevices, FeedbackLowersTheLossThatItReports) {
  constexpr std::int64_t kSize = 230;
  const Tensor tensor = normalTensor(100, kSize);
  const std::vector<float> sizes = normalValues(kSize, 0.5F, 6);
  std::vector<float> hessian(kSize * kSize);
  for (std::int64_t i = 0; i < kSize * kSize; ++i) {
    hessian[i] = std::pow(0.9F, static_cast<float>(std::abs(i / kSize - i % kSize))) *
                 std::exp(sizes[i / kSize] + sizes[i % kSize]);
  }
  const auto lossOf = [&](const std::vector<float>& decoded) {
    double loss = 0;
    for (std::int64_t i = 0; i < std::ssize(decoded); ++i) {
      for (std::int64_t j = 0, other = i - i % kSize; j < kSize; ++j, ++other) {
        loss += hessian[i % kSize * kSize + j] *
                static_cast<double>(tensor.values[i] - decoded[i]) *
                (tensor.values[other] - decoded[other]);
      }
    }
    return loss;
  };

  const auto solver = device_->makeTrellisSolver();
  const Fit fit = fitOf("trellis3", tensor);
  EXPECT_FALSE(
      solver->factor(std::vector(kSize * kSize, 0.0F).data(), kSize, {}, *fit.inputScales));
  ASSERT_TRUE(solver->factor(hessian.data(), kSize, {}, *fit.inputScales));
  std::int64_t columns = 0;
  const auto solve = [&] {
    return solver->solve(tensor.values, {0, fit.matrix}, 3,
                         [&](std::int64_t done) { columns += done; });
  };
  const auto [coded, loss] = solve();
  EXPECT_EQ(columns, 256);
  std::vector<float> decoded(tensor.values.size());
  coded.decode(decoded.data());
  EXPECT_NEAR(lossOf(decoded) / loss, 1, 1e-4);
  EXPECT_LT(loss, 0.35 * lossOf(quantize(*device_, "trellis3", tensor).decoded));
  EXPECT_EQ(solve().coded.rings, coded.rings);
}

}  // namespace
}  // namespace quantscope::trellis
