// Prints the error table of docs/validation.md: SQNR on 2^22 seeded normal and Student-t weights.
//
//   error-table [SCHEME...]

#include <fmt/core.h>

#include <cmath>
#include <random>

#include "kernels/device.h"
#include "kernels/fit.h"

namespace quantscope {
namespace {

constexpr std::int64_t kShape[] = {1024, 4096};

template <typename Distribution>
std::vector<float> sample(Distribution distribution) {
  std::mt19937 random(3);
  std::vector<float> values(kShape[0] * kShape[1]);
  for (float& value : values) value = 0.02F * distribution(random);
  return values;
}

double sqnrOf(Backend& backend, const Scheme& scheme, const std::vector<float>& values) {
  const Weights weights{values.data(), FloatType::F32, std::ssize(values)};
  const Profile profile = backend.profile({&weights, 1}).front();
  const Fit fit = fitTensor(
      backend, scheme, matrixOf(scheme, kShape, true), profile,
      [&](const Chunk& chunk) { return weights.slice(chunk.firstWeight, chunk.matrix.size()); });
  const QuantizeJob job{&fit, {0, fit.matrix}, weights};
  return 10 * std::log10(profile.sumSquares / backend.analyze({&job, 1}).front().errorSquares);
}

void printTable(std::vector<std::string> names) {
  if (names.empty()) {
    for (const SchemeType& type : schemeTable()) names.push_back(type.name);
  }
  const auto backend = makeCpuDevice();
  const std::vector<float> normal = sample(std::normal_distribution<float>());
  const std::vector<float> student = sample(std::student_t_distribution<float>(4));
  const auto cell = [&](const Scheme& scheme) {
    return fmt::format("{:.2f} / {:.2f}", sqnrOf(*backend, scheme, normal),
                       sqnrOf(*backend, scheme, student));
  };
  fmt::print("| Scheme | Bits | SQNR | With `search` |\n|---|---|---|---|\n");
  for (const std::string& name : names) {
    const Scheme scheme = parseScheme(name);
    Scheme searching = scheme;
    searching.set(Flag::Search, true);
    const Layout layout(scheme, matrixOf(scheme, kShape, true));
    fmt::print("| `{}` | {:.4g} | {} | {} |\n", name,
               8 * static_cast<double>(layout.totalBytes()) / static_cast<double>(normal.size()),
               cell(scheme), nearestScheme(searching) == scheme ? "" : cell(searching));
  }
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  try {
    quantscope::printTable({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error-table: %s\n", error.what());
    return 1;
  }
  return 0;
}
