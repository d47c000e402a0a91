#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/architecture/model_spec.h"
#include "engine/io/memory_source.h"
#include "engine/model/contents.h"

namespace quantscope {

struct MemoryTensor {
  std::string name;
  DataType type = DataType::F32;
  std::vector<std::int64_t> shape;
  std::vector<std::byte> bytes;  ///< Row-major and little-endian.
};

/// A tensor with the bytes of `values`, which for F16 and BF16 are bit patterns.
template <typename Element>
MemoryTensor memoryTensor(std::string name, DataType type, std::vector<std::int64_t> shape,
                          const std::vector<Element>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {std::move(name), type, std::move(shape), {bytes.begin(), bytes.end()}};
}

/// A model without a file. As in any model, the tensors end up in the order of their names.
/// Throws std::invalid_argument if a tensor's bytes do not fit its type and shape.
inline ModelPointer makeMemoryModel(std::vector<MemoryTensor> tensors,
                                    std::map<std::string, std::string> metadata = {}) {
  Contents contents{.format = "memory", .metadata = std::move(metadata)};
  for (MemoryTensor& tensor : tensors) {
    TensorInfo info{.name = std::move(tensor.name),
                    .type = tensor.type,
                    .typeName = std::string(toString(tensor.type)),
                    .shape = std::move(tensor.shape),
                    .storedBytes = std::ssize(tensor.bytes)};
    checkShape(info, contents.format);
    if (info.readableBytes() != info.storedBytes) {
      throw std::invalid_argument("the bytes of " + info.name + " do not fit its type and shape");
    }
    contents.tensors.push_back({std::move(info), inMemory(std::move(tensor.bytes))});
  }
  return withContext(makeModel({.title = "Model in memory"}, withSpec(std::move(contents))));
}

}  // namespace quantscope
