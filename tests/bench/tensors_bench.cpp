// Times what the engine itself spends on each tensor when a model of 20,000 is analysed again. The
// device does no work, and answers every job with the statistics of one real expert's matrix.
//
//   tensors-bench [THREADS]

#include <fmt/core.h>
#include <tbb/global_control.h>

#include <ctime>
#include <random>

#include "engine/analysis/quantizer.h"
#include "kernels/fit.h"
#include "kernels/reference/scalar_device.h"
#include "tests/bench/timing.h"

namespace quantscope {
namespace {

constexpr int kTensors = 20'000;

class IdleDevice final : public ScalarDevice {
 public:
  IdleDevice() {
    constexpr Matrix kExpert{392, 1024};
    std::vector<float> values(kExpert.size());
    std::mt19937 random(1);
    std::normal_distribution<float> normal(0, 0.02F);
    for (float& value : values) value = normal(random);
    const Weights weights{values.data(), FloatType::F32, kExpert.size()};
    const std::unique_ptr<Device> real = makeCpuDevice();
    profile_ = real->profile({&weights, 1}).front();
    const Fit fit = fitTensor(*real, parseScheme("int4"), kExpert, profile_, {});
    const QuantizeJob job{&fit, {0, kExpert}, weights};
    figures_.statistics = real->analyze({&job, 1}).front();
  }

  bool supports(const Scheme& /*scheme*/) const override { return true; }
  std::vector<Profile> profile(std::span<const Weights> jobs) override {
    return {jobs.size(), profile_};
  }

 private:
  std::vector<ChunkFigures> quantizeJobs(std::span<const QuantizeJob> jobs, Measures) override {
    return {jobs.size(), figures_};
  }

  Profile profile_;
  ChunkFigures figures_;
};

struct Experts final : Model {
  static Catalogue describe() {
    Catalogue catalogue;
    for (int i = 0; i < kTensors; ++i) {
      catalogue.tensors.push_back(
          {.name = fmt::format("model.layers.{}.mlp.experts.{}.up_proj.weight", i / 400, i % 400),
           .shape = {32, 32}});
    }
    return catalogue;
  }

  Experts() : Model(describe()) {}
  void read(std::size_t, std::int64_t, std::span<std::byte> out) const override {
    std::ranges::fill(out, std::byte{0});
  }
};

template <typename Work>
double cpuMilliseconds(const Work& work) {
  const std::clock_t start = std::clock();
  work();
  return 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void run(int threads) {
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
  const ModelPointer model = withContext(std::make_shared<Experts>());
  Quantizer quantizer({.threads = threads}, {[] { return std::make_unique<IdleDevice>(); }});
  std::vector<double> analyses;
  std::vector<double> sums;
  std::vector<double> clocks;
  // Each setting is new, and soon pushes older results out of the cache.
  for (const int bits : {2, 3, 4, 5, 6, 8}) {
    for (const int block : {8, 16, 32, 64}) {
      const Recipe recipe{parseScheme(fmt::format("int{}:b{}", bits, block))};
      Task task;
      std::vector<ResultPointer> results;
      clocks.push_back(secondsFor([&] {
        analyses.push_back(
            cpuMilliseconds([&] { results = quantizer.analyze(model, recipe, task); }));
        sums.push_back(cpuMilliseconds([&] { totalsOf(*model, results); }));
      }));
    }
  }
  fmt::print(
      "CPU time: {:.1f} ms to analyse and {:.1f} ms for the totals; {:.1f} ms by the clock\n",
      medianOf(analyses), medianOf(sums), 1e3 * medianOf(clocks));
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) { quantscope::run(argc > 1 ? std::stoi(argv[1]) : 1); }
