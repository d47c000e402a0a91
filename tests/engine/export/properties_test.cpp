// What holds for every export, tried on random ones. A new row of either table joins by itself.

#include <cstdlib>

#include "engine/model/stored_values.h"
#include "engine/session/open_model.h"
#include "kernels/device.h"
#include "tests/engine/analysis/pretend_gpu.h"
#include "tests/engine/export/export_fixture.h"
#include "tests/engine/export/random_export.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;
using Files = std::map<std::string, std::string>;

/// A recipe may leave a target nothing to quantize, or a mixture that no runtime loads.
bool isExportable(const RandomExport& drawn) {
  const std::string refusal = fileErrorOf([&] {
    Quantizer quantizer({DeviceChoice::Cpu, 1});
    Task task;
    planExport(quantizer, drawn.model, drawn.recipe, drawn.destination, task);
  });
  if (refusal == "(no error)") return true;
  EXPECT_THAT(refusal, testing::AnyOf(HasSubstr("no linear layer would be quantized"),
                                      HasSubstr("mixes FP4 with other schemes")));
  return false;
}

std::string nameIn(const PreparedModel& reopened, const TensorInfo& tensor) {
  if (!tensor.exportName.empty()) return tensor.exportName;
  return reopened.find(tensor.name) ? tensor.name : tensor.label.layer + "/" + tensor.label.part;
}

/// The files of an export. A container counts by its arrays, as its header has sums of errors,
/// whose last digits depend on the order of adding.
Files exportedBytes(const Destination& written) {
  if (targetNamed(written.format)->arrange) return filesUnder(written.path);
  Files arrays;
  for (const StoredTensor& tensor : contentsOf(openModel(written.path)).tensors) {
    std::string& bytes = arrays[tensor.info.name + " " + tensor.info.typeName];
    for (const Extent& plane : tensor.planes) bytes += plane.text();
    if (tensor.planes.empty()) bytes = tensor.values.text();
  }
  return arrays;
}

/// A trellis is too slow for random cases, and is all that EXL3 holds. See exl3_test.cpp.
const std::vector<Target>& quickTargets() {
  static const std::vector<Target> kTargets = [] {
    std::vector<Target> targets(targetTable().begin(), targetTable().end());
    std::erase_if(targets, [](const Target& target) { return target.name == "exl3"; });
    return targets;
  }();
  return kTargets;
}

class EveryTarget : public ExportFixture, public testing::WithParamInterface<Target> {};

INSTANTIATE_TEST_SUITE_P(, EveryTarget, testing::ValuesIn(quickTargets()),
                         [](const testing::TestParamInfo<Target>& target) {
                           std::string name(target.param.name);
                           std::erase(name, '-');
                           return name;
                         });

TEST_P(EveryTarget, HasThePredictedSizeAndDecodesWithTheReportedError) {
  std::size_t quantized = 0;
  forRandomCases(25, [&](RandomCase& random) {
    const TemporaryFolder folder;
    const RandomExport drawn(random, GetParam(), folder.path());
    if (!isExportable(drawn)) return;
    const ExportPlan plan = exportAs(drawn.model, drawn.recipe, drawn.destination);
    quantized += plan.totals.quantizedTensors;

    const auto reopened = openModel(drawn.destination.path);
    Task task;
    decodeModel(*reopened, DataType::F32, {folder / "decoded.safetensors"}, task);
    const auto decoded = openModel(folder / "decoded.safetensors");
    for (const ResultPointer& result : plan.results) {
      const TensorInfo& tensor = plan.model->tensors()[result->tensor];
      const std::string name = nameIn(*reopened, tensor);
      if (result->fit) {
        StoredTensor values = contentsOf(decoded).tensors[decoded->find(name).value()];
        // Only a GGUF has turned tensors as its own.
        if (GetParam().name != "gguf") {
          EXPECT_EQ(values.info.shape, tensor.sourceShape()) << name;
          turnLike(tensor, values);
        }
        expectPlannedError(plan, result->tensor,
                           quantscope::floatsOf(values, {0, tensor.elements()}));
        continue;
      }
      // A target may rearrange a tensor only for its quantized form.
      const auto kept = readWhole(*reopened, name);
      EXPECT_TRUE(kept == readWhole(*plan.model, tensor.name) ||
                  kept == readWhole(*drawn.model, tensor.name))
          << name;
    }
  });
  EXPECT_GT(quantized, 0U);
}

/// Compares exports with those of one CPU thread that takes each tensor whole.
class ExportComparison : public testing::Test {
 protected:
  using Check = std::function<void(RandomCase&, const RandomExport&)>;

  void forRandomExports(int count, const Check& check) {
    forRandomCases(count, [&](RandomCase& random) {
      const TemporaryFolder folder;
      RandomExport drawn(random, random.oneOf(quickTargets()), folder.path());
      if (!isExportable(drawn)) return;
      drawn.destination.replace = true;
      expected_ = filesOf(usual_, drawn);
      check(random, drawn);
    });
  }

