#include <gtest/gtest.h>

#include <cstdlib>

#include "engine/export/export.h"
#include "engine/model/turn.h"
#include "kernels/device.h"
#include "tests/engine/analysis/pretend_gpu.h"
#include "tests/engine/calibration/calibration_files.h"

namespace quantscope::test {
namespace {

class PackedSources : public testing::Test {
 protected:
  static constexpr WorkLimits kSmallChunks = {1 << 20, 0,       1 << 20, 1 << 16,
                                              1 << 14, 1 << 14, 1 << 24};

  ResultPointer analyze(Quantizer& quantizer, const ModelPointer& model, const char* scheme) {
    return quantizer.analyze(model, {parseChoice(scheme)}, task_).front();
  }

  std::string packedBytes(Quantizer& quantizer, const ModelPointer& model,
                          const TensorResult& result) {
    std::map<int, std::string> planes;
    quantizer.readPacked(model, result, task_,
                         [&](int plane, std::int64_t offset, std::span<const std::byte> piece) {
                           std::string& all = planes[plane];
                           all.resize(std::max(all.size(), offset + piece.size()));
                           std::memcpy(&all[offset], piece.data(), piece.size());
                         });
    std::string bytes;
    for (const auto& [plane, part] : planes) bytes += part;
    return bytes;
  }

  std::string recomputed(const ModelPointer& model, const char* scheme) {
    Quantizer plain({.choice = DeviceChoice::Cpu, .threads = 1, .storesSearches = false});
    return packedBytes(plain, model, *analyze(plain, model, scheme));
  }

  static std::string imatrixOf(unsigned seed) {
    std::vector<float> importance = normalFloats({512}, seed);
    for (float& value : importance) value *= value;
    return asImatrix({{"a.weight", importance}});
  }

