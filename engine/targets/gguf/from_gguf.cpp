#include <algorithm>
#include <set>
#include <utility>

#include "engine/readers/formats.h"
#include "engine/readers/gguf/tensor_scales.h"
#include "engine/readers/reader.h"
#include "engine/targets/gguf/arrangement.h"
#include "engine/targets/gguf/tensor_rules.h"

namespace quantscope::gguf {
namespace {

/// The export keeps the scale tensors, which the runtime will apply once more.
Contents withoutTensorScales(const std::shared_ptr<const Model>& source) {
  Contents contents = contentsOf(source);
  if (std::ranges::none_of(source->tensors(), isScaledByAnother)) return contents;
  const auto file = std::make_shared<const InputFile>(source->catalogue().files.front());
  for (StoredTensor& stored : openGgufAsStored(file).tensors) {
    const std::optional<std::size_t> index = source->find(stored.info.name);
    if (index && isScaledByAnother(source->tensors()[*index])) {
      contents.tensors[*index] = std::move(stored);
    }
  }
  return contents;
}

}  // namespace

/// A catalogue has its metadata only as text, so the headers are read once more.
Arranged arrangeGguf(const std::shared_ptr<const Model>& source) {
  Outline outline{.architecture = architectureOf(source->catalogue()), .describesKept = true};
  std::set<std::string> seen(std::begin(kGgufSplitKeys), std::end(kGgufSplitKeys));
  for (const std::filesystem::path& path : source->catalogue().files) {
    const auto file = std::make_shared<const InputFile>(path);
    if (!probeGguf(file->peek(0, kProbeBytes))) {
      throw FileError(path, "is not a GGUF file; open the model's GGUF file by itself");
    }
    GgufHeader header = readGgufHeader(file);
    for (GgufHeader::Pair& pair : header.pairs) {
      if (!seen.insert(pair.key).second) continue;
      if (pair.key == "general.alignment") outline.alignment = header.alignment;
      outline.metadata.addStored(std::move(pair.key), pair.value.text());
    }
    for (GgufHeader::Tensor& tensor : header.tensors) {
      outline.records.push_back({std::move(tensor.name), tensor.type});
    }
  }
  outline.metadata.cutAbsolutePaths();
  const auto isKnown = [&](const Outline::Record& record) {
    return source->find(record.tensor).has_value();
  };
  if (outline.records.size() != source->tensors().size() ||
      !std::ranges::all_of(outline.records, isKnown)) {
    throw FileError(source->catalogue().path, "has changed since it was opened; open it again");
  }
  return {withoutTensorScales(source), makeArrangement(std::move(outline))};
}

}  // namespace quantscope::gguf
