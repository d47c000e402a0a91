#pragma once

// Small models and calibration files for the tests of this folder.

#include <fmt/format.h>

#include <map>
#include <numeric>
#include <random>

#include "engine/calibration/calibration.h"
#include "engine/targets/prepare.h"
#include "tests/engine/model/memory_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {

using Shape = std::vector<std::int64_t>;

inline MemoryTensor floats(std::string name, Shape shape, const std::vector<float>& values) {
  return memoryTensor(std::move(name), DataType::F32, std::move(shape), values);
}

inline MemoryTensor batchSizes(const std::string& owner, const std::vector<std::int64_t>& sizes) {
  return memoryTensor(owner + ".batch_sizes", DataType::I64, {std::ssize(sizes)}, sizes);
}

inline std::vector<float> normalFloats(const Shape& shape, unsigned seed) {
  std::vector<float> values(std::reduce(shape.begin(), shape.end(), 1L, std::multiplies()));
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  for (float& value : values) value = normal(random);
  return values;
}

inline ModelPointer modelWith(const std::map<std::string, Shape>& shapes) {
  std::vector<MemoryTensor> tensors;
  tensors.reserve(shapes.size());
  for (const auto& [name, shape] : shapes) {
    tensors.push_back(floats(name, shape, normalFloats(shape, tensors.size())));
  }
  return makeMemoryModel(std::move(tensors));
}

/// Of F32 and I64 tensors.
inline std::string asSafetensors(const std::vector<MemoryTensor>& tensors,
                                 const std::string& metadata = "") {
  std::string header = R"({"__metadata__":{)" + metadata + "}";
  std::string data;
  for (const MemoryTensor& tensor : tensors) {
    header +=
        fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", tensor.name,
                    tensor.type == DataType::F32 ? "F32" : "I64", fmt::join(tensor.shape, ","),
                    data.size(), data.size() + tensor.bytes.size());
    data.append(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  }
  return safetensorsBytes(header + "}", data);
}

/// llama.cpp's legacy form.
inline std::string asImatrix(const std::map<std::string, std::vector<float>>& entries,
                             std::int32_t calls = 1) {
  std::string bytes;
  const auto put = [&](auto value) { bytes.append(reinterpret_cast<const char*>(&value), 4); };
  put(static_cast<std::int32_t>(entries.size()));
  for (const auto& [name, values] : entries) {
    put(static_cast<std::int32_t>(name.size()));
    bytes += name;
    put(calls);
    put(static_cast<std::int32_t>(values.size()));
    for (const float value : values) put(value);
  }
  return bytes;
}

/// A calibration file with these Fisher diagonals, each [experts, inputs], and an even importance.
inline std::string asCalibration(const std::vector<MemoryTensor>& diagonals) {
  std::vector<MemoryTensor> tensors;
  for (const MemoryTensor& diagonal : diagonals) {
    const Shape& shape = diagonal.shape;
    tensors.push_back(
        floats(diagonal.name + ".in_sum2", shape, std::vector(shape[0] * shape[1], 1.0F)));
    tensors.push_back(
        floats(diagonal.name + ".counts", {shape[0], 1}, std::vector(shape[0], 1.0F)));
    tensors.emplace_back(diagonal).name += ".fisher";
  }
  return asSafetensors(tensors, R"("quantscope.calibration":"1","figure":"kl","tokens":"1")");
}

/// Prepares models with files of given contents.
class Calibrator {
 public:
  ModelPointer operator()(const ModelPointer& model, const std::string& imatrix,
                          const std::string& activations = "") const {
    Task task;
    return prepare(model, {"", save("imatrix", imatrix), save("samples", activations)}, task);
  }

  ModelPointer withFisher(const ModelPointer& model,
                          const std::vector<MemoryTensor>& diagonals) const {
    Task task;
    return prepare(model, {.calibration = save("calibration", asCalibration(diagonals))}, task);
  }

 private:
  std::filesystem::path save(const char* name, const std::string& bytes) const {
    if (bytes.empty()) return {};
    writeFile(folder_ / name, bytes);
    return folder_ / name;
  }

  TemporaryFolder folder_;
};

inline const Calibration* calibrationOf(const PreparedModel& model, std::string_view name) {
  return model.calibrationOf(model.find(name).value());
}

}  // namespace quantscope::test
