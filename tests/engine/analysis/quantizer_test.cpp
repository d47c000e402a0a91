#include "engine/analysis/quantizer.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/engine/analysis/pretend_gpu.h"
#include "tests/engine/model/memory_model.h"

namespace quantscope {
namespace {

using test::GpuState;
using test::kRoomyLimits;
using test::pretendSetup;
using Planes = std::map<int, std::vector<std::byte>>;

constexpr DeviceOptions kAuto{DeviceChoice::Auto, 1};
constexpr WorkLimits kTinyBudgets = {1 << 14, 4096, 8192, 2048, 700, 300, 1 << 24};
constexpr WorkLimits kTinySteps = {1 << 20, 0, 8192, 2048, 700, 300, 1 << 24};

ModelPointer smallModel() {
  std::mt19937 random(7);
  std::normal_distribution<float> normal;
  std::vector<MemoryTensor> tensors;
  for (const Matrix shape :
       {Matrix{3, 33}, {1, 1}, {5, 7}, {9, 257}, {2, 2051}, {4, 16}, {40, 64}}) {
    std::vector<float> values(shape.size());
    for (float& value : values) value = normal(random);
    tensors.push_back(memoryTensor("w" + std::to_string(tensors.size()), DataType::F32,
                                   {shape.rows, shape.columns}, values));
  }
  return makeMemoryModel(std::move(tensors));
}

Recipe everything(const char* scheme) { return {parseChoice(scheme), {}, true}; }

Planes planesOf(Quantizer& quantizer, const ModelPointer& model, const TensorResult& result) {
  Planes planes;
  Task task;
  quantizer.readPacked(model, result, task, [&](int plane, std::int64_t offset, auto bytes) {
    EXPECT_EQ(offset, std::ssize(planes[plane]));
    planes[plane].insert(planes[plane].end(), bytes.begin(), bytes.end());
  });
  return planes;
}

/// Compares with the CPU at its own limits, where every tensor is one chunk.
void expectUsualOutcome(Quantizer& quantizer, const ModelPointer& model, const char* scheme) {
  SCOPED_TRACE(scheme);
  Quantizer usual({DeviceChoice::Cpu, 1});
  Progress progress;
  Task task({}, [&](Progress now) { progress = now; });
  std::size_t delivered = 0;
  const auto results = quantizer.analyze(model, everything(scheme), task,
                                         [&](auto some) { delivered += some.size(); });
  EXPECT_EQ(progress.done, progress.total);
  EXPECT_EQ(delivered, results.size());
  for (const ResultPointer& wanted : usual.analyze(model, everything(scheme), task)) {
    const TensorResult& result = *results.at(wanted->tensor);
    const Statistics& expected = wanted->statistics;
    EXPECT_EQ(result.statistics.errors, expected.errors);
    EXPECT_EQ(result.statistics.scales, expected.scales);
    EXPECT_EQ(result.statistics.codeUse, expected.codeUse);
    EXPECT_EQ(result.statistics.maxErrorAt, expected.maxErrorAt);
    EXPECT_NEAR(result.statistics.errorSquares, expected.errorSquares,
                1e-6 * expected.errorSquares);
    EXPECT_EQ(result.profile->values, wanted->profile->values);
    EXPECT_EQ(planesOf(quantizer, model, result), planesOf(usual, model, *wanted));
  }
}

TEST(Quantizer, GivesTheSameWhereverTheWeightsLie) {
  const ModelPointer model = smallModel();
  for (const WorkLimits& limits : {kRoomyLimits, kTinyBudgets}) {
    // In host memory; on a device that is full, has room for some, or for all.
    for (const std::int64_t capacity : {0, 1, 20000, 1 << 26}) {
      SCOPED_TRACE(capacity);
      GpuState gpu{capacity};
      Quantizer quantizer(kAuto, pretendSetup(gpu, limits));
      for (const char* scheme : {"int4", "kbit3", "int5:asym:tensor", "int3:row", "int6:b24",
                                 "nf4:nested", "q4_k", "mixed_fp4"}) {
        expectUsualOutcome(quantizer, model, scheme);
      }
    }
  }
}

TEST(Quantizer, GivesTheSameWhenThreadsFeedTheDevice) {
  const ModelPointer model = smallModel();
  for (const std::int64_t capacity : {20000, 1 << 26}) {
    GpuState gpu{.capacity = capacity, .hasQueues = true};
    Quantizer quantizer({DeviceChoice::Cuda, 2}, pretendSetup(gpu, kTinySteps));
    expectUsualOutcome(quantizer, model, "int4");
    const std::int64_t queued = gpu.queuedBytes;
    EXPECT_GT(queued, 8000);
    expectUsualOutcome(quantizer, model, "kbit3");
    EXPECT_EQ(gpu.queuedBytes, queued);
  }
}

TEST(Quantizer, FeedsNeighboursInOneCopy) {
  // Pieces of 32 KiB hold the tensors of 9,252 and 16,408 bytes together.
  WorkLimits limits = kRoomyLimits;
  limits.stagingBytes = 1 << 18;
  GpuState gpu{.capacity = 1 << 26, .hasQueues = true};
  Quantizer quantizer({DeviceChoice::Cuda, 2}, pretendSetup(gpu, limits));
  expectUsualOutcome(quantizer, smallModel(), "int4");
  EXPECT_EQ(gpu.queuedBytes, roundUp(9252, 256) + 16408 + 10240);
}

TEST(Quantizer, IsSoundAfterAFeedIsStoppedOrFails) {
  const ModelPointer model = smallModel();
  for (int steps = 0; steps < 30; steps += 3) {
    GpuState gpu{.capacity = 1 << 26, .hasQueues = true, .queuedUntilFailure = 7 * steps};
    Quantizer quantizer({DeviceChoice::Auto, 2}, pretendSetup(gpu, kTinySteps));
    Task task({}, [left = steps](Progress) mutable {
      if (left-- == 0) throw Cancelled();
    });
    EXPECT_THROW(quantizer.analyze(model, everything("int4"), task), Cancelled);
    expectUsualOutcome(quantizer, model, "kbit2");
    EXPECT_EQ(quantizer.device().backend, gpu.queuedUntilFailure < 0 ? "cpu" : "cuda");
  }
}

/// It is wanted once, by `urgent`, after it was asked `asksLeft` times.
struct InterruptingLock : DeviceLock {
  void lock() override {}
  void unlock() override {
    if (asksLeft == -1 && urgent) std::exchange(urgent, {})();
  }
  bool isWanted() const override { return asksLeft-- == 0; }

