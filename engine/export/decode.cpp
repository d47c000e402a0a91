#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "engine/export/export.h"
#include "engine/export/model_files.h"
#include "engine/model/float_conversion.h"
#include "engine/model/manifest.h"
#include "engine/model/safetensors_types.h"
#include "engine/model/turn.h"
#include "engine/readers/quantized/bare_codes.h"
#include "engine/targets/tensor_copy.h"
#include "engine/text.h"
#include "engine/writers/absolute_paths.h"
#include "engine/writers/safetensors_frame.h"

namespace quantscope {
namespace {

constexpr std::int64_t kPieceElements = std::int64_t{1} << 18;

void checkRequest(DataType type, const Destination& destination) {
  if (!isFloating(type) || bytesOf(type) < 2) {
    throw FileError(destination.path,
                    fmt::format("cannot be decoded to {}; choose float32, float16, "
                                "bfloat16 or float64",
                                toString(type)));
  }
  if (destination.format.empty()
          ? lowerCased(destination.path.extension().string()) != ".safetensors"
          : lowerCased(destination.format) != "safetensors") {
    throw FileError(destination.path,
                    "a decoded model is safetensors; end its name in .safetensors");
  }
}

/// A loader would multiply the decoded weights by them once more.
std::shared_ptr<const Model> withoutSpentScales(std::shared_ptr<const Model> model) {
  std::set<std::string> spent;
  for (const TensorInfo& tensor : model->tensors()) {
    for (std::string& scale : spentScalesOf(tensor)) {
      if (model->find(scale)) spent.insert(std::move(scale));
    }
  }
  if (spent.empty()) return model;
  Contents contents = contentsOf(model);
  std::erase_if(contents.tensors,
                [&](const StoredTensor& tensor) { return spent.contains(tensor.info.name); });
  return makeModel(model->catalogue(), std::move(contents));
}

ArraySpec decodedArray(const TensorInfo& tensor, DataType type) {
  if (!isFloating(tensor.type)) {
    return {tensor.name, tensor.typeName, tensor.shape, tensor.storedBytes};
  }
  return {tensor.name, std::string(toString(type)), tensor.shape,
          tensor.elements() * bytesOf(type)};
}

/// Returns how many values were clipped.
std::int64_t writeValues(const Model& model, std::size_t tensor, DataType type, OutputFile& file,
                         std::int64_t offset, Task& task) {
  const TensorInfo& info = model.tensors()[tensor];
  std::vector<std::byte> stored;
  std::vector<std::byte> converted;
  std::int64_t clipped = 0;
  for (std::int64_t first = 0; first < info.elements(); first += kPieceElements) {
    const std::int64_t count = std::min(kPieceElements, info.elements() - first);
    stored.resize(static_cast<std::size_t>(count * bytesOf(info.type)));
    model.read(tensor, first * bytesOf(info.type), stored);
    if (info.type != type) {
      converted.resize(static_cast<std::size_t>(count * bytesOf(type)));
      clipped += convertFloats(info.type, stored, type, converted.data());
    }
    file.write(offset + first * bytesOf(type), info.type != type ? converted : stored);
    task.advance(std::ssize(stored));
  }
  return clipped;
}

}  // namespace

std::vector<std::string> decodeModel(const PreparedModel& opened, DataType type,
                                     const Destination& destination, Task& task) {
  requireDecoded(opened.catalogue());
  const auto restored = withoutSpentScales(
      withSourceAxes(opened.unaligned ? opened.unaligned->weights() : opened.weights()));
  const Model& model = *restored;
  OutputFile file(destination.path, destination.replace, protectedFilesOf(opened));
  checkRequest(type, destination);
  std::vector<ArraySpec> arrays;
  arrays.reserve(model.tensors().size());
  for (const TensorInfo& tensor : model.tensors()) {
    arrays.push_back(decodedArray(tensor, type));
    task.expect(tensor.readableBytes());
  }
  std::map<std::string, std::string> metadata = withoutAbsolutePaths(model.catalogue().metadata);
  metadata.erase(kManifestKey);  // It would make the plain file pass for a container.
  const Frame frame = frameSafetensors(arrays, metadata, destination.path);
  frame.writeTo(file);

  std::vector<std::string> warnings;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const TensorInfo& tensor = model.tensors()[i];
    if (!isFloating(tensor.type)) {
      copyValues(model, i, file, frame.offsets[i], task);
      if (!tensor.note.empty()) {
        warnings.push_back(fmt::format("{}: {}", tensor.name, tensor.note));
      } else if (safetensorsTypeNamed(tensor.typeName) == nullptr) {
        warnings.push_back(fmt::format("{}: its type {} cannot be decoded; written as raw bytes",
                                       tensor.name, inQuotes(tensor.typeName)));
      }
    } else if (const auto clipped = writeValues(model, i, type, file, frame.offsets[i], task)) {
      warnings.push_back(fmt::format("{}: {} {} clipped to the range of {}", tensor.name, clipped,
                                     clipped == 1 ? "value was" : "values were", toString(type)));
    }
  }
  task.advance(0);  // The last chance to cancel.
  file.commit();
  return warnings;
}

}  // namespace quantscope
