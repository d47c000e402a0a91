#include "engine/readers/container_reader.h"

#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include "engine/errors.h"
#include "engine/model/manifest.h"
#include "engine/model/packed_tensor.h"
#include "engine/model/safetensors_types.h"
#include "engine/readers/keras/keras_axes.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// HDF5 stores the floating types that NumPy lacks as unsigned integers.
bool canHold(DataType stored, DataType meant) {
  using enum DataType;
  return stored == meant || (stored == U16 && meant == BF16) ||
         (stored == U8 && (meant == F8E4M3 || meant == F8E5M2));
}

bool holdsKept(const TensorInfo& array, const TensorInfo& tensor) {
  if (tensor.type != DataType::Other) {
    return canHold(array.type, tensor.type) && array.shape == tensor.shape;
  }
  const SafetensorsType* known = safetensorsTypeNamed(tensor.typeName);
  return (array.type == DataType::U8 || array.typeName == tensor.typeName) &&
         (known == nullptr || known->fills(tensor.elements(), array.storedBytes));
}

/// Hands out each array of the file once.
class Arrays {
 public:
  Arrays(const std::vector<StoredTensor>& arrays, const fs::path& file) : file_(file) {
    for (const StoredTensor& array : arrays) unclaimed_.emplace(array.info.name, &array);
  }

  template <typename Check>
  Extent claim(const std::string& key, const std::string& tensor, const Check& fits) {
    const auto node = unclaimed_.extract(key);
    if (node.empty() || !fits(node.mapped()->info)) {
      throw FileError(file_, fmt::format("is damaged: the array {} of tensor {} {}", inQuotes(key),
                                         inQuotes(tensor),
                                         node.empty() ? "is missing or belongs to another"
                                                      : "has the wrong type or size"));
    }
    return node.mapped()->values;
  }

  void requireAllClaimed() const {
    if (unclaimed_.empty()) return;
    throw FileError(file_, fmt::format("is damaged: its manifest does not list the array {}",
                                       inQuotes(unclaimed_.begin()->first)));
  }

 private:
  std::unordered_map<std::string_view, const StoredTensor*> unclaimed_;
  const fs::path& file_;
};

StoredTensor readKept(Manifest::Entry entry, Arrays& arrays) {
  Extent values = arrays.claim(entry.arrays[0], entry.tensor.name, [&](const TensorInfo& array) {
    return holdsKept(array, entry.tensor);
  });
  entry.tensor.storedBytes = values.size;
  return {std::move(entry.tensor), std::move(values)};
}

StoredTensor readPacked(Manifest::Entry entry, Arrays& arrays) {
  const Layout layout(entry.tensor.packed->scheme, entry.tensor.packed->matrix);
  std::vector<Extent> planes;
  planes.reserve(layout.planes().size());
  for (const Plane& plane : layout.planes()) {
    const auto fits = [&](const TensorInfo& array) {
      return canHold(array.type, dataTypeOf(plane.type)) && array.storedBytes == plane.bytes;
    };
    planes.push_back(arrays.claim(entry.arrays[planes.size()], entry.tensor.name, fits));
  }
  return makePackedTensor(std::move(entry.tensor), std::move(planes));
}

/// `holder` has the arrays that `entry` names.
StoredTensor readTied(Manifest::Entry entry, const Manifest::Entry* described, StoredTensor holder,
                      const fs::path& file) {
  TensorInfo& copy = entry.tensor;
  const TensorInfo& first = holder.info;
  const auto matrixIn = [](const TensorInfo& tensor) {
    return tensor.packed ? tensor.packed->matrix : Matrix();
  };
  if (described == nullptr || described->arrays != entry.arrays || copy.shape != first.shape ||
      copy.typeName != first.typeName || matrixIn(copy) != matrixIn(first)) {
    throw FileError(file, fmt::format("is damaged: tensor {} is tied to {}, which is missing or "
                                      "stored differently",
                                      inQuotes(copy.name), inQuotes(copy.tiedTo)));
  }
  copy.storedBytes = first.storedBytes;
  holder.info = std::move(copy);
  return holder;
}

}  // namespace

Contents readContainer(std::string_view manifestText, Contents arrays, const fs::path& file) {
  Manifest manifest = parseManifest(manifestText, file);
  Contents contents{.format = fmt::format("quantscope-{}", arrays.format),
                    .files = std::move(arrays.files),
                    .metadata = std::move(manifest.metadata)};
  Arrays stored(arrays.tensors, file);
  contents.tensors.reserve(manifest.entries.size());
  std::unordered_map<std::string_view, std::pair<const Manifest::Entry*, std::size_t>> holders;
  for (Manifest::Entry& entry : manifest.entries) {
    // Version 1 has no turns, but the labels from which those of Keras follow.
    if (!entry.tensor.turn) entry.tensor.turn = turnOfKerasWeight(entry.tensor);
    if (!entry.tensor.tiedTo.empty()) continue;
    holders[entry.tensor.name] = {&entry, contents.tensors.size()};
    const auto read = entry.tensor.packed ? readPacked : readKept;
    contents.tensors.push_back(read(entry, stored));
  }
  for (const Manifest::Entry& entry : manifest.entries) {
    if (entry.tensor.tiedTo.empty()) continue;
    const auto [holder, index] = holders[entry.tensor.tiedTo];
    contents.tensors.push_back(
        readTied(entry, holder, holder ? contents.tensors[index] : StoredTensor(), file));
  }
  stored.requireAllClaimed();
  return contents;
}

}  // namespace quantscope
