#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "engine/errors.h"
#include "engine/readers/diagnosis.h"
#include "engine/readers/formats.h"
#include "engine/readers/gguf/gguf_header.h"
#include "engine/readers/gguf/gguf_types.h"
#include "engine/readers/gguf/tensor_scales.h"
#include "engine/readers/quantized/foreign_planes.h"
#include "engine/readers/reader.h"
#include "engine/readers/series.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using FilePointer = std::shared_ptr<const InputFile>;

/// `limit` is where the next tensor starts, or the file ends.
StoredTensor locate(GgufHeader::Tensor record, std::int64_t limit, const FilePointer& file) {
  TensorInfo info{.name = std::move(record.name), .shape = std::move(record.shape)};
  const auto fail = [&](const std::string& problem) {
    throw FileError(file->path(),
                    fmt::format("is damaged: tensor {} {}", inQuotes(info.name), problem));
  };
  const GgufType* type = ggufTypeNumbered(record.type);
  info.typeName = type != nullptr ? type->name : fmt::format("GGUF type {}", record.type);
  info.type = dataTypeNamed(info.typeName).value_or(DataType::Other);
  if (info.elements() == 0) return {std::move(info), {file}};

  const std::int64_t columns = info.shape.empty() ? 1 : info.shape.back();
  if (type == nullptr || type->blockBytes == 0) {
    // No size is stored, so the padding has to come along.
    info.storedBytes = std::max<std::int64_t>(limit - record.offset, 1);
  } else if (columns % type->blockWeights == 0) {
    info.storedBytes = info.elements() / type->blockWeights * type->blockBytes;
  } else {
    fail(fmt::format("has rows of {} weights, and {} needs a multiple of {}", columns,
                     info.typeName, type->blockWeights));
  }
  file->requireSize(record.offset + info.storedBytes);
  if (record.offset + info.storedBytes > limit) fail("overlaps another");

  Extent bytes{file, record.offset, info.storedBytes};
  if (type != nullptr && type->isScheme) {
    if (auto packed = packedAs(type->scheme(), info, {{"blocks", bytes}}))
      return std::move(*packed);
  }
  if (info.type == DataType::Other) {
    info.note = fmt::format("{} cannot be decoded; its bytes are carried along", info.typeName);
  }
  return {std::move(info), std::move(bytes)};
}

void addPart(GgufHeader header, const FilePointer& file, Contents& contents) {
  // An empty tensor shares its offset with the next.
  std::ranges::sort(header.tensors, {}, [](const GgufHeader::Tensor& tensor) {
    return std::pair(tensor.offset, std::ranges::find(tensor.shape, 0) == tensor.shape.end());
  });
  for (auto tensor = header.tensors.begin(); tensor != header.tensors.end(); ++tensor) {
    const std::int64_t limit = tensor + 1 != header.tensors.end() ? tensor[1].offset : file->size();
    contents.tensors.push_back(locate(std::move(*tensor), limit, file));
  }
  checkTensorCount(contents.tensors.size(), file->path());
  contents.metadata.merge(header.metadata);
  contents.files.push_back(file->path());
}

void addParts(const GgufHeader& given, std::int64_t count, const InputFile& file,
              Contents& contents) {
  const std::optional<Series> series = seriesOf(file.path().filename());
  if (!series || series->count != count) {
    const std::int64_t number = given.count("split.no", 0, file) + 1;
    throw FileError(file.path(), fmt::format("is part {0} of {1} of a split model; name it "
                                             "NAME-{0:05}-of-{1:05}.gguf, and the others alike",
                                             number, count));
  }
  for (int number = 1; number <= series->count; ++number) {
    const fs::path path = file.path().parent_path() / series->member(number);
    if (std::error_code error; status(path, error).type() == fs::file_type::not_found) {
      throw FileError(file.path(),
                      fmt::format("its part {} is missing; download it into that folder",
                                  inQuotes(series->member(number))));
    }
    const auto part = std::make_shared<const InputFile>(path);
    if (const std::string head = part->peek(0, kProbeBytes); !probeGguf(head)) {
      throw FileError(path, readerFor(head) != nullptr ? "is not a GGUF file" : diagnose(head));
    }
    GgufHeader header = readGgufHeader(part);
    if (header.count("split.no", -1, *part) != number - 1 ||
        header.count("split.count", 1, *part) != count) {
      throw FileError(path, fmt::format("is not part {} of {}, as its name says; download it again",
                                        number, count));
    }
    addPart(std::move(header), part, contents);
  }
  const std::int64_t found = std::ssize(contents.tensors);
  if (const std::int64_t total = given.count("split.tensors.count", found, file); total != found) {
    throw FileError(file.path(), fmt::format("its parts hold {} tensors instead of {}; they may be "
                                             "of different models",
                                             found, total));
  }
}

}  // namespace

bool probeGguf(std::string_view head) { return head.starts_with("GGUF"); }

Contents openGgufAsStored(const FilePointer& file) {
  Contents contents{.format = "gguf"};
  GgufHeader header = readGgufHeader(file);
  if (const std::int64_t parts = header.count("split.count", 1, *file); parts > 1) {
    addParts(header, parts, *file, contents);
  } else {
    addPart(std::move(header), file, contents);
  }
  for (const char* key : kGgufSplitKeys) contents.metadata.erase(key);
  return contents;
}

Contents openGguf(const FilePointer& file) {
  Contents contents = openGgufAsStored(file);
  applyTensorScales(contents);
  return contents;
}

}  // namespace quantscope