  mutable int asksLeft = 0;
  std::function<void()> urgent;
};

TEST(Quantizer, StagesNoMoreThanItsLimitWhenAPauseHasPushedTheWeightsOut) {
  WorkLimits limits = kRoomyLimits;
  limits.stagingBytes = 1 << 14;
  limits.batchWeights = 1 << 15;
  limits.jobWeights = 1 << 12;
  // A tensor of two batches, and one batch of small tensors.
  std::vector tensors{memoryTensor("large", DataType::F32, {1024, 64}, std::vector(1 << 16, 1.0F))};
  for (int i = 0; i < 512; ++i) {
    tensors.push_back(
        memoryTensor("w" + std::to_string(i), DataType::F32, {2, 32}, std::vector(64, 1.0F)));
  }
  const ModelPointer model = makeMemoryModel(std::move(tensors));
  for (const int asks : {0, 1, 2}) {
    SCOPED_TRACE(asks);
    GpuState gpu{1 << 26};
    Quantizer quantizer(kAuto, pretendSetup(gpu, limits));
    Task task;
    quantizer.analyze(model, everything("int4"), task);
    InterruptingLock lock;
    lock.asksLeft = asks;
    lock.urgent = [&] { quantizer.analyze(smallModel(), everything("int4"), task); };
    const auto results = Quantizer(quantizer, lock).analyze(model, everything("int8"), task);
    EXPECT_FALSE(lock.urgent);
    EXPECT_EQ(results.back()->statistics.count, 64);
    EXPECT_LE(gpu.largestStaging, limits.stagingBytes);
  }
}

TEST(Quantizer, MovesWeightsOnceAndRemembersResultsUntilTheModelCloses) {
  GpuState gpu{1 << 26};
  Quantizer quantizer(kAuto, pretendSetup(gpu));
  ModelPointer model = smallModel();
  Task task;
  const auto first = quantizer.analyze(model, everything("int4"), task);
  const std::int64_t copied = gpu.copiedBytes;
  EXPECT_EQ(gpu.kernelCalls, 2);
  quantizer.analyze(model, everything("kbit4"), task);
  EXPECT_EQ(quantizer.analyze(model, everything("INT4:b32"), task), first);
  EXPECT_EQ(gpu.kernelCalls, 3);
  EXPECT_EQ(gpu.copiedBytes, copied);
  EXPECT_EQ(gpu.hostWeights, 0);

  EXPECT_GT(gpu.allocated, 0);
  model.reset();
  quantizer.releaseClosedModels();
  EXPECT_EQ(gpu.allocated, 0);
}

TEST(Quantizer, WritesOriginalAndDecodedValuesInAnyType) {
  const ModelPointer model = smallModel();
  for (const WorkLimits& limits : {kRoomyLimits, kTinyBudgets}) {
    GpuState gpu;
    Quantizer quantizer(kAuto, pretendSetup(gpu, limits));
    Task task;
    for (const ResultPointer& result : quantizer.analyze(model, everything("int3"), task)) {
      const std::int64_t count = model->tensors()[result->tensor].elements();
      std::vector<float> original;
      std::vector<float> decoded;
      quantizer.reconstruct(model, *result, {0, count}, task, [&](Range, auto before, auto after) {
        original.insert(original.end(), before.begin(), before.end());
        decoded.insert(decoded.end(), after.begin(), after.end());
      });
      for (const FloatType type : {FloatType::F32, FloatType::F16, FloatType::BF16}) {
        const std::int64_t bytes = count * bytesOf(type);
        std::vector<std::byte> expected(2 * bytes);
        narrow(original, type, expected.data());
        narrow(decoded, type, expected.data() + bytes);
        std::vector<std::byte> written(2 * bytes);
        const ValueJob jobs[] = {{result->tensor, nullptr, type, written.data()},
                                 {result->tensor, result.get(), type, written.data() + bytes}};
        quantizer.writeValues(model, jobs, false, task);
        EXPECT_TRUE(written == expected) << result->tensor;
      }
    }
  }
}

TEST(Quantizer, KeepsWeightsResidentBesideALoanOnlyWhereBothFit) {
  constexpr std::int64_t kSlot = 1 << 16;
  const ModelPointer model = smallModel();
  Task task;
  for (const bool roomy : {true, false}) {
    GpuState gpu{roomy ? std::int64_t{80} << 30 : 1 << 26};
    WorkLimits limits = kRoomyLimits;
    limits.residentBytes = gpu.capacity;
    Quantizer quantizer(kAuto, pretendSetup(gpu, limits));
    quantizer.analyze(model, everything("int4"), task);
    const std::int64_t resident = gpu.allocated;

    std::optional<DeviceLoan> loan = quantizer.lend(model->opened(), kSlot);
    ASSERT_TRUE(loan);
    EXPECT_EQ(gpu.allocated, kSlot + (roomy ? resident : 0));
    const auto readsAgain = [&](const char* scheme) {
      const std::int64_t copied = gpu.copiedBytes;
      quantizer.analyze(model, everything(scheme), task);
      return gpu.copiedBytes > copied;
    };
    EXPECT_EQ(readsAgain("int3"), !roomy);
    expectUsualOutcome(quantizer, model, "kbit4");

    loan.reset();
    readsAgain("int5");
    EXPECT_FALSE(readsAgain("int6"));
  }
  EXPECT_FALSE(Quantizer({DeviceChoice::Cpu, 1}).lend(model->opened(), kSlot));
}

TEST(Quantizer, ForgetsResultsBeyondItsBudget) {
  GpuState gpu{1 << 26};
  WorkLimits limits = kRoomyLimits;
  limits.resultBytes = 1;
  Quantizer quantizer(kAuto, pretendSetup(gpu, limits));
  const ModelPointer model = smallModel();
  Task task;
  for (int i = 0; i < 2; ++i) quantizer.analyze(model, everything("int4"), task);
  EXPECT_EQ(gpu.kernelCalls, 3);
}

TEST(Quantizer, GoesOnWithTheCpuWheneverTheGpuFails) {
  const ModelPointer model = smallModel();
  for (int calls = 0; calls < 130; calls += 7) {
    GpuState gpu{20000, calls};
    Quantizer quantizer(kAuto, pretendSetup(gpu, kTinyBudgets));
    expectUsualOutcome(quantizer, model, "int4");
    EXPECT_EQ(quantizer.device().backend, "cpu");
    EXPECT_THAT(quantizer.device().whyCpu, testing::HasSubstr("fell off the bus"));
  }
}

TEST(Quantizer, ReportsTheFailureOfADemandedGpuAndRecovers) {
  const ModelPointer model = smallModel();
  GpuState gpu{1 << 26, 0};
  Quantizer quantizer({DeviceChoice::Cuda, 1}, pretendSetup(gpu));
  Task task;
  EXPECT_THROW(quantizer.analyze(model, everything("int4"), task), DeviceError);
  expectUsualOutcome(quantizer, model, "int4");
}

TEST(Quantizer, IsSoundAfterBeingStoppedAnywhere) {
  const ModelPointer model = smallModel();
  for (int steps = 0; steps < 30; steps += 3) {
    GpuState gpu{1 << 26};
    Quantizer quantizer(kAuto, pretendSetup(gpu, kTinyBudgets));
    Task task({}, [left = steps](Progress) mutable {
      if (left-- == 0) throw Cancelled();
    });
    EXPECT_THROW(quantizer.analyze(model, everything("int4"), task), Cancelled);
    expectUsualOutcome(quantizer, model, "kbit2");
  }
}

TEST(Quantizer, SearchesInShorterCallsSoThatAStopIsPrompt) {
  const auto callsFor = [](const char* scheme) {
    GpuState gpu{1 << 26};
    WorkLimits limits = kRoomyLimits;
    limits.batchWeights = 1 << 14;
    Quantizer quantizer(kAuto, pretendSetup(gpu, limits));
    Task task;
    quantizer.analyze(smallModel(), everything(scheme), task);
    return static_cast<int>(gpu.kernelCalls);
  };
  EXPECT_EQ(callsFor("int4"), 2);
  EXPECT_GT(callsFor("int4:search"), 9);
}

TEST(Quantizer, GivesShorterCallsToASchemeThatAGpuLeavesToTheHost) {
  const auto callsWith = [](bool hasFastPaths) {
    GpuState gpu{.capacity = 1 << 26, .hasFastPaths = hasFastPaths};
    WorkLimits limits = kRoomyLimits;
    limits.batchWeights = 1 << 19;
    Quantizer quantizer(kAuto, pretendSetup(gpu, limits));
    Task task;
    quantizer.analyze(smallModel(), everything("int4:search"), task);
    return gpu.kernelCalls;
  };
  EXPECT_EQ(callsWith(true), 2);
  EXPECT_GT(callsWith(false), 9);
}

TEST(Quantizer, PagesHoldTheExportedBytes) {
  const ModelPointer model = smallModel();
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  Task task;
  for (const char* scheme : {"int3:asym", "kbit5", "int5:tensor", "int7:row", "uniquant4",
                             "nf3:nested", "kbit2:fit", "fp8_e4m3:tile128", "bf16"}) {
    const ResultPointer result = quantizer.analyzeTensor(model, 3, parseChoice(scheme), task);
    for (const auto& [plane, bytes] : planesOf(quantizer, model, *result)) {
      std::vector<std::byte> paged;
      for (std::int64_t at = 0; at < std::ssize(bytes); at += 37) {
        const BytePage page = quantizer.bytes(*model, *result, plane, {at, at + 37}, task);
        paged.insert(paged.end(), page.bytes.begin(), page.bytes.end());
      }
      EXPECT_EQ(paged, bytes) << scheme;
    }
    const std::int64_t worst = result->statistics.maxErrorAt;
    const WeightPage page = quantizer.readings(*model, *result, {worst, worst + 300}, task);
    EXPECT_NEAR(std::abs(page.originals.at(0) - page.readings.at(0).decoded),
                result->statistics.maxError, 1e-6);
  }
}

}  // namespace
}  // namespace quantscope
