#include "engine/targets/folder/folder_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "engine/architecture/module_path.h"
#include "engine/io/json_file.h"
#include "engine/io/memory_source.h"
#include "engine/model/turn.h"
#include "engine/targets/plain_values.h"
#include "engine/targets/tensor_copy.h"
#include "engine/text.h"
#include "engine/writers/output.h"
#include "engine/writers/safetensors_frame.h"

namespace quantscope {
namespace {

using Origin = FolderArray::Origin;

/// A tensor's arrays stay in one file, as transformers and bitsandbytes expect.
struct Shard {
  struct Entry {
    const TensorResult* result = nullptr;
    std::vector<FolderArray> arrays;
    std::vector<std::size_t> specs;      ///< For each array, that which holds it.
    std::int64_t index = 0;              ///< Within those, if they are stacks.
    const ExpertPiece* piece = nullptr;  ///< Null where the arrays hold the whole tensor.
  };

  std::string name;
  std::vector<Entry> entries;
  std::vector<ArraySpec> specs;
  std::int64_t dataBytes = 0;
  Frame frame;
};

FolderArray keptArray(const TensorInfo& tensor) {
  const std::string type =
      tensor.dequantized ? std::string(toString(tensor.type)) : tensor.typeName;
  return {{tensor.name, type, tensor.shape, tensor.readableBytes()}};
}

std::vector<FolderArray> arraysOfPiece(const ExpertPiece& piece, const TensorInfo& stack,
                                       const TensorResult& result, ArraysOf arraysOf,
                                       DataType modelType) {
  const TensorInfo tensor{piece.name, stack.type, std::string(toString(stack.type)), piece.shape};
  if (!result.assignment.scheme) return {keptArray(tensor)};
  Fit fit = result.fit.value();
  fit.matrix = matrixOf(fit.scheme, piece.shape, false);
  return arraysOf(tensor, fit, modelType);
}

/// Deals the arrays out to files. All parts of a stack go to one.
class ShardList {
 public:
  ShardList(const ExportInput& input, std::int64_t shardBytes)
      : subject_(input.subject), shardBytes_(shardBytes) {}

  void add(Shard::Entry entry, const StackPlace* stack) {
    std::int64_t bytes = 0;
    for (const FolderArray& array : entry.arrays) bytes += array.spec.bytes;
    if (missingParts_ == 0 && !shards_.back().entries.empty() &&
        bytes > shardBytes_ - shards_.back().dataBytes) {
      shards_.emplace_back();
    }
    for (const FolderArray& array : entry.arrays) {
      entry.specs.push_back(stack ? addToStack(array.spec, *stack) : addSpec(array.spec));
    }
    if (stack) entry.index = stack->index;
    shards_.back().entries.push_back(std::move(entry));
    shards_.back().dataBytes += bytes;
  }

  std::vector<Shard> finish() {
    if (missingParts_ != 0) refuseUnlike();
    for (Shard& shard : shards_)
      shard.frame = frameSafetensors(shard.specs, {{"format", "pt"}}, subject_);
    return std::move(shards_);
  }

 private:
  std::size_t addSpec(const ArraySpec& spec) {
    std::vector<ArraySpec>& specs = shards_.back().specs;
    if (!places_.emplace(spec.key, specs.size()).second) {
      throw FileError(subject_,
                      fmt::format("would hold two tensors named {}; keep the weight of that layer "
                                  "with a rule",
                                  inQuotes(spec.key)));
    }
    specs.push_back(spec);
    return specs.size() - 1;
  }

  std::size_t addToStack(ArraySpec spec, const StackPlace& stack) {
    spec.key.replace(0, spec.key.rfind('.'), stack.module);
    spec.shape.insert(spec.shape.begin(), stack.count);
    spec.bytes *= stack.count;
    if (stack.index == 0) {
      missingParts_ += stack.count - 1;
      return addSpec(spec);
    }
    const auto place = places_.find(spec.key);
    if (place == places_.end()) refuseUnlike();
    const ArraySpec& first = shards_.back().specs.at(place->second);
    if (first.shape != spec.shape || first.typeName != spec.typeName) refuseUnlike();
    --missingParts_;
    return place->second;
  }

