// Times one call for many products beside a call for each, on 64 experts that get uneven numbers of
// tokens. Times are medians of whole calls, so they include the launches and the wait.
//
//   gemm-bench [--cpu] [--benchmark_filter=REGEX]

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <random>

#include "kernels/device.h"
#include "tests/bench/timing.h"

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
  Buffer matrix = backend.tryAllocate(count * bytesOf(type));
  if (!matrix) throw DeviceError("too little memory for the benchmark");
  for (std::int64_t first = 0; first < count; first += std::ssize(values)) {
    backend.copy(matrix.get() + first * bytesOf(type), piece.data(),
                 std::min(count - first, std::ssize(values)) * bytesOf(type));
  }
  return matrix;
}

void measure(benchmark::State& state, Backend& backend, Multiplier& multiplier, Shape shape) {
  const auto [tokens, inputs, outputs] = shape;
  const FloatType type = multiplier.type();
  const Buffer a = normalMatrix(backend, type, tokens * inputs);
  const Buffer b = normalMatrix(backend, type, kExperts * outputs * inputs);
  const Buffer c = normalMatrix(backend, type, tokens * outputs);
  std::vector<Product> products;
  std::int64_t row = 0;
  for (const std::int64_t size : unevenSizes(tokens, 1)) {
    products.push_back({a.get() + row * inputs * bytesOf(type),
                        b.get() + std::ssize(products) * outputs * inputs * bytesOf(type),
                        c.get() + row * outputs * bytesOf(type), size, outputs, inputs, true});
    row += size;
  }

  const int repetitions = backend.hasOwnMemory() ? 51 : 3;
  while (state.KeepRunning()) {
    const double loop = medianSeconds(repetitions, [&] {
      for (const Product& product : products) multiplier.multiply({&product, 1});
    });
    const double grouped = medianSeconds(repetitions, [&] { multiplier.multiply(products); });
    state.SetIterationTime(grouped);
    state.counters["loop_us"] = loop * 1e6;
    state.counters["speedup"] = loop / grouped;
    state.counters["TFLOP/s"] = 2e-12 * static_cast<double>(tokens * inputs * outputs) / grouped;
  }
}

void run(bool onCpu) {
  const auto backend = onCpu ? makeCpuDevice() : makeCudaDevice();
  const auto multiplier = backend->makeMultiplier();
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
