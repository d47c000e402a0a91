#include "engine/readers/onnx/onnx_tensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "engine/errors.h"
#include "engine/io/limits.h"
#include "engine/readers/diagnosis.h"
#include "engine/readers/onnx/onnx_fields.h"
#include "engine/readers/onnx/repeated_field.h"
#include "engine/readers/reader.h"
#include "engine/readers/shards.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr RepeatedField kFloats{onnx::kFloatData, WireType::fixed32, 4};
constexpr RepeatedField kDoubles{onnx::kDoubleData, WireType::fixed64, 8};
constexpr RepeatedField kBytes{onnx::kInt32Data, WireType::varint, 1};
constexpr RepeatedField kWords{onnx::kInt32Data, WireType::varint, 2};

struct OnnxType {
  std::int64_t code;
  std::string_view name;
  int bits;
  RepeatedField field;  ///< Where the values are if they are not raw.
};

constexpr auto kOnnxTypes = std::to_array<OnnxType>({
    {1, "float32", 32, kFloats},
    {2, "uint8", 8, kBytes},
    {3, "int8", 8, kBytes},
    {4, "uint16", 16, kWords},
    {5, "int16", 16, kWords},
    {6, "int32", 32, {onnx::kInt32Data, WireType::varint, 4}},
    {7, "int64", 64, {onnx::kInt64Data, WireType::varint, 8}},
    {9, "bool", 8, kBytes},
    {10, "float16", 16, kWords},
    {11, "float64", 64, kDoubles},
    {12, "uint32", 32, {onnx::kUint64Data, WireType::varint, 4}},
    {13, "uint64", 64, {onnx::kUint64Data, WireType::varint, 8}},
    {14, "complex64", 64, kFloats},
    {15, "complex128", 128, kDoubles},
    {16, "bfloat16", 16, kWords},
    {17, "float8_e4m3fn", 8, kBytes},
    {18, "float8_e4m3fnuz", 8, kBytes},
    {19, "float8_e5m2", 8, kBytes},
    {20, "float8_e5m2fnuz", 8, kBytes},
    {21, "uint4", 4, kBytes},
    {22, "int4", 4, kBytes},
    {23, "float4_e2m1fn", 4, kBytes},
    {24, "float8_e8m0fnu", 8, kBytes},
    {25, "uint2", 2, kBytes},
    {26, "int2", 2, kBytes},
});
constexpr std::int64_t kStringCode = 8;

struct NumberAttribute {
  std::string_view name;
  DataType type;
  RepeatedField field;
  bool isList;
};

constexpr auto kNumberAttributes = std::to_array<NumberAttribute>({
    {"value_float", DataType::F32, {2, WireType::fixed32, 4}, false},
    {"value_int", DataType::I64, {3, WireType::varint, 8}, false},
    {"value_floats", DataType::F32, {7, WireType::fixed32, 4}, true},
    {"value_ints", DataType::I64, {8, WireType::varint, 8}, true},
});

/// The fields of a TensorProto that are not lists of numbers.
struct TensorHeader {
  std::string name;
  std::int64_t code = 0;
  std::optional<Range> raw;
  std::optional<Range> strings;  ///< From the first to the last.
  bool external = false;
  std::map<std::string, std::string> properties;
};

TensorHeader readHeader(ByteReader& bytes, Range message) {
  TensorHeader header;
  for (WireReader fields(bytes, message); fields.next();) {
    if (fields.field() == onnx::kName) header.name = fields.text();
    if (fields.field() == onnx::kDataType) header.code = fields.integer();
    if (fields.field() == onnx::kRawData) header.raw = fields.message();
    if (fields.field() == onnx::kDataLocation)
      header.external = fields.integer() == onnx::kLocationExternal;
    if (fields.field() == onnx::kStringData) {
      header.strings = {header.strings.value_or(fields.value()).begin, fields.value().end};
    }
    if (fields.field() == onnx::kExternalData) {
      header.properties.insert(readOnnxProperty(bytes, fields.message()));
    }
  }
  return header;
}

/// Raw data has no magic number, but what stands in its place after a failed download has.
bool isPlaceholder(std::string_view head) {
  const std::string text = lowerCased(head);
  return text.starts_with("version https://git-lfs") || text.starts_with("<!doctype html") ||
         text.starts_with("<html");
}

}  // namespace

std::pair<std::string, std::string> readOnnxProperty(ByteReader& bytes, Range message) {
  std::pair<std::string, std::string> property;
  for (WireReader fields(bytes, message); fields.next();) {
    if (fields.field() == 1) property.first = fields.text();
    if (fields.field() == 2) property.second = fields.text();
  }
  return property;
}

OnnxTensors::OnnxTensors(std::shared_ptr<const InputFile> file, ByteReader& bytes)
    : file_(std::move(file)), bytes_(bytes) {}

