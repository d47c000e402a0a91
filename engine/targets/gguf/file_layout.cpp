#include "engine/targets/gguf/file_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "engine/analysis/quantizer.h"
#include "engine/errors.h"
#include "engine/readers/gguf/gguf_header.h"
#include "engine/targets/tensor_copy.h"
#include "engine/writers/frame.h"
#include "engine/writers/output.h"

namespace quantscope::gguf {
namespace {

constexpr std::uint32_t kVersion = 3;

/// A tensor in a file's header.
struct Listed {
  const std::string& name;
  const std::vector<std::int64_t>& shape;
  std::uint32_t type;
  std::int64_t bytes;
};

std::vector<Listed> listOf(std::span<const Stored> all) {
  std::vector<Listed> list;
  for (const Stored& stored : all) {
    if (stored.cuts.empty()) list.push_back({stored.name, stored.shape, stored.type, stored.bytes});
    for (const Cut& cut : stored.cuts) {
      const std::int64_t bytes = Density(stored.elements, stored.bytes).bytesOf(cut.elements());
      list.push_back({cut.name, cut.shape, stored.type, bytes});
    }
  }
  return list;
}

Frame frameOf(std::span<const Stored> all, const Metadata& metadata, std::int64_t alignment) {
  const std::vector<Listed> list = listOf(all);
  std::string header = "GGUF";
  appendNumber(header, kVersion);
  appendNumber<std::uint64_t>(header, list.size());
  appendNumber<std::uint64_t>(header, metadata.size());
  metadata.appendTo(header);
  Frame frame;
  for (const Listed& tensor : list) {
    appendString(header, tensor.name);
    appendNumber(header, static_cast<std::uint32_t>(tensor.shape.size()));
    for (std::size_t axis = tensor.shape.size(); axis-- > 0;) {
      appendNumber(header, tensor.shape[axis]);
    }
    appendNumber(header, tensor.type);
    appendNumber(header, frame.offsets.emplace_back(frame.fileBytes));
    frame.fileBytes += roundUp(tensor.bytes, alignment);
  }
  const std::int64_t dataStart = roundUp(std::ssize(header), alignment);
  for (std::int64_t& offset : frame.offsets) offset += dataStart;
  frame.fileBytes += dataStart;
  frame.pieces.push_back({0, std::move(header)});
  return frame;
}

/// Streams a tensor's stored bytes through its cuts, each of which has one of `offsets`.
void writeCuts(Quantizer& quantizer, const ExportInput& input, const Stored& stored,
               OutputFile& file, std::span<const std::int64_t> offsets, Task& task) {
  std::vector<Cutter> cutters;
  for (const Cut& cut : stored.cuts) {
    cutters.emplace_back(cut, Density(stored.elements, stored.bytes),
                         file.writerAt(offsets[cutters.size()]));
  }
  std::int64_t done = 0;
  const auto take = [&](int /*plane*/, std::int64_t offset, std::span<const std::byte> bytes) {
    if (offset != done) throw std::logic_error("a tensor's bytes came out of order");
    for (Cutter& cutter : cutters) cutter.take(bytes);
    done += std::ssize(bytes);
  };
  const TensorResult& result = *input.results[stored.tensors[0]];
  if (result.assignment.scheme) return quantizer.readPacked(input.model, result, task, take);

  constexpr std::int64_t kPieceBytes = std::int64_t{1} << 20;
  for (std::vector<std::byte> piece; done < stored.bytes; task.advance(std::ssize(piece))) {
    piece.resize(std::min(kPieceBytes, stored.bytes - done));
    input.model->read(result.tensor, done, piece);
    take(0, done, piece);
  }
}

struct Shard {
  std::string name;  ///< Empty for the one file.
  std::vector<Stored> contents;
  Frame frame;

  void write(Quantizer& quantizer, const ExportInput& input, OutputFile& file, Task& task) const {
    frame.writeTo(file);
    std::span<const std::int64_t> offsets = frame.offsets;
    for (const Stored& stored : contents) {
      if (!stored.cuts.empty()) {
        writeCuts(quantizer, input, stored, file, offsets, task);
        offsets = offsets.subspan(stored.cuts.size());
        continue;
      }
      std::int64_t offset = offsets.front();
      for (const std::size_t tensor : stored.tensors) {
        const TensorResult& result = *input.results[tensor];
        writeTensor(quantizer, input.model, result, file, std::span(&offset, 1), task);
        offset += result.assignment.bytes;
      }
      offsets = offsets.subspan(1);
    }
  }
};

ExportLayout layoutOfShards(const ExportInput& input, std::vector<Shard> shards) {
  ExportLayout layout;
  for (const Shard& shard : shards) layout.files.push_back({shard.name, shard.frame.fileBytes});
  layout.write = [&input, all = std::move(shards)](Quantizer& quantizer, Output& output,
                                                   Task& task) {
    for (const Shard& shard : all) shard.write(quantizer, input, output.file(shard.name), task);
  };
  return layout;
}

}  // namespace

std::int64_t mostOverheadOf(std::span<const Stored> all, const Metadata& metadata,
                            std::int64_t alignment) {
  const Frame frame = frameOf(all, metadata, alignment);
  return roundUp(std::ssize(frame.pieces[0].bytes), alignment) +
         std::ssize(frame.offsets) * (alignment - 1);
}

ExportLayout layOutFile(const ExportInput& input, std::vector<Stored> all, const Metadata& metadata,
                        std::int64_t alignment) {
  std::vector<Shard> shards(1);
  shards[0].frame = frameOf(all, metadata, alignment);
  shards[0].contents = std::move(all);
  return layoutOfShards(input, std::move(shards));
}

ExportLayout layOutShards(const ExportInput& input, std::vector<Stored> all,
                          const Metadata& metadata, std::int64_t alignment) {
  const auto tensors = static_cast<std::int32_t>(listOf(all).size());
  std::vector<Shard> shards(1);
  std::int64_t bytes = 0;
  for (Stored& stored : all) {
    if (bytes > 0 && stored.bytes > input.destination.shardBytes - bytes) {
      shards.emplace_back();
      bytes = 0;
    }
    bytes += stored.bytes;
    shards.back().contents.push_back(std::move(stored));
  }
  if (!std::in_range<std::uint16_t>(shards.size())) {
    throw FileError(input.subject,
                    "would have more shards than a GGUF can count; make them larger");
  }
  for (std::size_t i = 0; i < shards.size(); ++i) {
    Metadata keys = i == 0 ? metadata : Metadata();
    if (alignment != kUsualGgufAlignment) keys.setCount("general.alignment", alignment);
    keys.setShort("split.no", static_cast<std::uint16_t>(i));
    keys.setShort("split.count", static_cast<std::uint16_t>(shards.size()));
    keys.setInteger("split.tensors.count", tensors);
    shards[i].name = fmt::format("model-{:05}-of-{:05}.gguf", i + 1, shards.size());
    shards[i].frame = frameOf(shards[i].contents, keys, alignment);
  }
  return layoutOfShards(input, std::move(shards));
}

}  // namespace quantscope::gguf
