#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/io/input_file.h"

namespace quantscope {

constexpr std::int64_t kUsualGgufAlignment = 32;

/// The keys that tie the parts of a split file together.
constexpr const char* kGgufSplitKeys[] = {"split.no", "split.count", "split.tensors.count"};

/// All that precedes the data in one GGUF file (ggml's docs/gguf.md): "GGUF", the version, the
/// counts of tensors and of metadata pairs, the pairs, and each tensor's name, shape, type and
/// offset.
struct GgufHeader {
  struct Tensor {
    std::string name;
    std::vector<std::int64_t> shape;  ///< Outermost first: the reverse of the file's order.
    std::uint32_t type = 0;
    std::int64_t offset = 0;  ///< From the start of the file.
  };

  /// A metadata pair as the file has it.
  struct Pair {
    std::string key;
    Extent value;  ///< From its type on.
  };

  /// Each value as text. A long one, such as a vocabulary, is only described: "[49152 strings]".
  std::map<std::string, std::string> metadata;
  std::vector<Pair> pairs;
  std::vector<Tensor> tensors;
  std::int64_t alignment = 0;

  /// The metadata of this key as a whole number, or `absent`. Throws FileError if it is no such.
  std::int64_t count(const std::string& key, std::int64_t absent, const InputFile& file) const;
};

/// Throws FileError.
GgufHeader readGgufHeader(const std::shared_ptr<const InputFile>& source);

}  // namespace quantscope
