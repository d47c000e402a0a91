// Times the grouped GEMM beside a loop of single GEMMs, on 64 experts that get uneven numbers of
// tokens. Times are medians of whole calls, so they include the launches and the wait.
//
//   gemm-bench [--cpu] [--benchmark_filter=REGEX]

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>

#include "engine/analysis/meters/workspace.h"
#include "kernels/products/multiplier.h"

namespace quantscope {
namespace {

constexpr int kExperts = 64;

struct Shape {
  std::int64_t tokens = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
};

/// The k-th most popular expert gets tokens in proportion to 1 / k.
std::vector<std::int64_t> unevenSizes(std::int64_t tokens, unsigned seed) {
  std::vector<double> popularity;
  for (int k = 1; k <= kExperts; ++k) popularity.push_back(1.0 / k);
  std::mt19937 random(seed);
  std::ranges::shuffle(popularity, random);
  std::discrete_distribution<int> route(popularity.begin(), popularity.end());
  std::vector<std::int64_t> sizes(kExperts);
  for (std::int64_t token = 0; token < tokens; ++token) ++sizes[route(random)];
  return sizes;
}

Buffer normalMatrix(Backend& backend, FloatType type, std::int64_t count) {
  std::vector<float> values(1 << 20);
  std::mt19937 random(count);
  std::normal_distribution<float> normal;
  std::ranges::generate(values, [&] { return normal(random); });
  std::vector<float> piece(values.size());
  narrow(values, type, piece.data());
  Buffer matrix = allocateOn(backend, count * bytesOf(type));
  for (std::int64_t first = 0; first < count; first += std::ssize(values)) {
    backend.copy(matrix.get() + first * bytesOf(type), piece.data(),
                 std::min(count - first, std::ssize(values)) * bytesOf(type));
  }
  return matrix;
}

double medianSeconds(int repetitions, const std::function<void()>& work) {
  work();
  std::vector<double> seconds;
  for (int i = 0; i < repetitions; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

void measure(benchmark::State& state, Backend& backend, Multiplier& multiplier, Shape shape) {
  const auto [tokens, inputs, outputs] = shape;
  const FloatType type = multiplier.type();
  const Buffer a = normalMatrix(backend, type, tokens * inputs);
  const Buffer b = normalMatrix(backend, type, kExperts * outputs * inputs);
  const Buffer c = allocateOn(backend, tokens * outputs * bytesOf(type));
  const std::vector<std::int64_t> sizes = unevenSizes(tokens, 1);
  const std::vector<Product> products =
      productsOf({a.get(), b.get(), c.get(), tokens, inputs, outputs, sizes, false, true}, type);

  const int repetitions = backend.freeDeviceMemory() > 0 ? 51 : 3;
  while (state.KeepRunning()) {
    const double loop = medianSeconds(repetitions, [&] { multiplier.multiplyOneByOne(products); });
    const double grouped = medianSeconds(repetitions, [&] { multiplier.multiply(products); });
    state.SetIterationTime(grouped);
    state.counters["loop_us"] = loop * 1e6;
    state.counters["speedup"] = loop / grouped;
    state.counters["TFLOP/s"] = 2e-12 * static_cast<double>(tokens * inputs * outputs) / grouped;
  }
}

void run(bool onCpu) {
  const auto backend = onCpu ? makeCpuBackend() : makeCudaBackend();
  const auto multiplier = onCpu ? makeCpuMultiplier() : makeCudaMultiplier();
  benchmark::AddCustomContext("device", backend->deviceName());
  // The experts of Granite 3 MoE, Qwen3-30B-A3B and OLMoE.
  for (const auto& [inputs, outputs] : {std::pair(1024, 512), {2048, 768}, {2048, 1024}}) {
    for (const std::int64_t tokens : {2048, 8192, 32768}) {
      const std::string name = fmt::format("{}x{}/{}", outputs, inputs, tokens);
      benchmark::RegisterBenchmark(name.c_str(), measure, std::ref(*backend), std::ref(*multiplier),
                                   Shape{tokens, inputs, outputs})
          ->Iterations(1)
          ->UseManualTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  try {
    quantscope::run(argc > 1 && std::string_view(argv[1]) == "--cpu");
  } catch (const std::exception& error) {
    std::cerr << "gemm-bench: " << error.what() << "\n";
    return 1;
  }
  return 0;
}
