// Times the CPU back end beside libggml on one thread each, on the same normal f32 weights.
//
//   ggml-bench PATH/TO/libggml-base.so [--avx2] [SCHEME...]

#include <dlfcn.h>
#include <fmt/core.h>
#include <hwy/targets.h>

#include <cmath>
#include <ctime>
#include <random>

#include "kernels/device.h"
#include "kernels/fit.h"
#include "tests/bench/timing.h"

namespace quantscope {
namespace {

constexpr Matrix kMatrix{512, 4096};

class Ggml {
 public:
  explicit Ggml(const char* path) : library_(dlopen(path, RTLD_NOW)) {
    if (library_ == nullptr) throw std::runtime_error(dlerror());
  }

  void encode(const std::string& scheme, const float* weights, std::byte* out) const {
    using Quantize = std::size_t(int, const float*, void*, std::int64_t, std::int64_t, std::int64_t,
                                 const float*);
    function<Quantize>("ggml_quantize_chunk")(typeNamed(scheme), weights, out, 0, kMatrix.rows,
                                              kMatrix.columns, nullptr);
  }

 private:
  template <typename Function>
  Function* function(const char* name) const {
    void* found = dlsym(library_, name);
    if (found == nullptr) throw std::runtime_error(dlerror());
    return reinterpret_cast<Function*>(found);
  }

  int typeNamed(const std::string& scheme) const {
    constexpr int kTypesToAsk = 24;
    for (int type = 0; type < kTypesToAsk; ++type) {
      const char* name = function<const char*(int)>("ggml_type_name")(type);
      if (name != nullptr && strcasecmp(name, scheme.c_str()) == 0) return type;
    }
    throw std::runtime_error("libggml has no type " + scheme);
  }

  void* library_;
};

/// In processor time, which other programs disturb less than they do the clock.
template <typename Work>
double weightsPerSecond(const Work& work) {
  std::vector<double> seconds(9);
  for (double& each : seconds) {
    const std::clock_t start = std::clock();
    work();
    each = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  }
  return static_cast<double>(kMatrix.size()) / medianOf(seconds);
}

void compare(const Ggml& ggml, const std::string& name, const std::vector<float>& values) {
  const auto backend = makeCpuDevice(1);
  const Weights weights{values.data(), FloatType::F32, kMatrix.size()};
  const Profile profile = backend->profile({&weights, 1}).front();
  const Fit fit = fitTensor(*backend, parseScheme(name), kMatrix, profile, [&](const Chunk& chunk) {
    return weights.slice(chunk.firstWeight, chunk.matrix.size());
  });
  std::vector<std::byte> bytes(Layout(fit.scheme, kMatrix).totalBytes());
  const auto sqnr = [&] {
    std::vector<float> decoded(values.size());
    const DecodeJob job{fit.scheme, {0, kMatrix}, {bytes.data()}, decoded.data()};
    backend->decode({&job, 1});
    double error = 0;
    for (std::size_t i = 0; i < values.size(); ++i) error += std::pow(values[i] - decoded[i], 2);
    return 10 * std::log10(profile.sumSquares / error);
  };

  const double theirs = weightsPerSecond([&] { ggml.encode(name, values.data(), bytes.data()); });
  const double theirSqnr = sqnr();
  const QuantizeJob job{&fit, {0, kMatrix}, weights, {bytes.data()}};
  const double ours = weightsPerSecond([&] { backend->encode({&job, 1}); });
  fmt::print(
      "{:7} {:7.1f} M weights/s, libggml {:6.1f}: {:4.1f} times; SQNR {:.2f} dB, libggml {:.2f}\n",
      name, ours / 1e6, theirs / 1e6, ours / theirs, sqnr(), theirSqnr);
}

void run(const char* library, std::vector<std::string> schemes) {
  if (std::erase(schemes, "--avx2") > 0) hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL);
  if (schemes.empty()) schemes = {"q4_0", "q8_0", "q4_k", "q6_k", "iq4_xs"};
  std::vector<float> values(kMatrix.size());
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.02F);
  for (float& value : values) value = normal(random);
  const Ggml ggml(library);
  fmt::print("{}\n", makeCpuDevice(1)->deviceName());
  for (const std::string& scheme : schemes) compare(ggml, scheme, values);
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw std::runtime_error("give the path of libggml-base.so");
    quantscope::run(argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ggml-bench: %s\n", error.what());
    return 1;
  }
  return 0;
}
