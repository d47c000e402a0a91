#pragma once

#include <cstdint>
#include <protozero/types.hpp>
#include <string>

#include "engine/io/byte_reader.h"
#include "kernels/range.h"

namespace quantscope {

using WireType = protozero::pbf_wire_type;

/// A Protocol Buffers message is a series of fields, each a varint `number << 3 | type` and then a
/// value (protobuf.dev, "Encoding"). This steps through them without loading those that are passed
/// over. Ranges count as its ByteReader does, which any number may share. Members throw FileError.
class WireReader {
 public:
  WireReader(ByteReader& bytes, Range message)
      : bytes_(bytes), value_{message.begin, message.begin}, end_(message.end) {}

  /// Goes to the next field. False at the end of the message.
  bool next();

  std::uint32_t field() const { return field_; }
  WireType type() const { return type_; }

  /// The bytes of the field's value, of whatever type.
  Range value() const { return value_; }

  /// These fail if the field is of another type.
  std::int64_t integer() const;
  Range message() const;
  std::string text() const;

  /// Reads a number at the position of `bytes`, which must end by `end`.
  static std::uint64_t readNumber(ByteReader& bytes, WireType type, std::int64_t end);

 private:
  ByteReader& bytes_;
  Range value_;
  std::int64_t end_;
  std::uint32_t field_ = 0;
  WireType type_ = WireType::unknown;
  std::uint64_t number_ = 0;
};

}  // namespace quantscope
