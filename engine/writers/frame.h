#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/platform/output_file.h"

namespace quantscope {

/// One array that a file is to hold.
struct ArraySpec {
  std::string key;
  std::string typeName;  ///< As TensorInfo has it.
  std::vector<std::int64_t> shape;
  std::int64_t bytes = 0;
};

/// A whole file but for its arrays' bytes, which can then be written in any order.
struct Frame {
  struct Piece {
    std::int64_t offset = 0;
    std::string bytes;
  };

  std::int64_t fileBytes = 0;
  std::vector<Piece> pieces;          ///< Later pieces, and the arrays, may overwrite parts.
  std::vector<std::int64_t> offsets;  ///< Of each array.

  /// Sizes the file and writes the pieces. This comes before any array.
  void writeTo(OutputFile& file) const {
    file.reserve(fileBytes);
    for (const auto& [offset, piece] : pieces) file.write(offset, std::as_bytes(std::span(piece)));
  }
};

}  // namespace quantscope
