#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "engine/io/input_file.h"
#include "engine/model/contents.h"

namespace quantscope {

/// One file format. To add one, write its two functions and list it in reader.cpp, and rank its
/// extensions in model_folder.cpp.
struct Reader {
  std::string_view name;  ///< For people.

  /// For file dialogs, and to tell a file's name from a repository's. Content alone decides what a
  /// file is.
  std::span<const std::string_view> extensions;

  /// Whether a file that starts with `head`, its first kProbeBytes or fewer, is of this format.
  bool (*probe)(std::string_view head);

  /// Reads the headers. Throws FileError.
  Contents (*open)(const std::shared_ptr<const InputFile>& file);
};

constexpr std::int64_t kProbeBytes = 1024;

std::span<const Reader> readers();

/// The reader that knows a file with this head, or null.
const Reader* readerFor(std::string_view head);

/// Reads one file of weights. If no reader knows it, the FileError says what it seems to be.
Contents readWeightFile(const std::filesystem::path& path);

}  // namespace quantscope
