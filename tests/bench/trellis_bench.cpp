// The speed and the error of the trellis on normal weights. "search" is Viterbi's search alone,
// "encode" all from resident weights to bytes in host memory, and "feedback" the same with a
// Hessian, which is factored anew. Times are medians of three.
//
//   trellis-bench [--cpu] [BITS...]

#include <fmt/core.h>

#include <cmath>
#include <random>

#include "kernels/device.h"
#include "kernels/feedback/trellis_solver.h"
#include "kernels/fit.h"
#include "tests/bench/timing.h"

namespace quantscope {
namespace {

using namespace trellis;

/// Each input is correlated with its neighbours.
std::vector<float> bandedHessian(std::int64_t size) {
  std::vector<float> hessian(size * size);
  for (std::int64_t i = 0; i < size * size; ++i) {
    hessian[i] = 1 / (1 + static_cast<float>(std::abs(i / size - i % size)));
  }
  return hessian;
}

void measure(Device& device, std::span<const float> values, Matrix matrix, int bits) {
  const auto millionsPerSecond = [&](const auto& work) {
    return static_cast<double>(matrix.size()) / 1e6 /
           medianOf({secondsFor(work), secondsFor(work), secondsFor(work)});
  };
  std::vector<std::int16_t> targets;
  for (const float value : values) targets.push_back(targetOf(value));
  std::vector<std::uint32_t> rings(matrix.size() * bits / 32);
  const double search =
      millionsPerSecond([&] { device.tileSearch().search(targets, bits, rings.data()); });

  const Buffer resident = device.tryAllocate(4 * matrix.size());
  device.copy(resident.get(), values.data(), 4 * matrix.size());
  const Weights weights{resident.get(), FloatType::F32, matrix.size()};
  const Profile profile = device.profile({&weights, 1}).front();
  const Layout layout(parseScheme(fmt::format("trellis{}", bits)), matrix);
  std::vector<std::vector<std::byte>> planes;
  Fit fit;
  QuantizeJob job{&fit, {0, matrix}, weights};
  for (const Plane& plane : layout.planes())
    job.planes.push_back(planes.emplace_back(plane.bytes).data());
  const double encode = millionsPerSecond([&] {
    fit = fitTensor(device, layout.scheme(), matrix, profile, [&](const Chunk& chunk) {
      return weights.slice(chunk.firstWeight, chunk.matrix.size());
    });
    device.encode({&job, 1});
  });

  std::vector<float> decoded(matrix.size());
  const DecodeJob decoding{
      fit.scheme, job.chunk, {job.planes.begin(), job.planes.end()}, decoded.data()};
  const double decode = millionsPerSecond([&] { device.decode({&decoding, 1}); });
  double error = 0;
  for (std::int64_t i = 0; i < matrix.size(); ++i) error += std::pow(values[i] - decoded[i], 2);

  const std::vector<float> hessian = bandedHessian(matrix.columns);
  const auto solver = device.makeTrellisSolver();
  const double feedback = millionsPerSecond([&] {
    solver->factor(hessian.data(), matrix.columns, {0.02F, 0.02F}, *fit.inputScales);
    solver->solve(values, job.chunk, bits, [](std::int64_t) {});
  });
  fmt::print("trellis{} {:7.3f} {:6.2f} {:8.2f} {:8.2f} {:8.2f} {:8.0f}\n", bits,
             10 * std::log10(profile.sumSquares / error), 20 * std::log10(2) * bits, search, encode,
             feedback, decode);
  std::fflush(stdout);
}

void run(std::span<char*> arguments) {
  const bool onCpu = !arguments.empty() && arguments.front() == std::string_view("--cpu");
  std::vector<int> rates;
  for (const char* text : arguments.subspan(onCpu ? 1 : 0)) rates.push_back(std::stoi(text));
  if (rates.empty()) rates = {1, 2, 3, 4, 5, 6, 7, 8};

  const auto device = onCpu ? makeCpuDevice() : makeCudaDevice();
  const Matrix matrix = onCpu ? Matrix{256, 512} : Matrix{4096, 4096};
  std::vector<float> values(matrix.size());
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::ranges::generate(values, [&] { return normal(random); });
  fmt::print("{}; {} × {}; speeds in M weights/s\n", device->deviceName(), matrix.rows,
             matrix.columns);
  fmt::print("              dB  bound   search   encode feedback   decode\n");
  for (const int bits : rates) {
    parseScheme(fmt::format("trellis{}", bits));
    measure(*device, values, matrix, bits);
  }
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  try {
    quantscope::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "trellis-bench: %s\n", error.what());
    return 1;
  }
  return 0;
}
