#pragma once

#include <cmath>
#include <random>

#include "engine/analysis/quantizer.h"
#include "tests/engine/model/memory_model.h"

namespace quantscope::test {

/// Seeded Gaussian weights, in which a test plants what should be found.
struct Planted {
  Planted(std::string givenName, std::vector<std::int64_t> givenShape, unsigned seed = 1)
      : name(std::move(givenName)), shape(std::move(givenShape)) {
    std::int64_t count = 1;
    for (const std::int64_t length : shape) count *= length;
    std::mt19937 random(seed);
    std::normal_distribution<float> gaussian(0, 0.02F);
    values.resize(count);
    for (float& value : values) value = gaussian(random);
  }

  void scaleColumn(std::int64_t column, float factor) {
    for (auto at = column; at < std::ssize(values); at += shape.back()) values[at] *= factor;
  }

  std::string name;
  std::vector<std::int64_t> shape;
  std::vector<float> values;
};

inline ModelPointer modelOf(const std::vector<Planted>& planted) {
  std::vector<MemoryTensor> tensors;
  tensors.reserve(planted.size());
  for (const Planted& one : planted) {
    tensors.push_back(memoryTensor(one.name, DataType::F32, one.shape, one.values));
  }
  return makeMemoryModel(std::move(tensors));
}

/// Works in chunks so small that they end within rows, and within long blocks.
inline Quantizer smallStepQuantizer() {
  DeviceSetup setup;
  setup.limitsFor = [](const Backend& backend, int threads) {
    WorkLimits budgets = defaultLimits(backend, threads);
    budgets.batchWeights = 4096;
    return budgets;
  };
  return Quantizer({DeviceChoice::Cpu, 1}, setup);
}

}  // namespace quantscope::test