  Task task_;
  ModelPointer model_ = modelWith({{"a.weight", {8, 512}}});
  GpuState host_;  ///< Without memory of its own, it counts a CPU's calls.
  Quantizer counted_{{}, pretendSetup(host_, kSmallChunks)};
};

TEST_F(PackedSources, NoViewOrExportSearchesAgain) {
  for (const char* scheme : {"q4_k", "kbit3:search", "nf4:nested:search"}) {
    const ResultPointer result = analyze(counted_, model_, scheme);
    const int calls = host_.kernelCalls;
    const std::string wanted = recomputed(model_, scheme);
    EXPECT_TRUE(packedBytes(counted_, model_, *result) == wanted) << scheme;
    const BytePage page = counted_.bytes(*model_, *result, 0, {100, 900}, task_);
    EXPECT_EQ(std::memcmp(page.bytes.data(), &wanted[100], 800), 0) << scheme;
    EXPECT_EQ(counted_.readings(*model_, *result, {700, 1500}, task_).readings.size(), 800);
    counted_.reconstruct(model_, *result, {0, 4096}, task_, [](auto...) {});
    EXPECT_EQ(host_.kernelCalls, calls) << scheme;
  }
}

TEST_F(PackedSources, EqualWeightsOfAnotherModelAreNotSearched) {
  const ResultPointer first = analyze(counted_, model_, "q4_k");
  const ModelPointer renamed = modelWith({{"b.weight", {8, 512}}});
  host_.kernelCalls = 0;
  const ResultPointer second = analyze(counted_, renamed, "q4_k");
  EXPECT_TRUE(packedBytes(counted_, renamed, *second) == recomputed(model_, "q4_k"));
  EXPECT_EQ(host_.kernelCalls, 1) << "only the profile";
  EXPECT_EQ(second->statistics.errorSquares, first->statistics.errorSquares);
}

TEST_F(PackedSources, AnotherWeightShapeSchemeOrImportanceHasAnotherKey) {
  std::vector<float> values = normalFloats({8, 512}, 0);
  std::swap(values[5], values[3000]);
  const Calibrator one;
  const Calibrator other;
  Quantizer quantizer({}, {.makeGpu = [] { return makeCpuDevice(1); },
                           .limitsFor = [](const Backend&, int) { return kSmallChunks; }});
  const std::vector<ModelPointer> models = {
      model_, makeMemoryModel({floats("a.weight", {8, 512}, values)}),
      modelWith({{"a.weight", {16, 256}}}), one(modelWith({{"a.weight", {8, 512}}}), imatrixOf(3)),
      other(modelWith({{"a.weight", {8, 512}}}), imatrixOf(4))};
  for (const char* scheme : {"int4:row:search", "int3:row:search"}) {
    for (const ModelPointer& model : models) {
      EXPECT_TRUE(packedBytes(quantizer, model, *analyze(quantizer, model, scheme)) ==
                  recomputed(model, scheme));
    }
  }
}

TEST_F(PackedSources, OnlyTheFourthLatestSearchIsRecomputed) {
  const ResultPointer earlier = analyze(counted_, model_, "q4_k");
  for (const char* scheme : {"q5_k", "q6_k", "q3_k"}) {
    analyze(counted_, model_, scheme);
    host_.kernelCalls = 0;
    EXPECT_TRUE(packedBytes(counted_, model_, *earlier) == recomputed(model_, "q4_k"));
    EXPECT_EQ(host_.kernelCalls > 0, std::string_view(scheme) == "q3_k") << scheme;
  }
}

TEST_F(PackedSources, AGpuStoresOnlyWhatItHasNoKernelsFor) {
  for (const bool fast : {false, true}) {
    GpuState gpu{.capacity = 1 << 24, .hasFastPaths = fast};
    Quantizer quantizer({}, pretendSetup(gpu, kSmallChunks));
    const ResultPointer result = analyze(quantizer, model_, "q4_k");
    gpu.kernelCalls = 0;
    EXPECT_TRUE(packedBytes(quantizer, model_, *result) == recomputed(model_, "q4_k"));
    EXPECT_EQ(gpu.kernelCalls > 0, fast);
  }
}

TEST_F(PackedSources, AStrictExportIsRefusedBeforeAnySearch) {
  const TemporaryFolder folder;
  EXPECT_THROW(exportModel(counted_, modelWith({{"a.weight", {64, 96}}}), {parseChoice("q4_k")},
                           {.path = folder / "out.h5", .strict = true}, task_),
               FileError);
  EXPECT_EQ(host_.kernelCalls, 0);
}

TEST_F(PackedSources, BytesAreRecomputedWithoutAScratchFolder) {
  const char* before = std::getenv("TMPDIR");
  const std::string restored = before ? before : "";
  ::setenv("TMPDIR", "/dev/null/missing", 1);
  const ResultPointer result = analyze(counted_, model_, "q4_k");
  ASSERT_EQ(before ? ::setenv("TMPDIR", restored.c_str(), 1) : ::unsetenv("TMPDIR"), 0);
  host_.kernelCalls = 0;
  EXPECT_TRUE(packedBytes(counted_, model_, *result) == recomputed(model_, "q4_k"));
  EXPECT_GT(host_.kernelCalls, 0);
}

TEST_F(PackedSources, AGpuThatFailsAtAnyCallLeavesTheSameBytes) {
  for (int calls = 0; calls < 12; ++calls) {
    GpuState gpu{.capacity = 1 << 24, .callsUntilFailure = calls};
    Quantizer quantizer({}, pretendSetup(gpu, kSmallChunks));
    const ResultPointer result = analyze(quantizer, model_, "q4_k");
    EXPECT_EQ(result->statistics.count, 4096) << calls;
    EXPECT_TRUE(packedBytes(quantizer, model_, *result) == recomputed(model_, "q4_k")) << calls;
  }
}

class CountedReads final : public Model {
 public:
  explicit CountedReads(ModelPointer inner) : Model(inner->catalogue()), inner_(std::move(inner)) {}
  void read(std::size_t tensor, std::int64_t offset, std::span<std::byte> out) const override {
    ++reads;
    inner_->read(tensor, offset, out);
  }
  mutable std::atomic<int> reads = 0;

 private:
  ModelPointer inner_;
};

TEST_F(PackedSources, LoadingACalibrationKeepsTheWeightsResident) {
  for (const bool turned : {false, true}) {
    Contents contents = contentsOf(modelWith({{"a.weight", {512, 512}}}));
    if (turned) contents.tensors[0].info.turn = transposition(contents.tensors[0].info.shape);
    const auto file = std::make_shared<CountedReads>(withContext(makeModel({}, contents)));
    const Calibrator calibrated;
    Quantizer quantizer;
    const ModelPointer plain = calibrated(withContext(file), "");
    const ResultPointer before = analyze(quantizer, plain, "int4");
    ASSERT_EQ(plain->tensors()[0].turned, turned);
    ASSERT_GT(file->reads.exchange(0), 0);

    const ModelPointer first = calibrated(plain, imatrixOf(3));
    const ResultPointer one = analyze(quantizer, first, "int4");
    const Calibrator other;
    const ModelPointer second = other(first, imatrixOf(4));
    EXPECT_NE(analyze(quantizer, second, "int4")->weighted.value().error,
              one->weighted.value().error);
    EXPECT_EQ(analyze(quantizer, calibrated(second, ""), "int4"), before);
    EXPECT_EQ(one->profile, before->profile);
    EXPECT_EQ(file->reads, 0);
  }
}

}  // namespace
}  // namespace quantscope::test