  [[noreturn]] void refuseUnlike() const {
    throw FileError(subject_,
                    "would stack routed experts that differ in shape, type or scheme; keep the "
                    "experts with a rule, or choose another format");
  }

  std::filesystem::path subject_;
  std::int64_t shardBytes_;
  std::vector<Shard> shards_ = std::vector<Shard>(1);
  std::unordered_map<std::string, std::size_t> places_;  ///< Among the specs of its shard.
  std::int64_t missingParts_ = 0;
};

std::vector<Shard> shardsOf(const ExportInput& input, const SourceFolder& source, ArraysOf arraysOf,
                            std::int64_t shardBytes, Task& task, const StackPlaces& stacks = {}) {
  ShardList shards(input, shardBytes);
  for (const ResultPointer& result : input.results) {
    task.advance(0);
    const TensorInfo& tensor = source.model->tensors()[result->tensor];
    const auto pieces = source.stacks.piecesOf(tensor, result->assignment.scheme.has_value());
    for (const ExpertPiece& piece : pieces) {
      shards.add({.result = result.get(),
                  .arrays = arraysOfPiece(piece, tensor, *result, arraysOf, source.type),
                  .piece = &piece},
                 nullptr);
    }
    if (!pieces.empty()) continue;
    Shard::Entry entry{result.get(), result->assignment.scheme
                                         ? arraysOf(input.model->tensors()[result->tensor],
                                                    *result->fit, source.type)
                                         : std::vector{keptArray(tensor)}};
    for (FolderArray& array : entry.arrays) {
      if (tensor.exportName.empty()) break;
      array.spec.key.replace(0, moduleOf(tensor.name).size(), moduleOf(tensor.exportName));
    }
    const auto stack = stacks.find(result->tensor);
    shards.add(std::move(entry), stack == stacks.end() ? nullptr : &stack->second);
  }
  return shards.finish();
}

std::string indexOf(std::span<const Shard> shards) {
  std::int64_t total = 0;
  std::string lines;
  for (const Shard& shard : shards) {
    total += shard.dataBytes;
    for (const ArraySpec& spec : shard.specs) {
      lines += fmt::format("{}\n    {}: {}", lines.empty() ? "" : ",", jsonTextOf(spec.key),
                           jsonTextOf(shard.name));
    }
  }
  return fmt::format(
      "{{\n  \"metadata\": {{\"total_size\": {}}},\n  \"weight_map\": {{{}\n  }}\n}}\n", total,
      lines);
}

void writeQuantized(Quantizer& quantizer, const ModelPointer& model, const Shard::Entry& entry,
                    std::span<const std::int64_t> offsets, OutputFile& file, Task& task) {
  const bool derives = std::ranges::count(entry.arrays, Origin::Derived, &FolderArray::origin) > 0;
  const std::vector<Extent> planes =
      derives ? planesInMemory(quantizer, model, *entry.result, task) : std::vector<Extent>();
  std::map<int, std::int64_t> planeOffsets;
  for (std::size_t i = 0; i < entry.arrays.size(); ++i) {
    const FolderArray& array = entry.arrays[i];
    if (derives && (array.origin == Origin::Derived || array.origin == Origin::Plane)) {
      streamBytes(array.derive ? array.derive(planes) : planes[array.plane], task,
                  file.writerAt(offsets[i]));
    } else if (array.origin == Origin::Plane) {
      planeOffsets[array.plane] = offsets[i];
    } else if (array.origin == Origin::Constant) {
      file.write(offsets[i], std::as_bytes(std::span(array.constant)));
    } else {
      streamDecoded(quantizer, model, *entry.result, task, file.writerAt(offsets[i]));
    }
  }
  if (planeOffsets.empty()) return;
  quantizer.readPacked(model, *entry.result, task,
                       [&](int plane, std::int64_t offset, std::span<const std::byte> bytes) {
                         const auto start = planeOffsets.find(plane);
                         if (start != planeOffsets.end()) file.write(start->second + offset, bytes);
                       });
}

/// Writes the pieces of stacks, and holds the planes of the latest stack.
class PieceWriter {
 public:
  PieceWriter(const ExportInput& input, const SourceFolder& source, Quantizer& quantizer)
      : input_(input), source_(source), quantizer_(quantizer) {}

