#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/model/model.h"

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
std::shared_ptr<const Model> makeMemoryModel(std::vector<MemoryTensor> tensors,
                                             std::map<std::string, std::string> metadata = {});

}  // namespace quantscope
