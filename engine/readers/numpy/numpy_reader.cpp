#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/errors.h"
#include "engine/io/byte_reader.h"
#include "engine/io/limits.h"
#include "engine/io/views.h"
#include "engine/io/zip_archive.h"
#include "engine/readers/formats.h"
#include "engine/readers/numpy/npy_header.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";
constexpr int kNewestVersion = 3;

NpyHeader readHeader(ByteReader& reader, const std::string& name) {
  const auto damaged = [&] {
    return FileError(reader.file(),
                     fmt::format("is damaged: array {} has no valid header", inQuotes(name)));
  };
  if (reader.take(std::ssize(kMagic)) != kMagic) throw damaged();
  const int version = reader.number<std::uint8_t>();
  reader.skip(1);  // The minor version.
  if (version < 1 || version > kNewestVersion) {
    throw FileError(reader.file(), fmt::format("is in version {} of NumPy's format; versions 1 to "
                                               "{} can be opened",
                                               version, kNewestVersion));
  }
  const std::int64_t length =
      version == 1 ? reader.number<std::uint16_t>() : reader.number<std::uint32_t>();
  if (length > limits::kArrayHeaderBytes) {
    throw FileError(reader.file(), fmt::format("claims a header of {} bytes; the limit is {}",
                                               length, limits::kArrayHeaderBytes));
  }
  std::optional<NpyHeader> header = parseNpyHeader(reader.take(length));
  if (!header) throw damaged();
  return std::move(*header);
}

StoredTensor readArray(Extent bytes, std::string name, const std::filesystem::path& file) {
  ByteReader reader(std::move(bytes), file);
  const NpyHeader header = readHeader(reader, name);
  const std::optional<NumpyType> type = numpyTypeOf(header.descr);
  if (!type) {
    throw FileError(file, fmt::format("array {} has the unknown type {}", inQuotes(name),
                                      inQuotes(header.descr)));
  }
  TensorInfo info{.name = std::move(name),
                  .type = dataTypeNamed(type->name).value_or(DataType::Other),
                  .typeName = type->name,
                  .shape = header.shape};
  checkShape(info, file);
  if (type->bytes == 0) {
    info.storedBytes = reader.remaining();
    return {std::move(info), reader.skip(reader.remaining())};
  }
  if (info.elements() > reader.remaining() / type->bytes) {
    throw FileError(
        file, fmt::format("is truncated: array {} has {} of its {} elements; download "
                          "or copy it again",
                          inQuotes(info.name), reader.remaining() / type->bytes, info.elements()));
  }
  info.storedBytes = info.elements() * type->bytes;
  Extent values = reader.skip(info.storedBytes);
  if (header.fortranOrder) {
    values = rowMajor(values, {type->bytes, 0, info.shape, columnMajorStrides(info.shape)}).value();
  }
  return {std::move(info), byteSwapped(std::move(values), type->swapWidth)};
}

bool holdsArray(const std::string& member) {
  return member.ends_with(kSuffix) && !member.starts_with("__MACOSX/");
}

}  // namespace

bool probeNpy(std::string_view head) { return head.starts_with(kMagic); }

Contents openNpy(const std::shared_ptr<const InputFile>& file) {
  StoredTensor array = readArray({file, 0, file->size()}, file->path().stem(), file->path());
  if (array.info.typeName == "object") {
    throw FileError(file->path(),
                    "holds pickled Python objects, not an array of numbers; save the arrays in it "
                    "with numpy.savez");
  }
  return {.format = "NumPy", .files = {file->path()}, .tensors = {std::move(array)}};
}

bool probeNpz(const ZipArchive& archive) {
  return std::ranges::any_of(archive.names(), holdsArray);
}

Contents openNpz(const ZipArchive& archive) {
  checkTensorCount(std::ranges::count_if(archive.names(), holdsArray), archive.path());
  Contents contents{.format = "NumPy", .files = {archive.path()}};
  for (const std::string& member : archive.names()) {
    if (!holdsArray(member)) continue;
    contents.tensors.push_back(readArray(
        archive.member(member), member.substr(0, member.size() - kSuffix.size()), archive.path()));
  }
  return contents;
}

}  // namespace quantscope
