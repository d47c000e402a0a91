#include <gmock/gmock.h>

#include <future>
#include <numeric>
#include <random>

#include "engine/analysis/estimator.h"
#include "tests/engine/analysis/pretend_gpu.h"
#include "tests/engine/model/memory_model.h"

namespace quantscope {
namespace {

constexpr DeviceOptions kOneThread{DeviceChoice::Cpu, 1};

/// Every sixteenth row is much larger, and has an outlier in each block of 32.
MemoryTensor stripedTensor(std::string name, Matrix shape, unsigned seed) {
  std::minstd_rand random(seed + 1);
  std::vector<float> values(shape.size());
  for (std::int64_t i = 0; i < shape.size(); ++i) {
    const float stripe = i / shape.columns % 16 == 0 ? (i % 32 == 0 ? 8.0F : 2.0F) : 1.0F;
    values[i] = stripe * (static_cast<float>(random()) * 0x1p-30F - 1);
  }
  return memoryTensor(std::move(name), DataType::F32, {shape.rows, shape.columns}, values);
}

class Estimates : public testing::Test {
 protected:
  /// Leaves `estimates_` empty if none came.
  std::vector<ResultPointer> analyze(Quantizer& quantizer, const Recipe& recipe) {
    estimates_.clear();
    return quantizer.analyze(model_, recipe, task_, {}, {}, Accuracy::Exact, [&](auto all) {
      EXPECT_THAT(estimates_, testing::IsEmpty());
      estimates_.assign(all.begin(), all.end());
    });
  }

  const ModelPointer model_ = makeMemoryModel(
      {stripedTensor("a.weight", {512, 1280}, 1), stripedTensor("b.weight", {1024, 512}, 2),
       stripedTensor("norm.weight", {1, 512}, 3), stripedTensor("small.weight", {64, 256}, 4)});
  const Recipe slow_{parseScheme("iq2_xxs")};
  Quantizer quantizer_{kOneThread};
  Task task_;
  std::vector<ResultPointer> estimates_;
};

TEST_F(Estimates, ComeNearTheExactResultsAndLeaveNoTraceInThem) {
  const std::vector<ResultPointer> exact = analyze(quantizer_, slow_);
  ASSERT_EQ(estimates_.size(), exact.size());
  for (const std::size_t tensor : {0, 1}) {
    const TensorResult& estimate = *estimates_[tensor];
    EXPECT_TRUE(estimate.sampled);
    EXPECT_NEAR(*estimate.statistics.sqnrDb(), *exact[tensor]->statistics.sqnrDb(), 0.5);
    EXPECT_EQ(estimate.statistics.maxError, 0);
    EXPECT_EQ(estimate.statistics.errors.total(), 0);
    EXPECT_EQ(exact[tensor]->statistics.errors.total(), estimate.statistics.count);
  }
  EXPECT_FALSE(estimates_[2]->assignment.scheme);

  const Totals estimated = totalsOfEstimates(*model_, estimates_);
  const Totals measured = totalsOf(*model_, exact);
  EXPECT_EQ(estimated.bytes, measured.bytes);
  EXPECT_EQ(estimated.bitsPerWeight, measured.bitsPerWeight);
  EXPECT_EQ(estimated.sampledTensors, 3U);
  EXPECT_EQ(measured.sampledTensors, 0U);

  EXPECT_EQ(analyze(quantizer_, slow_).front(), exact.front());
  EXPECT_THAT(estimates_, testing::IsEmpty()) << "the exact results were remembered";
}

TEST_F(Estimates, HaveWhatIsRememberedExactly) {
  const ResultPointer known = quantizer_.analyzeTensor(model_, 3, slow_.defaultScheme, task_);
  analyze(quantizer_, slow_);
  EXPECT_EQ(estimates_.at(3), known);
  const Totals totals = totalsOfEstimates(*model_, estimates_);
  EXPECT_EQ(totals.sampledTensors, 2U);
  EXPECT_EQ(totals.statistics.maxError, 0) << "that of one tensor is not the model's";
}

TEST_F(Estimates, AreNotMadeOfQuickWorkOrWhereRowsCannotTell) {
  analyze(quantizer_, {parseScheme("int4")});
  EXPECT_THAT(estimates_, testing::IsEmpty());
  analyze(quantizer_, {slow_.defaultScheme, {{"small.weight", parseScheme("int8:tensor")}}});
  EXPECT_THAT(estimates_, testing::IsEmpty());
}

TEST_F(Estimates, AreTheSameBesideAGpu) {
  analyze(quantizer_, slow_);
  test::GpuState gpu{.capacity = 1 << 26, .hasFastPaths = false};
  Quantizer onGpu({DeviceChoice::Cuda, 1}, test::pretendSetup(gpu));
  std::promise<std::vector<ResultPointer>> beside;
  std::future<std::vector<ResultPointer>> arrival = beside.get_future();
  // The analysis waits for the estimate at its first step, and is stopped there.
  Task waiting({}, [&](Progress) {
    arrival.wait_for(std::chrono::seconds(60));
    throw Cancelled();
  });
  const auto take = [&](auto all) { beside.set_value({all.begin(), all.end()}); };
  EXPECT_THROW(onGpu.analyze(model_, slow_, waiting, {}, {}, Accuracy::Exact, take), Cancelled);
  ASSERT_EQ(arrival.wait_for(std::chrono::seconds(0)), std::future_status::ready);
  for (const ResultPointer& result : arrival.get()) {
    EXPECT_EQ(result->statistics.errorSquares,
              estimates_.at(result->tensor)->statistics.errorSquares);
  }
}

/// Each tensor's sample has another seed, so that many alike show a bias as their mean.
class ManyAlike : public testing::Test {
 protected:
  static constexpr std::size_t kTensors = 300;

