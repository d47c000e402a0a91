// Times the kernels on resident weights, each beside a copy of those weights in the same run.
// Times are medians of whole Backend calls, so they include the launch and the way back.
//
//   kernel-bench [--cpu] [--f16 | --f32] [--benchmark_filter=REGEX] [SCHEME...]

#include <benchmark/benchmark.h>

#include <algorithm>
#include <iostream>
#include <random>

#include "kernels/device.h"
#include "kernels/fit.h"
#include "tests/bench/timing.h"

namespace quantscope {
namespace {

constexpr int kRepetitions = 15;
constexpr std::int64_t kColumns = 4096;

/// Normal weights, several times larger than any cache.
class Workload {
 public:
  Workload(Backend& backend, FloatType type)
      : type_(type),
        count_(backend.hasOwnMemory() ? 1 << 28 : 1 << 25),
        stored_(backend.tryAllocate(bytesOf(type) * count_)),
        output_(backend.tryAllocate(4 * count_)),
        packed_(backend.tryAllocate(4 * count_ + (1 << 20))) {
    if (!stored_ || !output_ || !packed_) throw DeviceError("too little memory for the benchmark");
    std::vector<float> values(1 << 24);
    std::mt19937 random(1);
    std::normal_distribution<float> normal(0, 0.02F);
    std::generate(values.begin(), values.end(), [&] { return normal(random); });
    std::vector<std::byte> piece(values.size() * bytesOf(type));
    narrow(values, type, piece.data());
    for (std::int64_t first = 0; first < count_; first += std::ssize(values)) {
      backend.copy(stored_.get() + bytesOf(type) * first, piece.data(), std::ssize(piece));
    }
    const Weights all = weights();
    profile_ = backend.profile({&all, 1}).front();
  }

  Weights weights() const { return {stored_.get(), type_, count_}; }
  const Profile& profile() const { return profile_; }
  std::byte* output() const { return output_.get(); }

  std::vector<std::byte*> planes(const Layout& layout) const {
    std::vector<std::byte*> planes;
    std::int64_t offset = 0;
    for (const Plane& plane : layout.planes()) {
      planes.push_back(packed_.get() + offset);
      offset += roundUp(plane.bytes, 256);
    }
    return planes;
  }

 private:
  FloatType type_;
  std::int64_t count_;
  Buffer stored_;
  Buffer output_;
  Buffer packed_;
  Profile profile_;
};

enum class Stage { Encode, Analyze, Decode };

void measure(benchmark::State& state, Backend& backend, const Workload& load, const Scheme& scheme,
             Stage stage) {
  const Weights weights = load.weights();
  const std::int64_t shape[] = {weights.count / kColumns, kColumns};
  const Fit fit = fitTensor(
      backend, scheme, matrixOf(scheme, shape, true), load.profile(),
      [&](const Chunk& chunk) { return weights.slice(chunk.firstWeight, chunk.matrix.size()); });
  const Layout layout(fit.scheme, fit.matrix);
  const QuantizeJob analysis{&fit, {0, fit.matrix}, weights};
  const QuantizeJob encoding{&fit, analysis.chunk, weights, load.planes(layout)};
  const DecodeJob decoding{fit.scheme,
                           analysis.chunk,
                           {encoding.planes.begin(), encoding.planes.end()},
                           reinterpret_cast<float*>(load.output())};
  if (stage == Stage::Decode) backend.encode({&encoding, 1});

  const std::int64_t unpacked =
      weights.count * (stage == Stage::Decode ? 4 : bytesOf(weights.type));
  const auto bytes =
      static_cast<double>(unpacked + (stage == Stage::Analyze ? 0 : layout.totalBytes()));
  const auto count = static_cast<double>(weights.count);
  while (state.KeepRunning()) {
    const double copy = medianSeconds(
        kRepetitions, [&] { backend.copy(load.output(), weights.data, 2 * weights.count); });
    const double seconds = medianSeconds(kRepetitions, [&] {
      if (stage == Stage::Encode) backend.encode({&encoding, 1});
      if (stage == Stage::Analyze) backend.analyze({&analysis, 1});
      if (stage == Stage::Decode) backend.decode({&decoding, 1});
    });
    state.SetIterationTime(seconds);
    state.counters["Gweights/s"] = count / seconds / 1e9;
    state.counters["GB/s"] = bytes / seconds / 1e9;
    state.counters["copy_GB/s"] = 4 * count / copy / 1e9;
    state.counters["of_copy_%"] = 100 * (bytes / seconds) / (4 * count / copy);
  }
}

std::unique_ptr<Device> bestBackend() {
  try {
    return makeCudaDevice();
  } catch (const DeviceError& error) {
    std::cerr << "Timing the CPU: " << error.what() << "\n";
    return makeCpuDevice();
  }
}

void run(std::vector<std::string> arguments) {
  const auto backend = std::erase(arguments, "--cpu") > 0 ? makeCpuDevice() : bestBackend();
  FloatType type = FloatType::BF16;
  if (std::erase(arguments, "--f16") > 0) type = FloatType::F16;
  if (std::erase(arguments, "--f32") > 0) type = FloatType::F32;
  if (arguments.empty()) {
    arguments = {"int4",
                 "kbit4",
                 "int2",
                 "int8",
                 "int4:b128:asym",
                 "int8:row",
                 "int3",
                 "int4:b4096",
                 "kbit4:b4096",
                 "kbit2",
                 "kbit5",
                 "nf4",
                 "nf4:nested",
                 "uniquant4",
                 "q4_0",
                 "q5_1",
                 "q8_0",
                 "fp6_e3m2",
                 "mxfp4",
                 "nvfp4",
                 "fp8_e4m3",
                 "fp8_e4m3:tile128",
                 "f16",
                 "int4:search",
                 "kbit4:search",
                 "q4_k",
                 "q6_k",
                 "iq4_xs"};
  }
  const Workload load(*backend, type);
  benchmark::AddCustomContext("device", backend->deviceName());
  benchmark::AddCustomContext("weights", std::to_string(load.weights().count));
  for (const auto& [name, stage] :
       {std::pair("encode/", Stage::Encode), std::pair("analyze/", Stage::Analyze),
        std::pair("decode/", Stage::Decode)}) {
    for (const std::string& text : arguments) {
      benchmark::RegisterBenchmark((name + text).c_str(), measure, std::ref(*backend),
                                   std::cref(load), parseScheme(text), stage)
          ->Iterations(1)
          ->UseManualTime()
          ->Unit(benchmark::kMillisecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  std::string tabular = "--benchmark_counters_tabular=true";
  std::vector<char*> words(argv, argv + argc);
  words.push_back(tabular.data());
  int count = argc + 1;
  benchmark::Initialize(&count, words.data());
  try {
    quantscope::run({words.begin() + 1, words.begin() + count});
  } catch (const std::exception& error) {
    std::cerr << "kernel-bench: " << error.what() << "\n";
    return 1;
  }
  return 0;
}
