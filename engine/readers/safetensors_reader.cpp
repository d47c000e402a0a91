#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/errors.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/io/limits.h"
#include "engine/model/manifest.h"
#include "engine/model/safetensors_types.h"
#include "engine/readers/container_reader.h"
#include "engine/readers/formats.h"
#include "engine/text.h"

namespace quantscope {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are read without swapping");

constexpr std::int64_t kLengthBytes = 8;

std::uint64_t headerLength(std::string_view head) {
  std::uint64_t length = 0;
  std::memcpy(&length, head.data(), std::min(head.size(), sizeof length));
  return length;
}

StoredTensor readEntry(const std::string& name, const nlohmann::json& entry,
                       const std::shared_ptr<const InputFile>& file, std::int64_t dataStart) {
  const JsonFields fields(entry, file->path(), "tensor " + inQuotes(name));
  const std::vector<std::int64_t> offsets = fields.counts("data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1] ||
      offsets[1] > std::numeric_limits<std::int64_t>::max() - dataStart) {
    fields.fail("has impossible data offsets");
  }
  const std::string& code = fields.text("dtype");
  const SafetensorsType* known = safetensorsTypeCoded(code);
  if (known == nullptr && safetensorsTypeNamed(code) != nullptr) {
    fields.fail(fmt::format("spells its type {} instead of '{}'", inQuotes(code),
                            safetensorsTypeNamed(code)->code));
  }

  TensorInfo info{.name = name,
                  .typeName = known != nullptr ? std::string(known->name) : code,
                  .shape = fields.counts("shape"),
                  .storedBytes = offsets[1] - offsets[0]};
  info.type = dataTypeNamed(info.typeName).value_or(DataType::Other);
  checkShape(info, file->path());
  if (known != nullptr && !known->fills(info.elements(), info.storedBytes)) {
    fields.fail(fmt::format("has {} bytes for {} elements of {}", info.storedBytes, info.elements(),
                            info.typeName));
  }
  Extent values{file, dataStart + offsets[0], info.storedBytes};
  return {std::move(info), std::move(values)};
}

/// The format demands that the tensors cover the data exactly. This also catches a name that the
/// header has twice, of which the JSON parser keeps one.
void checkCoverage(const std::vector<StoredTensor>& tensors, const InputFile& file,
                   std::int64_t dataStart) {
  std::vector<const StoredTensor*> order;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.values.size > 0) order.push_back(&tensor);
  }
  std::ranges::sort(order, {}, [](const StoredTensor* tensor) { return tensor->values.offset; });
  std::int64_t end = dataStart;
  for (const StoredTensor* tensor : order) {
    if (tensor->values.offset != end) {
      throw FileError(
          file.path(),
          fmt::format("is damaged: tensor {} {}", inQuotes(tensor->info.name),
                      tensor->values.offset < end ? "overlaps another"
                                                  : "follows bytes that belong to no tensor"));
    }
    end += tensor->values.size;
  }
  file.requireSize(end);
  if (end < file.size()) {
    throw FileError(file.path(), fmt::format("is damaged: its last {} bytes belong to no tensor; "
                                             "download or copy it again",
                                             file.size() - end));
  }
}

std::map<std::string, std::string> readMetadata(const nlohmann::json& object) {
  std::map<std::string, std::string> metadata;
  for (const auto& [key, value] : object.items()) {
    // The format allows only strings, but some writers store numbers and lists.
    metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return metadata;
}

}  // namespace

bool probeSafetensors(std::string_view head) {
  // There is no magic number. But no text, not even UTF-16, has a length's four zero bytes.
  if (std::ssize(head) <= kLengthBytes || headerLength(head) >> 32 != 0) return false;
  const std::size_t first = head.find_first_not_of(kWhiteSpace, kLengthBytes);
  return first != std::string_view::npos && head[first] == '{';
}

Contents openSafetensors(const std::shared_ptr<const InputFile>& file) {
  const std::uint64_t length = headerLength(file->peek(0, kLengthBytes));
  if (std::cmp_greater(length, limits::kHeaderBytes)) {
    throw FileError(file->path(), fmt::format("claims a header of {} bytes; the limit is {}",
                                              length, limits::kHeaderBytes));
  }
  const std::int64_t dataStart = kLengthBytes + static_cast<std::int64_t>(length);
  file->requireSize(dataStart);
  const nlohmann::json header =
      parseJson(file->peek(kLengthBytes, dataStart - kLengthBytes), file->path(), "its header");
  const JsonFields fields(header, file->path(), "its header");

  constexpr const char* kMetadata = "__metadata__";
  checkTensorCount(header.size() - header.count(kMetadata), file->path());
  Contents contents{.format = "safetensors", .files = {file->path()}};
  if (fields.has(kMetadata)) contents.metadata = readMetadata(fields.object(kMetadata));
  contents.tensors.reserve(header.size());
  for (const auto& [name, entry] : header.items()) {
    if (name != kMetadata) contents.tensors.push_back(readEntry(name, entry, file, dataStart));
  }
  checkCoverage(contents.tensors, *file, dataStart);

  const auto manifest = contents.metadata.extract(kManifestKey);
  if (manifest.empty()) return contents;
  return readContainer(manifest.mapped(), std::move(contents), file->path());
}

}  // namespace quantscope
