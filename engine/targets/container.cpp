// Quantscope's own container: each tensor's planes, and a manifest that says how to read them.

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "engine/analysis/alignment.h"
#include "engine/analysis/ties.h"
#include "engine/model/contents.h"
#include "engine/model/manifest.h"
#include "engine/targets/rows.h"
#include "engine/targets/tensor_copy.h"
#include "engine/writers/absolute_paths.h"
#include "engine/writers/hdf5_frame.h"
#include "engine/writers/output.h"
#include "engine/writers/safetensors_frame.h"

namespace quantscope {
namespace {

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

/// The tensor as the export will hold it. A kept one has its source's order.
TensorInfo storedForm(const ExportInput& input, const TensorResult& result) {
  const Assignment& assignment = result.assignment;
  const TensorInfo& opened = unaligned(input.model)->tensors()[result.tensor];
  TensorInfo tensor = assignment.scheme ? input.model->tensors()[result.tensor] : opened;
  if (!holderAmong(*input.model, result.tensor, input.results)) tensor.tiedTo.clear();
  if (tensor.dequantized) {
    tensor.typeName = toString(tensor.type);
    tensor.storedBytes = tensor.readableBytes();
  }
  if (!assignment.scheme) return tensor;
  const Statistics& statistics = result.statistics;
  tensor.packed = PackedForm{*assignment.scheme, assignment.matrix,
                             opened.packed ? opened.packed->originalType : opened.type,
                             StoredError{statistics.mse(), statistics.sqnrDb(), statistics.maxError,
                                         statistics.cosineSimilarity()}};
  tensor.type = DataType::F32;
  tensor.typeName = toString(*assignment.scheme);
  tensor.storedBytes = assignment.bytes;
  return tensor;
}

struct Description {
  std::vector<ArraySpec> arrays;
  std::vector<std::size_t> firstArray;  ///< Of each tensor. Its other planes follow.
  std::string manifest;
};

/// The keys are STEM for a kept tensor, and STEM SEPARATOR PLANE for a plane.
Description describe(const ExportInput& input, std::string (*stemFor)(std::string_view tensor),
                     char separator) {
  const Catalogue& model = input.model->catalogue();
  Description result;
  Manifest manifest{.metadata = withoutAbsolutePaths(model.metadata)};
  for (const ResultPointer& analysis : input.results) {
    result.firstArray.push_back(result.arrays.size());
    Manifest::Entry& entry =
        manifest.entries.emplace_back(Manifest::Entry{storedForm(input, *analysis)});
    if (!entry.tensor.tiedTo.empty()) continue;
    for (ArraySpec& array : arraysOf(entry.tensor, separator)) {
      result.arrays.push_back(std::move(array));
      entry.arrays.emplace_back();
    }
  }
  checkTensorCount(result.arrays.size(), input.subject);

  // Kept tensors choose first, so that other programs find them under their own names.
  Keys keys;
  for (const bool packed : {false, true}) {
    for (std::size_t i = 0; i < manifest.entries.size(); ++i) {
      Manifest::Entry& entry = manifest.entries[i];
      if (entry.tensor.packed.has_value() != packed || entry.arrays.empty()) continue;
      const auto own = std::span(result.arrays).subspan(result.firstArray[i], entry.arrays.size());
      keys.assign(stemFor(entry.tensor.name), own);
      std::ranges::transform(own, entry.arrays.begin(), &ArraySpec::key);
    }
  }
  for (Manifest::Entry& entry : manifest.entries) {
    if (entry.tensor.tiedTo.empty()) continue;
    entry.arrays = manifest.entries[input.model->find(entry.tensor.tiedTo).value()].arrays;
  }
  result.manifest = writeManifest(manifest, input.subject);
  return result;
}

ExportLayout exportLayoutOf(const ExportInput& input, Frame frame,
                            std::vector<std::size_t> firstArray) {
  const std::int64_t bytes = frame.fileBytes;
  auto write = [&input, frame = std::move(frame), firstArray = std::move(firstArray)](
                   Quantizer& quantizer, Output& output, Task& task) {
    OutputFile& file = output.file();
    frame.writeTo(file);
    for (const ResultPointer& result : input.results) {
      if (holderAmong(*input.model, result->tensor, input.results)) {
        task.advance(input.model->tensors()[result->tensor].readableBytes());
        continue;
      }
      const auto& model = result->assignment.scheme ? input.model : unaligned(input.model);
      writeTensor(quantizer, model, *result, file,
                  std::span(frame.offsets).subspan(firstArray[result->tensor]), task);
    }
  };
  return {{{"", bytes}}, std::move(write)};
}

ExportLayout layOutSafetensors(const ExportInput& input, Task& /*task*/) {
  Description container =
      describe(input, [](std::string_view tensor) { return std::string(tensor); }, ':');
  return exportLayoutOf(
      input,
      frameSafetensors(container.arrays, {{kManifestKey, container.manifest}}, input.subject),
      std::move(container.firstArray));
}

ExportLayout layOutHdf5(const ExportInput& input, Task& task) {
  Description container = describe(input, hdf5PathFor, '/');
  return exportLayoutOf(input, frameHdf5(container.arrays, container.manifest, input.subject, task),
                        std::move(container.firstArray));
}

}  // namespace

Target safetensorsTarget() {
  return {
      .name = "safetensors",
      .extension = ".safetensors",
      .summary = "Quantscope's container as a safetensors file",
      .candidates = {"int4", "kbit2:search", "kbit3:search", "kbit4:search", "kbit5:search", "q2_k",
                     "q3_k", "q4_k", "q5_k", "q6_k", "int6:search", "int7:search", "int8"},
      .layOut = layOutSafetensors};
}

Target hdf5Target() {
  return {.name = "hdf5",
          .extension = ".h5",
          .summary = "Quantscope's container as an HDF5 file",
          .candidates = safetensorsTarget().candidates,
          .layOut = layOutHdf5};
}

}  // namespace quantscope