StoredTensor OnnxTensors::read(Range message, std::string name) {
  TensorHeader header = readHeader(bytes_, message);
  TensorInfo info{.name = name.empty() ? std::move(header.name) : std::move(name),
                  .type = DataType::Other};
  // One axis beyond the limit is enough to be refused.
  const Extent dims = repeatedNumbers(file_, bytes_, message, {onnx::kDims, WireType::varint, 8});
  info.shape.resize(std::min<std::int64_t>(dims.size / 8, limits::kRank + 1));
  dims.read(0, std::as_writable_bytes(std::span(info.shape)));
  checkShape(info, file_->path());

  const auto partOfFile = [&](Range range) { return Extent{file_, range.begin, range.size()}; };
  const auto* const type = std::ranges::find(kOnnxTypes, header.code, &OnnxType::code);
  if (type == kOnnxTypes.end()) {
    if (header.code <= 0) fail(info, "has no type");
    if (header.code != kStringCode && !header.raw) {
      throw FileError(
          file_->path(),
          fmt::format("tensor {} has the unknown type {}; a newer Quantscope may know it",
                      inQuotes(info.name), header.code));
    }
    info.typeName =
        header.code == kStringCode ? "string" : fmt::format("ONNX type {}", header.code);
    Extent values = partOfFile(header.raw.value_or(header.strings.value_or(Range{})));
    info.storedBytes = values.size;
    return {std::move(info), std::move(values)};
  }

  info.typeName = type->name;
  info.type = dataTypeNamed(type->name).value_or(DataType::Other);
  info.storedBytes = (info.elements() * type->bits + 7) / 8;
  Extent values = header.external ? externalData(std::move(header.properties), info)
                  : header.raw    ? partOfFile(*header.raw)
                                  : repeatedNumbers(file_, bytes_, message, type->field);
  if (values.size != info.storedBytes) {
    fail(info, fmt::format("has {} bytes for {} elements of {}", values.size, info.elements(),
                           info.typeName));
  }
  return {std::move(info), std::move(values)};
}

std::optional<StoredTensor> OnnxTensors::readNumbers(Range attribute,
                                                     std::string_view attributeName,
                                                     std::string name) {
  const auto* const kind =
      std::ranges::find(kNumberAttributes, attributeName, &NumberAttribute::name);
  if (kind == kNumberAttributes.end()) return std::nullopt;
  Extent values = repeatedNumbers(file_, bytes_, attribute, kind->field);
  // In a function, an attribute may only refer to one of the caller's.
  if (values.size == 0) return std::nullopt;
  TensorInfo info{.name = std::move(name),
                  .type = kind->type,
                  .typeName = std::string(toString(kind->type)),
                  .storedBytes = values.size};
  if (kind->isList) info.shape = {values.size / kind->field.width};
  if (info.readableBytes() != values.size) fail(info, "has surplus bytes");
  return StoredTensor{std::move(info), std::move(values)};
}

Extent OnnxTensors::externalData(Properties properties, const TensorInfo& tensor) {
  const auto number = [&](const char* key, std::int64_t otherwise) {
    const std::string& text = properties[key];
    if (text.empty()) return otherwise;
    const std::int64_t value = parseNumber<std::int64_t>(text).value_or(-1);
    if (value < 0 || value > std::numeric_limits<std::int64_t>::max() / 2) {
      fail(tensor, fmt::format("has an impossible {} in its external data", key));
    }
    return value;
  };
  const std::int64_t offset = number("offset", 0);
  const std::int64_t length = number("length", tensor.storedBytes);

  const std::string& location = properties["location"];
  const std::filesystem::path path = companionPath(file_->path(), location);
  std::shared_ptr<const InputFile>& data = external_[path];
  if (!data) {
    std::error_code ignored;
    if (status(path, ignored).type() == std::filesystem::file_type::not_found) {
      throw FileError(file_->path(), fmt::format("its external data {} is missing; download it "
                                                 "into that folder",
                                                 inQuotes(location)));
    }
    data = std::make_shared<const InputFile>(path);
    if (const std::string head = data->peek(0, kProbeBytes); isPlaceholder(head)) {
      throw FileError(path, diagnose(head));
    }
  }
  data->requireSize(offset + length);
  return {data, offset, length};
}

std::vector<std::filesystem::path> OnnxTensors::files() const {
  std::vector<std::filesystem::path> paths{file_->path()};
  for (const auto& [path, data] : external_) paths.push_back(path);
  return paths;
}

void OnnxTensors::fail(const TensorInfo& tensor, std::string_view problem) const {
  throw FileError(file_->path(),
                  fmt::format("is damaged: tensor {} {}", inQuotes(tensor.name), problem));
}

}  // namespace quantscope