  void write(const Shard::Entry& entry, std::span<const std::int64_t> offsets, OutputFile& file,
             Task& task) {
    const TensorResult& result = *entry.result;
    if (!result.assignment.scheme) {
      const Extent values = entry.piece->shareOf(keptValuesOf(result.tensor));
      streamBytes(values, task, file.writerAt(offsets[0]));
      return task.advance(values.size);
    }
    if (std::exchange(held_, &result) != &result) {
      planes_.clear();
      planes_ = planesInMemory(quantizer_, input_.model, result, task);
    }
    const std::vector<Extent> own =
        entry.piece->planesOf({result.fit->scheme, result.fit->matrix}, planes_);
    for (std::size_t i = 0; i < entry.arrays.size(); ++i) {
      const FolderArray& array = entry.arrays[i];
      if (array.origin == Origin::Constant) {
        file.write(offsets[i], std::as_bytes(std::span(array.constant)));
      } else {
        streamBytes(array.derive ? array.derive(own) : own[array.plane], task,
                    file.writerAt(offsets[i]));
      }
    }
  }

 private:
  /// With the inputs last.
  Extent keptValuesOf(std::size_t tensor) {
    if (kept_.empty()) kept_ = contentsOf(source_.model).tensors;
    StoredTensor stack = kept_[tensor];
    setTurned(stack, true);
    return stack.values;
  }

