// Times the figure that follows a change of setting, and a calibration. make_model.py writes a
// large model. It needs the runner.
//
//   quality-bench MODEL [GPU_MEMORY_IN_GIB] [--no-calibration]

#include <fmt/core.h>

#include <fstream>
#include <random>

#include "engine/session/calibrate_request.h"
#include "engine/session/evaluate_request.h"
#include "engine/session/open_model.h"
#include "kernels/device.h"
#include "tests/bench/timing.h"

namespace quantscope {
namespace {

constexpr std::int64_t kScoredTokens = 2048;
constexpr std::int64_t kGibibyte = std::int64_t{1} << 30;

/// What all processes have taken of the GPU's memory since this was made.
class MemoryGauge {
 public:
  double gigabytes() const {
    return static_cast<double>(free_ - device_->freeDeviceMemory()) / 1e9;
  }

 private:
  std::unique_ptr<Device> device_ = makeCudaDevice();
  std::int64_t free_ = device_->freeDeviceMemory();
};

void timeEvaluation(Quantizer& quantizer, const ModelPointer& model) {
  std::optional<MemoryGauge> gauge;
  if (quantizer.device().whyCpu.empty()) gauge.emplace();
  EvaluateRequest request{std::make_shared<Runner>(), model};
  request.input.tokens = kScoredTokens;
  // The first starts the runner and computes the original's outputs.
  for (const char* scheme :
       {"int5", "int4", "int3", "int4:b128:asym", "kbit4", "nf4", "q4_0", "int6", "int8", "q4_k"}) {
    request.recipe = {parseChoice(scheme)};
    Evaluation evaluation;
    const double seconds = secondsFor([&] {
      Task task;
      evaluation = request(quantizer, task).evaluation;
    });
    fmt::print("{:<16}{:8.3f} s, KL {} in {}\n", scheme, seconds, formatQuality(evaluation.quality),
               evaluation.arithmetic);
  }
  if (!gauge) return;
  fmt::print("both processes hold {:.1f} GB on the GPU, for {:.1f} GB of weights\n",
             gauge->gigabytes(), static_cast<double>(model->originalBytes()) / 1e9);
}

void timeCalibration(Quantizer& quantizer, const ModelPointer& model) {
  const std::filesystem::path folder = std::filesystem::temp_directory_path();
  CalibrateRequest request{.inputs = {model}};
  request.input.path = folder / "quality-bench.txt";
  request.destination = {.path = folder / "quality-bench.safetensors", .replace = true};
  std::mt19937 random(1);
  std::string text(4 * CalibrationInput::kGpuTokens, ' ');
  for (char& letter : text) letter = static_cast<char>(' ' + random() % 95);
  std::ofstream(request.input.path) << text;

  const double starting = secondsFor([&] {
    Task task;
    Runner().open(model, quantizer, task);
  });
  std::int64_t tokens = 0;
  const double seconds = secondsFor([&] {
    Task task;
    tokens = request(quantizer, task).tokens;
  });
  fmt::print("calibration on {} tokens: {:.1f} s, of which starting the runner takes {:.1f}\n",
             tokens, seconds, starting);
  std::filesystem::remove(request.input.path);
  std::filesystem::remove(request.destination.path);
}

void run(std::vector<std::string> arguments) {
  const bool calibrates = std::erase(arguments, "--no-calibration") == 0;
  if (arguments.empty() || arguments.size() > 2) {
    throw std::runtime_error("usage: MODEL [GPU_MEMORY_IN_GIB] [--no-calibration]");
  }
  DeviceOptions options;
  if (arguments.size() == 2) options.gpuMemory = std::stoi(arguments[1]) * kGibibyte;
  Quantizer quantizer(options);
  const ModelPointer model = openModel(arguments.front());
  fmt::print("{}\n", quantizer.device().name);
  timeEvaluation(quantizer, model);
  if (calibrates) timeCalibration(quantizer, model);
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  try {
    quantscope::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "quality-bench: %s\n", error.what());
    return 1;
  }
  return 0;
}