  void expectUsualFiles(Quantizer& quantizer, const RandomExport& drawn) const {
    EXPECT_TRUE(filesOf(quantizer, drawn) == expected_);
  }

  /// A GPU that was demanded may fail the export, which then leaves the earlier one.
  void expectUsualFilesOrFailure(Quantizer& quantizer, const RandomExport& drawn) {
    try {
      expectUsualFiles(quantizer, drawn);
    } catch (const DeviceError& error) {
      EXPECT_THAT(error.what(), HasSubstr("out of memory"));
      EXPECT_TRUE(exportedBytes(drawn.destination) == expected_);
      ++failures_;
    }
  }

  int failures_ = 0;

 private:
  static Files filesOf(Quantizer& quantizer, const RandomExport& drawn) {
    Task task;
    exportModel(quantizer, drawn.model, drawn.recipe, drawn.destination, task);
    return exportedBytes(drawn.destination);
  }

  Quantizer usual_{{DeviceChoice::Cpu, 1}};
  Files expected_;
};

DeviceSetup withBudgets(WorkLimits budgets) {
  return {.limitsFor = [budgets](const Backend&, int) { return budgets; }};
}

TEST_F(ExportComparison, ChunkSizesAndThreadsChangeNoByte) {
  forRandomExports(50, [&](RandomCase& random, const RandomExport& drawn) {
    const auto threads = static_cast<int>(random.between(0, 2));
    Quantizer quantizer({DeviceChoice::Cpu, threads}, withBudgets(randomBudgets(random)));
    expectUsualFiles(quantizer, drawn);
  });
}

TEST_F(ExportComparison, CudaChangesNoByte) {
  if (const DeviceInfo device = Quantizer().device(); !device.whyCpu.empty()) {
    ASSERT_EQ(std::getenv("QUANTSCOPE_REQUIRE_GPU"), nullptr) << device.whyCpu;
    GTEST_SKIP() << device.whyCpu;
  }
  forRandomExports(50, [&](RandomCase& random, const RandomExport& drawn) {
    Quantizer quantizer({DeviceChoice::Cuda},
                        random.oneIn(2) ? DeviceSetup() : withBudgets(randomBudgets(random)));
    expectUsualFiles(quantizer, drawn);
  });
}

TEST_F(ExportComparison, FailingAllocationsMoveTheWorkToTheCpuOrLeaveTheEarlierExport) {
  int moves = 0;
  forRandomExports(40, [&](RandomCase& random, const RandomExport& drawn) {
    GpuState gpu{.capacity = random.size(1 << 24),
                 .allocationsUntilFailure = static_cast<int>(random.size(10) - 1)};
    const DeviceSetup setup = pretendSetup(gpu, randomBudgets(random));
    if (random.oneIn(3)) {
      Quantizer demanded({DeviceChoice::Cuda, 1}, setup);
      expectUsualFilesOrFailure(demanded, drawn);
      gpu.allocationsUntilFailure = INT_MAX;
      return expectUsualFiles(demanded, drawn);
    }
    Quantizer quantizer({DeviceChoice::Auto, 1}, setup);
    expectUsualFiles(quantizer, drawn);
    if (quantizer.device().whyCpu.empty()) return;
    EXPECT_EQ(quantizer.device().whyCpu, "The GPU failed: out of memory");
    ++moves;
  });
  EXPECT_GT(moves, 0);
  EXPECT_GT(failures_, 0);
}

using GpuAlone = ExportComparison;

TEST_F(GpuAlone, AFullCardMovesTheWorkToTheCpuOrLeavesTheEarlierExport) {
  if (std::getenv("QUANTSCOPE_REQUIRE_GPU") == nullptr) {
    GTEST_SKIP() << "this takes all of the GPU's memory, so it needs QUANTSCOPE_REQUIRE_GPU";
  }
  const auto otherProgram = makeCudaDevice();
  int moves = 0;
  forRandomExports(12, [&](RandomCase& random, const RandomExport& drawn) {
    Quantizer quantizer;
    Quantizer demanded({DeviceChoice::Cuda});
    std::vector<Buffer> taken;
    Buffer spared = otherProgram->tryAllocate(random.oneIn(2) ? 1 : random.size(1 << 28));
    for (std::int64_t size = otherProgram->freeDeviceMemory(); size >= 256; size /= 2) {
      while (Buffer memory = otherProgram->tryAllocate(size)) taken.push_back(std::move(memory));
    }
    spared.reset();

    expectUsualFiles(quantizer, drawn);
    if (quantizer.device().backend == "cpu") {
      EXPECT_THAT(quantizer.device().whyCpu, HasSubstr("out of memory"));
      ++moves;
    }
    expectUsualFilesOrFailure(demanded, drawn);
    taken.clear();
    expectUsualFiles(demanded, drawn);
  });
  EXPECT_GT(moves, 0);
  EXPECT_GT(failures_, 0);
}

}  // namespace
}  // namespace quantscope::test
