#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/readers/gguf/gguf_header.h"
#include "engine/targets/gguf/cut.h"
#include "engine/targets/gguf/metadata.h"
#include "engine/targets/target.h"

namespace quantscope::gguf {

/// What is known of the file before any scheme is chosen.
struct Outline {
  struct Record {
    std::string tensor;                ///< Its name in the model.
    std::uint32_t type = 0;            ///< If it is kept.
    std::vector<std::string> experts;  ///< If it stacks single ones, which start with `tensor`.
    std::vector<Cut> cuts;             ///< If the file holds these in its place.
  };

  std::string architecture;
  Metadata metadata;
  std::int64_t alignment = kUsualGgufAlignment;
  std::vector<Record> records;  ///< Every tensor, in the order of the file.
  /// Whether the keys about quantization hold already, as long as every tensor is kept.
  bool describesKept = false;
};

std::shared_ptr<const Arrangement> makeArrangement(Outline outline);

/// A model that is prepared for a GGUF, with the values that the file gives the tensors that it
/// holds whole: Gemma's norms plus one, for example.
std::shared_ptr<const Model> withValuesAsWritten(const ModelPointer& prepared);

/// These throw FileError or Cancelled.
Arranged arrangeGguf(const std::shared_ptr<const Model>& source);
Arranged arrangeFolder(const std::shared_ptr<const Model>& source, Task& task);

}  // namespace quantscope::gguf
