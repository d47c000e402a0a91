#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/targets/gguf/cut.h"
#include "engine/targets/gguf/metadata.h"
#include "engine/targets/target.h"

namespace quantscope::gguf {

/// A tensor of the model, or a stack of single experts, as the file will hold it.
struct Stored {
  std::vector<std::size_t> tensors;
  std::string name;
  std::vector<std::int64_t> shape;
  std::span<const Cut> cuts;  ///< If there are any, the file lists them in its place.
  std::uint32_t type = 0;
  std::int64_t elements = 0;
  std::int64_t bytes = 0;
};

/// At least the size of one file less that of its tensors, whatever their types.
std::int64_t mostOverheadOf(std::span<const Stored> all, const Metadata& metadata,
                            std::int64_t alignment);

ExportLayout layOutFile(const ExportInput& input, std::vector<Stored> all, const Metadata& metadata,
                        std::int64_t alignment);

/// As a folder of files with the names and keys of llama-gguf-split. Throws FileError.
ExportLayout layOutShards(const ExportInput& input, std::vector<Stored> all,
                          const Metadata& metadata, std::int64_t alignment);

}  // namespace quantscope::gguf
