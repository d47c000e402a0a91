#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "engine/targets/folder/source_folder.h"
#include "engine/targets/target.h"
#include "engine/writers/frame.h"

namespace quantscope {

/// One array of a quantized tensor, and where its bytes come from.
struct FolderArray {
  enum class Origin { Plane, Constant, Decoded, Derived };
  using Derivation = std::function<Extent(std::span<const Extent> planes)>;

  ArraySpec spec;
  Origin origin = Origin::Constant;
  int plane = 0;
  std::string constant;
  Derivation derive;
};

/// The plane of that name, whole. `shape` counts elements of `type`.
FolderArray planeArray(std::string key, DataType type, std::vector<std::int64_t> shape,
                       const Layout& layout, std::string_view plane);
FolderArray constantArray(std::string key, DataType type, std::span<const std::byte> bytes);

/// An array in another order than the planes have. They are held in memory while it is written.
FolderArray derivedArray(std::string key, DataType type, std::vector<std::int64_t> shape,
                         FolderArray::Derivation derive);

/// Where a tensor lies along the first axis of a module that stacks it with others like it.
struct StackPlace {
  std::string module;
  std::int64_t index = 0;
  std::int64_t count = 0;
};
using StackPlaces = std::map<std::size_t, StackPlace>;  ///< By tensor.

/// The arrays of a quantized tensor, in a model that a runtime loads as `modelType`.
using ArraysOf = std::vector<FolderArray> (*)(const TensorInfo&, const Fit&, DataType modelType);

/// Safetensors files, with an index if there are several, beside the source's companions and its
/// config with `changes`. Kept tensors are as in `source`, which must outlive the result.
/// `others` are further files.
ExportLayout layOutFolder(const ExportInput& input, const SourceFolder& source,
                          ModelConfig::Changes changes, ArraysOf arraysOf, Task& task,
                          std::vector<Companion> others = {}, const StackPlaces& stacks = {});

/// The tensors alone, as one safetensors file.
ExportLayout layOutWeightFile(const ExportInput& input, const SourceFolder& source,
                              ArraysOf arraysOf, Task& task);

/// At least what such a folder holds beyond its tensors' bytes, if a matrix becomes at most
/// `arrays` arrays, of which the constants have `constantBytes`.
std::int64_t mostFolderOverhead(const SourceFolder& source, int arrays, std::int64_t constantBytes);

}  // namespace quantscope
