#include "engine/readers/onnx/wire_reader.h"

#include <fmt/core.h>

#include <protozero/varint.hpp>

#include "engine/errors.h"
#include "engine/io/limits.h"

namespace quantscope {
namespace {

[[noreturn]] void fail(const ByteReader& bytes) {
  throw FileError(bytes.file(), fmt::format("is damaged: it is not valid ONNX near byte {}; "
                                            "download or copy it again",
                                            bytes.position()));
}

std::uint64_t readVarint(ByteReader& bytes) {
  const std::string_view ahead = bytes.peek(protozero::max_varint_length);
  const char* at = ahead.data();
  try {
    const std::uint64_t number = protozero::decode_varint(&at, at + ahead.size());
    bytes.take(at - ahead.data());
    return number;
  } catch (const protozero::exception&) {
    bytes.require(protozero::max_varint_length);
    fail(bytes);
  }
}

}  // namespace

std::uint64_t WireReader::readNumber(ByteReader& bytes, WireType type, std::int64_t end) {
  std::uint64_t number = 0;
  switch (type) {
    case WireType::varint:
      number = readVarint(bytes);
      break;
    case WireType::fixed32:
      number = bytes.number<std::uint32_t>();
      break;
    case WireType::fixed64:
      number = bytes.number<std::uint64_t>();
      break;
    default:
      fail(bytes);
  }
  if (bytes.position() > end) fail(bytes);
  return number;
}

bool WireReader::next() {
  if (value_.end == end_) return false;
  bytes_.seek(value_.end);
  const std::uint64_t key = readNumber(bytes_, WireType::varint, end_);
  if (key >> 3 == 0 || key >> 32 != 0) fail(bytes_);
  field_ = static_cast<std::uint32_t>(key >> 3);
  type_ = static_cast<WireType>(key & 7);
  if (type_ == WireType::length_delimited) {
    const auto length = static_cast<std::int64_t>(readNumber(bytes_, WireType::varint, end_));
    bytes_.require(length);
    value_ = {bytes_.position(), bytes_.position() + length};
    if (value_.end > end_) fail(bytes_);
  } else {
    value_.begin = bytes_.position();
    number_ = readNumber(bytes_, type_, end_);
    value_.end = bytes_.position();
  }
  return true;
}

std::int64_t WireReader::integer() const {
  if (type_ != WireType::varint) fail(bytes_);
  return static_cast<std::int64_t>(number_);
}

Range WireReader::message() const {
  if (type_ != WireType::length_delimited) fail(bytes_);
  return value_;
}

std::string WireReader::text() const {
  const auto [begin, end] = message();
  if (end - begin > limits::kHeaderBytes) {
    throw FileError(bytes_.file(), fmt::format("has a text of {} bytes; the limit is {}",
                                               end - begin, limits::kHeaderBytes));
  }
  bytes_.seek(begin);
  return std::string(bytes_.take(end - begin));
}

}  // namespace quantscope
