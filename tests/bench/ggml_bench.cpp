// Times the CPU back end beside libggml on one thread each, on the same f32 weights and importance,
// and compares their weighted errors. libggml decodes the bytes of both.
//
//   ggml-bench PATH/TO/libggml-base.so [--avx2] [--lattice] [--model PATH CALIBRATION] [SCHEME...]

#include <dlfcn.h>
#include <fmt/core.h>
#include <hwy/targets.h>

#include <cmath>
#include <ctime>
#include <random>

#include "engine/model/load_weights.h"
#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"
#include "kernels/device.h"
#include "kernels/fit.h"
#include "tests/bench/timing.h"

namespace quantscope {
namespace {

struct Sample {
  Matrix matrix;
  std::vector<float> values;
  std::vector<float> importance;  ///< By column, or none.
};

struct DataSet {
  std::string title;
  std::vector<Sample> samples;
};

class Ggml {
 public:
  explicit Ggml(const char* path) : library_(dlopen(path, RTLD_NOW)) {
    if (library_ == nullptr) throw std::runtime_error(dlerror());
  }

  void encode(const std::string& scheme, const Sample& sample, std::byte* out) const {
    using Quantize = std::size_t(int, const float*, void*, std::int64_t, std::int64_t, std::int64_t,
                                 const float*);
    function<Quantize>("ggml_quantize_chunk")(
        typeNamed(scheme), sample.values.data(), out, 0, sample.matrix.rows, sample.matrix.columns,
        sample.importance.empty() ? nullptr : sample.importance.data());
  }

  std::vector<float> decode(const std::string& scheme, const std::byte* bytes,
                            std::int64_t count) const {
    std::vector<float> values(count);
    function<void(const void*, float*, std::int64_t)>(
        std::string("dequantize_row_") + nameOf(typeNamed(scheme)))(bytes, values.data(), count);
    return values;
  }

 private:
  template <typename Function>
  Function* function(const std::string& name) const {
    void* found = dlsym(library_, name.c_str());
    if (found == nullptr) throw std::runtime_error(dlerror());
    return reinterpret_cast<Function*>(found);
  }

  const char* nameOf(int type) const { return function<const char*(int)>("ggml_type_name")(type); }

  int typeNamed(const std::string& scheme) const {
    constexpr int kTypesToAsk = 30;
    for (int type = 0; type < kTypesToAsk; ++type) {
      if (nameOf(type) != nullptr && strcasecmp(nameOf(type), scheme.c_str()) == 0) return type;
    }
    throw std::runtime_error("libggml has no type " + scheme);
  }

  void* library_;
};

/// The importance is log-normal with that spread. Without one, there is none.
template <typename Distribution>
DataSet randomSet(std::string title, Matrix matrix, Distribution distribution,
                  std::optional<float> spread) {
  std::mt19937 random(1);
  Sample sample{matrix, std::vector<float>(matrix.size())};
  for (float& value : sample.values) value = 0.02F * distribution(random);
  std::normal_distribution<float> normal;
  for (std::int64_t j = 0; spread && j < matrix.columns; ++j)
    sample.importance.push_back(std::exp(*spread * normal(random)));
  return {std::move(title), {std::move(sample)}};
}

/// The first rows of every matrix that has an importance and fits blocks of 256.
DataSet realSet(const std::string& path, const std::string& calibration) {
  constexpr std::int64_t kRows = 16;
  Task task;
  const ModelPointer model = prepare(openModel(path), {.calibration = calibration}, task);
  DataSet set{"real"};
  for (std::size_t tensor = 0; tensor < model->tensors().size(); ++tensor) {
    const Calibration* known = model->calibrationOf(tensor);
    if (known == nullptr || known->inputsFirst || known->inputs % 256 != 0) continue;
    const Matrix matrix{std::min(kRows, known->outputs), known->inputs};
    const std::span<const float> importance = known->importanceOf(0);
    set.samples.push_back({matrix,
                           floatsOf(*model, tensor, {0, matrix.size()}),
                           {importance.begin(), importance.end()}});
  }
  if (set.samples.empty())
    throw std::runtime_error(path + " has no calibrated rows of whole blocks");
  return set;
}

/// What one encoder did on a data set.
struct Score {
  double seconds = 0;  ///< Of processor time, which other programs disturb less than the clock.
  double decibels = 0;

