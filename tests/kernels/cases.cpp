#include "tests/kernels/cases.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "kernels/families/trellis/trellis.h"

namespace quantscope::test {
namespace {

template <typename Change>
Tensor changed(std::string name, Change change, FloatType type = FloatType::F32) {
  std::vector<float> values = normalValues(512, 1, 7);
  for (int i = 0; i < std::ssize(values); ++i) values[i] = change(values[i], i);
  return {std::move(name), {2, 256}, values, type};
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

Tensor weighted(Tensor tensor) {
  tensor.name += "_weighted";
  tensor.importance = normalValues(tensor.shape.back(), 1, 8);
  for (float& value : tensor.importance) value = std::max(std::abs(value), 0.01F);
  return tensor;
}

}  // namespace

std::vector<Scheme> schemeCases() {
  std::vector<Scheme> cases;
  const auto add = [&](const Scheme& wanted) {
    const Scheme scheme = nearestScheme(wanted);
    if (std::find(cases.begin(), cases.end(), scheme) == cases.end()) cases.push_back(scheme);
  };
  for (const SchemeType& type : schemeTable()) {
    if (isTrellis(defaultScheme(type))) continue;  // Too slow; see trellis_test.cpp.
    std::vector<Scheme> shapes = {defaultScheme(type)};
    // Less than a GPU thread takes, no power of two, some threads, more than a warp.
    for (const int size : {8, 72, 256, 4096})
      shapes.push_back({&type, Grouping::Block, size, shapes[0].scale});
    for (const Grouping grouping : type.groupings)
      shapes.push_back({&type, grouping, 0, shapes[0].scale});

    // Options meet the shapes in turn, and at another place for each width.
    std::size_t turn = type.bits;
    for (const Scheme& shape : shapes) add(shape);
    for (unsigned chosen = 0; chosen < 1U << type.flags.size(); ++chosen) {
      const auto addWith = [&](Scheme scheme, ScaleType scale) {
        scheme.scale = scale;
        for (std::size_t i = 0; i < type.flags.size(); ++i)
          scheme.set(type.flags[i], (chosen >> i & 1U) != 0);
        add(scheme);
      };
      ++turn;
      if (std::popcount(chosen) <= 1 || turn % 2 == 0) addWith(shapes.front(), type.scales.front());
      addWith(shapes[turn % shapes.size()], type.scales[turn % type.scales.size()]);
    }
  }
  for (const char* text :
       {"int4:tensor:asym:search", "int8:search:scale=bf16", "int6:row:search", "kbit4:scale=f32",
        "kbit2:levels=0.5,-1,0.51,0",
        "kbit3:search:tiled:levels=-1,-0.02,-0.01,0,0.01,0.02,0.03,0.9", "uniquant4:b6",
        "uniquant8:b2", "uniquant4:b70:search", "nf4:b32:nested", "fp4:b32:nested:search",
        "fp8_e4m3:tile128:search", "fp8_e5m2:b16:scale=f16"}) {
    add(parseScheme(text));
  }
  return cases;
}

std::vector<Tensor> tensorCases() {
  using enum FloatType;
  return {
      shaped({3, 512}, F32),
      weighted(shaped({3, 512}, F16)),
      shaped({128, 96}, BF16),
      shaped({2, 4352}, BF16),
      shaped({2, 4099}, F32),
      weighted(shaped({5, 75}, BF16)),
      shaped({7, 40}, F16),
      weighted(shaped({130, 3}, F32)),
      shaped({5, 2, 3, 3}, F16),
      shaped({31}, F32),
      shaped({}, F32),
      shaped({0, 256}, F32),
      shaped({4, 0}, BF16),
      changed("zeros", [](float w, int) { return w * 0.0F; }),
      changed(
          "zero_blocks", [](float w, int i) { return i % 256 < 150 ? 0 : w; }, BF16),
      changed("constant", [](float, int) { return 0.37F; }),
      changed("negative", [](float w, int) { return -std::abs(w); }),
      changed("pruned", [](float w, int) { return std::abs(w) < 1 ? w * 0.0F : std::abs(w); }),
      changed("narrow", [](float w, int) { return 1000 + w * 1e-3F; }),
      changed("ties", [](float w, int) { return std::round(std::clamp(w, -2.0F, 2.0F) * 8) / 16; }),
      changed("outlier", [](float w, int i) { return i == 300 ? 1e30F : w; }),
      changed("huge", [](float w, int) { return w * 1e7F; }),
      changed("largest", [](float w, int) { return std::clamp(w, -1.0F, 1.0F) * FLT_MAX; }),
      changed("near_largest", [](float w, int) { return FLT_MAX - std::abs(w) * 1e36F; }),
      changed(
          "largest_f16", [](float w, int) { return w * 60000; }, F16),
      changed("small", [](float w, int) { return w * 1e-5F; }),
      changed("tiny", [](float w, int) { return w * 1e-25F; }),
      changed("tiny_errors", [](float w, int i) { return i % 8 == 0 ? -1 : w * 1e-30F; }),
      changed("denormal", [](float w, int) { return w * 1e-41F; }),
      changed("denormal_zero_blocks",
              [](float w, int i) { return i % 256 < 150 ? 0 : w * 1e-41F; }),
      changed(
          "denormal_f16", [](float w, int) { return w * 1e-6F; }, F16),
      changed("every_size", [](float w, int i) { return std::ldexp(w, i / 2 - 140); }),
  };
}

}  // namespace quantscope::test
