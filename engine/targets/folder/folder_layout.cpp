#include "engine/targets/folder/folder_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "engine/architecture/module_path.h"
#include "engine/io/json_file.h"
#include "engine/io/memory_source.h"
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
  };

  std::string name;
  std::vector<Entry> entries;
  std::int64_t dataBytes = 0;
  Frame frame;
};

FolderArray keptArray(const TensorInfo& tensor) {
  const std::string type =
      tensor.dequantized ? std::string(toString(tensor.type)) : tensor.typeName;
  return {{tensor.name, type, tensor.shape, tensor.readableBytes()}};
}

std::vector<Shard> shardsOf(const ExportInput& input, const SourceFolder& source, ArraysOf arraysOf,
                            std::int64_t shardBytes, Task& task) {
  std::vector<Shard> shards(1);
  std::unordered_set<std::string> keys;
  for (const ResultPointer& result : input.results) {
    task.advance(0);
    const TensorInfo& tensor = source.model->tensors()[result->tensor];
    Shard::Entry entry{result.get(), result->assignment.scheme
                                         ? arraysOf(input.model->tensors()[result->tensor],
                                                    *result->fit, source.type)
                                         : std::vector{keptArray(tensor)}};
    std::int64_t bytes = 0;
    for (FolderArray& array : entry.arrays) {
      if (!tensor.exportName.empty()) {
        array.spec.key.replace(0, moduleOf(tensor.name).size(), moduleOf(tensor.exportName));
      }
      bytes += array.spec.bytes;
      if (keys.insert(array.spec.key).second) continue;
      throw FileError(input.subject,
                      fmt::format("would hold two tensors named {}; keep the weight of that layer "
                                  "with a rule",
                                  inQuotes(array.spec.key)));
    }
    if (!shards.back().entries.empty() && bytes > shardBytes - shards.back().dataBytes) {
      shards.emplace_back();
    }
    shards.back().entries.push_back(std::move(entry));
    shards.back().dataBytes += bytes;
  }

  for (Shard& shard : shards) {
    std::vector<ArraySpec> specs;
    for (const Shard::Entry& entry : shard.entries) {
      for (const FolderArray& array : entry.arrays) specs.push_back(array.spec);
    }
    shard.frame = frameSafetensors(specs, {{"format", "pt"}}, input.subject);
  }
  return shards;
}

std::string indexOf(std::span<const Shard> shards) {
  std::int64_t total = 0;
  std::string lines;
  for (const Shard& shard : shards) {
    total += shard.dataBytes;
    for (const Shard::Entry& entry : shard.entries) {
      for (const FolderArray& array : entry.arrays) {
        lines += fmt::format("{}\n    {}: {}", lines.empty() ? "" : ",", jsonTextOf(array.spec.key),
                             jsonTextOf(shard.name));
      }
    }
  }
  return fmt::format(
      "{{\n  \"metadata\": {{\"total_size\": {}}},\n  \"weight_map\": {{{}\n  }}\n}}\n", total,
      lines);
}

void writeQuantized(Quantizer& quantizer, const ModelPointer& model, const Shard::Entry& entry,
                    std::span<const std::int64_t> offsets, OutputFile& file, Task& task) {
  std::map<int, std::int64_t> planeOffsets;
  for (std::size_t i = 0; i < entry.arrays.size(); ++i) {
    const FolderArray& array = entry.arrays[i];
    if (array.origin == Origin::Plane) {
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
    for (const Shard& shard : shards) {
      OutputFile& file = output.file(shard.name);
      shard.frame.writeTo(file);
      std::span offsets(shard.frame.offsets);
      for (const Shard::Entry& entry : shard.entries) {
        if (entry.result->assignment.scheme) {
          writeQuantized(quantizer, input.model, entry, offsets, file, task);
        } else {
          copyValues(*source.model, entry.result->tensor, file, offsets[0], task);
        }
        offsets = offsets.subspan(entry.arrays.size());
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

ExportLayout layOutFolder(const ExportInput& input, const SourceFolder& source,
                          ModelConfig::Changes changes, ArraysOf arraysOf, Task& task,
                          std::vector<Companion> others) {
  std::vector<Shard> shards = shardsOf(input, source, arraysOf, input.destination.shardBytes, task);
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
  }
  for (const TensorInfo& tensor : source.sideTensors)
    bytes += namedBytes(std::ssize(jsonTextOf(tensor.name)));
  return bytes;
}

}  // namespace quantscope