  const ExportInput& input_;
  const SourceFolder& source_;
  Quantizer& quantizer_;
  const TensorResult* held_ = nullptr;
  std::vector<Extent> planes_;
  std::vector<StoredTensor> kept_;
};

ExportLayout exportLayoutOf(const ExportInput& input, const SourceFolder& source,
                            std::vector<Shard> shards, std::vector<Companion> others) {
  ExportLayout exportLayout;
  for (const Shard& shard : shards)
    exportLayout.files.push_back({shard.name, shard.frame.fileBytes});
  for (const Companion& other : others) {
    const bool copied = std::ranges::count(source.companions, other.name, &Companion::name) > 0;
    exportLayout.files.push_back({other.name, other.bytes.size, copied});
  }
  exportLayout.write = [&input, &source, shards = std::move(shards), others = std::move(others)](
                           Quantizer& quantizer, Output& output, Task& task) {
    // First, since one that has changed fails the export.
    for (const Companion& other : others) {
      OutputFile& file = output.file(other.name);
      if (other.permissions) file.setPermissions(*other.permissions);
      file.reserve(other.bytes.size);
      streamBytes(other.bytes, task, file.writerAt(0));
    }
    PieceWriter pieces(input, source, quantizer);
    for (const Shard& shard : shards) {
      OutputFile& file = output.file(shard.name);
      shard.frame.writeTo(file);
      for (const Shard::Entry& entry : shard.entries) {
        std::vector<std::int64_t> offsets(entry.arrays.size());
        for (std::size_t i = 0; i < offsets.size(); ++i) {
          offsets[i] =
              shard.frame.offsets[entry.specs[i]] + entry.index * entry.arrays[i].spec.bytes;
        }
        if (entry.piece != nullptr) {
          pieces.write(entry, offsets, file, task);
        } else if (entry.result->assignment.scheme) {
          writeQuantized(quantizer, input.model, entry, offsets, file, task);
        } else {
          copyValues(*source.model, entry.result->tensor, file, offsets[0], task);
        }
      }
    }
  };
  return exportLayout;
}

}  // namespace

FolderArray planeArray(std::string key, DataType type, std::vector<std::int64_t> shape,
                       const Layout& layout, std::string_view plane) {
  const auto index =
      std::ranges::find(layout.planes(), plane, &Plane::name) - layout.planes().begin();
  return {{std::move(key), std::string(toString(type)), std::move(shape),
           layout.planes().at(index).bytes},
          Origin::Plane,
          static_cast<int>(index)};
}

FolderArray constantArray(std::string key, DataType type, std::span<const std::byte> bytes) {
  const std::int64_t size = std::ssize(bytes);
  return {.spec = {std::move(key), std::string(toString(type)), {size / bytesOf(type)}, size},
          .constant = {reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
}

FolderArray derivedArray(std::string key, DataType type, std::vector<std::int64_t> shape,
                         FolderArray::Derivation derive) {
  const std::int64_t bytes = TensorInfo{.shape = shape}.elements() * bytesOf(type);
  return {.spec = {std::move(key), std::string(toString(type)), std::move(shape), bytes},
          .origin = Origin::Derived,
          .derive = std::move(derive)};
}

ExportLayout layOutFolder(const ExportInput& input, const SourceFolder& source,
                          ModelConfig::Changes changes, ArraysOf arraysOf, Task& task,
                          std::vector<Companion> others, const StackPlaces& stacks) {
  std::vector<Shard> shards =
      shardsOf(input, source, arraysOf, input.destination.shardBytes, task, stacks);
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const std::string number = fmt::format("-{:05}-of-{:05}", i + 1, shards.size());
    shards[i].name = source.stem + (shards.size() > 1 ? number : "") + ".safetensors";
  }
  // Without an index, vLLM takes every file of weights for the model's own.
  if (shards.size() > 1 || !source.sideTensors.empty()) {
    others.push_back({source.stem + ".safetensors.index.json", inMemory(indexOf(shards))});
  }
  changes.insert(source.configChanges.begin(), source.configChanges.end());
  if (source.config) {
    others.push_back(configCompanion(source.config->path, source.config->with(changes)));
  }
  others.insert(others.end(), source.companions.begin(), source.companions.end());
  return exportLayoutOf(input, source, std::move(shards), std::move(others));
}

ExportLayout layOutWeightFile(const ExportInput& input, const SourceFolder& source,
                              ArraysOf arraysOf, Task& task) {
  return exportLayoutOf(input, source, shardsOf(input, source, arraysOf, INT64_MAX, task), {});
}

std::int64_t mostFolderOverhead(const SourceFolder& source, int arrays,
                                std::int64_t constantBytes) {
  constexpr std::int64_t kConfigsAndRecord = 4096;
  constexpr std::int64_t kPerRecordedFile = 14;  // Its checksum, and the commas.
  constexpr std::int64_t kPerShard = 128;
  constexpr std::int64_t kPerArray = 200;  // Its lines in a header and an index, less the name.
  constexpr std::int64_t kPerAxis = 17;
  constexpr std::int64_t kPerPiece = 64;  // Its longer name, and a copy of a tensor's one scale.
  // The config may name a module, and have patterns for several of its spellings.
  const auto namedBytes = [](std::int64_t name) { return 6 * (name + 40); };
  std::int64_t bytes = kConfigsAndRecord;
  if (source.config) bytes += std::ssize(source.config->with({{"quantization_config", ""}}));
  for (const Companion& companion : source.companions) {
    bytes += companion.bytes.size + std::ssize(jsonTextOf(companion.name)) + kPerRecordedFile;
  }
  for (const TensorInfo& tensor : source.model->tensors()) {
    const std::int64_t name = std::ssize(jsonTextOf(tensor.name));
    const std::int64_t each = 2 * name + kPerArray + kPerAxis * std::ssize(tensor.shape);
    bytes += kPerShard + (tensor.shape.size() == 2 ? arrays * each + constantBytes : each);
    if (tensor.shape.size() > 1) bytes += namedBytes(name);
    const std::int64_t pieces = std::ssize(source.stacks.piecesOf(tensor, true));
    bytes += pieces * (kPerShard + arrays * (each + kPerPiece) + constantBytes + namedBytes(name));
  }
  for (const TensorInfo& tensor : source.sideTensors)
    bytes += namedBytes(std::ssize(jsonTextOf(tensor.name)));
  return bytes;
}

}  // namespace quantscope
