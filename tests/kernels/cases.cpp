#include "tests/kernels/cases.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace quantscope::test {
namespace {

template <typename Change>
Tensor changed(std::string name, Change change, FloatType type = FloatType::F32) {
  std::vector<float> values = normalValues(1024, 1, 7);
  for (int i = 0; i < std::ssize(values); ++i) values[i] = change(values[i], i);
  return {std::move(name), {2, 512}, values, type};
}

Tensor shaped(const std::vector<std::int64_t>& shape, FloatType type) {
  std::int64_t count = 1;
  std::string name = "shape";
  for (const std::int64_t extent : shape) {
    count *= extent;
    name += "_" + std::to_string(extent);
  }
  return {name, shape, studentValues(count, 0.02F, static_cast<unsigned>(count)), type};
}

}  // namespace

std::vector<Scheme> schemeCases() {
  std::vector<Scheme> cases;
  const auto add = [&](const Scheme& wanted) {
    const Scheme scheme = nearestScheme(wanted);
    if (std::find(cases.begin(), cases.end(), scheme) == cases.end()) cases.push_back(scheme);
  };
  for (const SchemeType& type : schemeTable()) {
    std::vector<Scheme> shapes = {defaultScheme(type)};
    // Less than a GPU thread takes, no power of two, some threads, more than a warp.
    for (const int size : {8, 72, 256, 4096})
      shapes.push_back({&type, Grouping::Block, size, shapes[0].scale});
    for (const Grouping grouping : type.groupings)
      shapes.push_back({&type, grouping, 0, shapes[0].scale});

    // Options meet the shapes in turn, and at another place for each width.
    std::size_t turn = type.bits;
    for (const Scheme& shape : shapes) add(shape);
    for (const ScaleType scale : type.scales) {
      for (unsigned chosen = 0; chosen < 1U << type.flags.size(); ++chosen) {
        for (Scheme scheme : {shapes.front(), shapes[++turn % shapes.size()]}) {
          scheme.scale = scale;
          for (std::size_t i = 0; i < type.flags.size(); ++i) {
            scheme.set(type.flags[i], (chosen >> i & 1U) != 0);
          }
          add(scheme);
        }
      }
    }
  }
  return cases;
}

std::vector<Tensor> tensorCases() {
  using enum FloatType;
  return {
      shaped({3, 512}, F32),
      shaped({3, 512}, F16),
      shaped({2, 4352}, BF16),
      shaped({2, 4099}, F32),
      shaped({5, 75}, BF16),
      shaped({7, 40}, F16),
      shaped({130, 3}, F32),
      shaped({5, 2, 3, 3}, F16),
      shaped({31}, F32),
      shaped({}, F32),
      shaped({0, 256}, F32),
      shaped({4, 0}, BF16),
      changed("zeros", [](float w, int) { return w * 0.0F; }),
      changed(
          "zero_blocks", [](float w, int i) { return i % 512 < 300 ? 0 : w; }, BF16),
      changed("constant", [](float, int) { return 0.37F; }),
      changed("negative", [](float w, int) { return -std::abs(w); }),
      changed("pruned", [](float w, int) { return std::abs(w) < 1 ? w * 0.0F : std::abs(w); }),
      changed("narrow", [](float w, int) { return 1000 + w * 1e-3F; }),
      changed("ties", [](float w, int) { return std::round(std::clamp(w, -2.0F, 2.0F) * 8) / 16; }),
      changed("outlier", [](float w, int i) { return i == 700 ? 1e30F : w; }),
      changed("huge", [](float w, int) { return w * 1e7F; }),
      changed("largest", [](float w, int) { return std::clamp(w, -1.0F, 1.0F) * FLT_MAX; }),
      changed("near_largest", [](float w, int) { return FLT_MAX - std::abs(w) * 1e36F; }),
      changed(
          "largest_f16", [](float w, int) { return w * 60000; }, F16),
      changed("small", [](float w, int) { return w * 1e-5F; }),
      changed("tiny", [](float w, int) { return w * 1e-25F; }),
      changed("tiny_errors", [](float w, int i) { return i % 8 == 0 ? -1 : w * 1e-30F; }),
      changed("denormal", [](float w, int) { return w * 1e-41F; }),
      changed(
          "denormal_f16", [](float w, int) { return w * 1e-6F; }, F16),
      changed("every_size", [](float w, int i) { return std::ldexp(w, i / 4 - 140); }),
  };
}

}  // namespace quantscope::test