  ManyAlike() {
    std::vector<MemoryTensor> tensors;
    tensors.reserve(kTensors);
    for (unsigned i = 0; i < kTensors; ++i) {
      tensors.push_back(stripedTensor("w" + std::to_string(i), {64, 64}, 7919 * i));
    }
    model_ = makeMemoryModel(std::move(tensors));
    std::iota(all_.begin(), all_.end(), 0);
  }

  Totals estimated(const Scheme& scheme, std::int64_t rows, std::int64_t piece) {
    RowSample sample(*model_, all_, {.least = rows * 64, .piece = piece}, kOneThread);
    std::vector<ResultPointer> results;
    for (TensorResult& result : sample.estimate(all_, scheme, task_)) {
      results.push_back(std::make_shared<TensorResult>(std::move(result)));
    }
    return totalsOf(*model_, results);
  }

  Totals measured(const Scheme& scheme) {
    return totalsOf(*model_, Quantizer(kOneThread).analyzeTensors(model_, all_, scheme, task_));
  }

  ModelPointer model_;
  std::vector<std::size_t> all_ = std::vector<std::size_t>(kTensors);
  Task task_;
};

TEST_F(ManyAlike, AreSampledWithoutBias) {
  const Scheme scheme = parseScheme("int4:b32:search");
  const Statistics exact = measured(scheme).statistics;
  for (const std::int64_t piece : {0, 32}) {
    // At a regular step, four rows would all be stripes, or none.
    const Statistics sampled = estimated(scheme, 4, piece).statistics;
    EXPECT_NEAR(sampled.errorSquares / exact.errorSquares, 1, 0.15);
    EXPECT_NEAR(sampled.weightSquares / exact.weightSquares, 1, 0.08);
  }
}

TEST_F(ManyAlike, AreSampledUnderEachExpertsOwnImportance) {
  Calibration calibration{.experts = 2, .outputs = 32, .inputs = 64, .shares = {0.25, 0.75}};
  for (int i = 0; i < 2 * 64; ++i) {
    calibration.importance.push_back(i % 32 == 3 + i / 64 ? 1000 : 1);
    calibration.fisher.push_back(calibration.importance.back() * (i < 64 ? 1.0F : 3.0F));
  }
  model_ = withContext(model_->weights(),
                       {.calibrations{kTensors, std::make_shared<Calibration>(calibration)}});
  const Scheme scheme = parseScheme("int4:b32:search");
  const Totals exact = measured(scheme);
  const Totals sampled = estimated(scheme, 32, 32);
  EXPECT_NEAR(*sampled.weighted->relative() / *exact.weighted->relative(), 1, 0.06);
  EXPECT_NEAR(*sampled.predictedKl / *exact.predictedKl, 1, 0.12);
}

}  // namespace
}  // namespace quantscope