  template <typename Work>
  void time(const Work& work) {
    std::vector<double> each(5);
    for (double& one : each) {
      const std::clock_t start = std::clock();
      work();
      one = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    }
    seconds += medianOf(each);
  }

  void measure(const Sample& sample, const std::vector<float>& decoded) {
    double signal = 0;
    double error = 0;
    for (std::size_t i = 0; i < decoded.size(); ++i) {
      const double importance =
          sample.importance.empty() ? 1 : sample.importance[i % sample.importance.size()];
      signal += importance * std::pow(sample.values[i], 2);
      error += importance * std::pow(sample.values[i] - decoded[i], 2);
    }
    decibels += 10 * std::log10(signal / error);
  }
};

void compare(const Ggml& ggml, const std::string& name, const DataSet& set) {
  const auto backend = makeCpuDevice(1);
  Score ours;
  Score theirs;
  double millions = 0;
  for (const Sample& sample : set.samples) {
    const Weights weights{sample.values.data(), FloatType::F32, sample.matrix.size()};
    const Fit fit = fitTensor(
        *backend, parseScheme(name), sample.matrix, backend->profile({&weights, 1}).front(),
        [&](const Chunk& chunk) { return weights.slice(chunk.firstWeight, chunk.matrix.size()); },
        sample.importance);
    std::vector<std::byte> bytes(Layout(fit.scheme, fit.matrix).totalBytes());
    theirs.time([&] { ggml.encode(name, sample, bytes.data()); });
    theirs.measure(sample, ggml.decode(name, bytes.data(), weights.count));

    const QuantizeJob job{&fit, {0, fit.matrix}, weights, {bytes.data()}};
    ours.time([&] { backend->encode({&job, 1}); });
    std::vector<float> decoded(weights.count);
    const DecodeJob decoding{fit.scheme, job.chunk, {bytes.data()}, decoded.data()};
    backend->decode({&decoding, 1});
    if (decoded != ggml.decode(name, bytes.data(), weights.count)) {
      throw std::runtime_error("libggml decodes our " + name + " to other values");
    }
    ours.measure(sample, decoded);
    millions += static_cast<double>(weights.count) / 1e6;
  }
  const auto count = static_cast<double>(set.samples.size());
  fmt::print(
      "{:7} {:19} {:7.1f} M weights/s, libggml {:6.1f}: {:4.1f} times; SQNR {:.2f} dB, libggml "
      "{:.2f}\n",
      name, set.title, millions / ours.seconds, millions / theirs.seconds,
      theirs.seconds / ours.seconds, ours.decibels / count, theirs.decibels / count);
}

void run(const char* library, std::vector<std::string> schemes) {
  if (std::erase(schemes, "--avx2") > 0) hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL);
  const bool lattice = std::erase(schemes, "--lattice") > 0;
  const std::normal_distribution<float> normal;
  std::vector<DataSet> sets;
  if (lattice) {
    // libggml refuses most of these types without an importance, and takes long over them.
    constexpr Matrix kFew{64, 4096};
    sets.push_back(randomSet("normal", kFew, normal, 0));
    sets.push_back(randomSet("normal, weighted", kFew, normal, 1));
    sets.push_back(
        randomSet("Student-t, weighted", kFew, std::student_t_distribution<float>(4), 1));
  } else {
    sets.push_back(randomSet("normal", {512, 4096}, normal, std::nullopt));
  }
  if (const auto option = std::ranges::find(schemes, "--model"); option != schemes.end()) {
    if (schemes.end() - option < 3)
      throw std::runtime_error("--model takes a model and its calibration");
    sets.push_back(realSet(option[1], option[2]));
    schemes.erase(option, option + 3);
  }
  if (schemes.empty() && lattice)
    schemes = {"iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"};
  if (schemes.empty()) schemes = {"q4_0", "q8_0", "q4_k", "q6_k", "iq4_xs"};

  const Ggml ggml(library);
  fmt::print("{}\n", makeCpuDevice(1)->deviceName());
  for (const std::string& scheme : schemes) {
    for (const DataSet& set : sets) compare(ggml, scheme, set);
  }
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
