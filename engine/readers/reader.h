#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "engine/io/input_file.h"
#include "engine/model/contents.h"

namespace quantscope {

/// One file format. To add one, write its two functions, list it in reader.cpp, and rank its
/// extensions below.
struct Reader {
  std::string_view name;  ///< For people.

  /// Whether a file that starts with `head`, its first kProbeBytes or fewer, is of this format.
  bool (*probe)(std::string_view head);

  /// Reads the headers. Throws FileError.
  Contents (*open)(const std::shared_ptr<const InputFile>& file);
};

/// To find the weights in a folder; content alone decides what a file is. Best first: what keeps
/// the original names and values, and is quickest to read. Not ".json", which every config has too.
constexpr std::string_view kWeightExtensions[] = {".safetensors", ".bin", ".pt",   ".pth",  ".ckpt",
                                                  ".keras",       ".h5",  ".hdf5", ".gguf", ".onnx",
                                                  ".uniq",        ".npz", ".npy",  ".ubj"};

constexpr std::int64_t kProbeBytes = 1024;

std::span<const Reader> readers();

/// The reader that knows a file with this head, or null.
const Reader* readerFor(std::string_view head);

/// Reads one file of weights. If no reader knows it, the FileError says what it seems to be.
Contents readWeightFile(const std::filesystem::path& path);

}  // namespace quantscope
