#include "engine/export/container_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "engine/export/hdf5_frame.h"
#include "engine/export/safetensors_frame.h"
#include "engine/model/contents.h"
#include "engine/model/manifest.h"

namespace quantscope {
namespace {

/// How one form of the container makes keys: STEM for a kept tensor, STEM SEPARATOR PLANE for a
/// plane.
struct Naming {
  std::string (*stemFor)(std::string_view tensor);
  char separator;
};

/// The arrays of a tensor, keyed only by what follows the stem.
std::vector<ArraySpec> arraysOf(const TensorInfo& tensor, char separator) {
  if (!tensor.packed) return {{"", tensor.typeName, tensor.shape, tensor.storedBytes}};
  const Layout layout(tensor.packed->scheme, tensor.packed->matrix);
  std::vector<ArraySpec> arrays;
  for (const Plane& plane : layout.planes()) {
    const DataType type = dataTypeOf(plane.type);
    // Records in tile order form no rows.
    const bool byRow = !layout.scheme().has(Flag::Tiled) && plane.rowBytes % bytesOf(type) == 0;
    const std::int64_t rowBytes = byRow ? plane.rowBytes : plane.bytes;
    arrays.push_back({fmt::format("{}{}", separator, plane.name),
                      std::string(toString(type)),
                      {plane.bytes / rowBytes, rowBytes / bytesOf(type)},
                      plane.bytes});
  }
  return arrays;
}

class Keys {
 public:
  /// Completes the keys of one tensor's arrays. A stem that is in use gets a number.
  void assign(const std::string& wanted, std::span<ArraySpec> arrays) {
    std::string stem = wanted;
    const auto isTaken = [&](const ArraySpec& array) { return taken_.contains(stem + array.key); };
    while (taken_.contains(stem) || std::ranges::any_of(arrays, isTaken)) {
      stem = fmt::format("{}~{}", wanted, ++clashes_);
    }
    taken_.insert(stem);
    for (ArraySpec& array : arrays) {
      array.key = stem + array.key;
      taken_.insert(array.key);
    }
  }

 private:
  std::unordered_set<std::string> taken_{kSafetensorsMetadataKey};
  int clashes_ = 0;
};

struct Description {
  std::vector<ArraySpec> arrays;
  std::vector<std::size_t> firstArray;
  std::string manifest;
};

Description describe(const Catalogue& model, std::vector<TensorInfo> tensors, const Naming& naming,
                     const std::filesystem::path& file) {
  Description result;
  Manifest manifest{.metadata = model.metadata};
  for (TensorInfo& tensor : tensors) {
    result.firstArray.push_back(result.arrays.size());
    Manifest::Entry entry{.tensor = std::move(tensor)};
    for (ArraySpec& array : arraysOf(entry.tensor, naming.separator)) {
      result.arrays.push_back(std::move(array));
      entry.arrays.emplace_back();
    }
    manifest.entries.push_back(std::move(entry));
  }
  checkTensorCount(result.arrays.size(), file);

  // Kept tensors choose first, so that other programs find them under their own names.
  Keys keys;
  for (const bool packed : {false, true}) {
    for (std::size_t i = 0; i < manifest.entries.size(); ++i) {
      Manifest::Entry& entry = manifest.entries[i];
      if (entry.tensor.packed.has_value() != packed) continue;
      const auto own = std::span(result.arrays).subspan(result.firstArray[i], entry.arrays.size());
      keys.assign(naming.stemFor(entry.tensor.name), own);
      std::ranges::transform(own, entry.arrays.begin(), &ArraySpec::key);
    }
  }
  result.manifest = writeManifest(manifest, file);
  return result;
}

}  // namespace

FilePlan planSafetensorsContainer(const Catalogue& model, std::vector<TensorInfo> tensors,
                                  const std::filesystem::path& file, Task& /*task*/) {
  const Naming naming{[](std::string_view tensor) { return std::string(tensor); }, ':'};
  Description container = describe(model, std::move(tensors), naming, file);
  return {frameSafetensors(container.arrays, {{kManifestKey, container.manifest}}, file),
          std::move(container.firstArray)};
}

FilePlan planHdf5Container(const Catalogue& model, std::vector<TensorInfo> tensors,
                           const std::filesystem::path& file, Task& task) {
  Description container = describe(model, std::move(tensors), {hdf5PathFor, '/'}, file);
  return {frameHdf5(container.arrays, container.manifest, file, task),
          std::move(container.firstArray)};
}

}  // namespace quantscope
